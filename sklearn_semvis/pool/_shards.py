"""A run of a pool's rows with their labels and images, in memory or in two files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from ..images import image_key
from ._files import RESTORE, DamagedPoolError, Stamp, StoredFile, store
from ._records import decode_images, encode_images, from_bytes, to_bytes

SHARDS = "shards"


class SkippedImage(NamedTuple):
    """An image that a build could not read."""

    image: str
    reason: str


@dataclass(frozen=True, eq=False)
class Chunk:
    """The content of one shard. It owns its arrays."""

    rows: np.ndarray
    labels: np.ndarray
    images: Sequence[Any] | None = None
    skipped: Sequence[SkippedImage] = ()
    checksums: np.ndarray | None = None  # If some images are files.

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.rows.shape, self.labels.tolist())).encode())
        digest.update(self.rows.data)
        for image in self.images or ():
            digest.update(ascii(image).encode() if isinstance(image, str) else _place(image))
        return digest.hexdigest()


def _place(image: Any) -> bytes:
    if isinstance(image, np.ndarray):
        return image_key(image)
    return b"".join(part.tobytes() for part in encode_images([image]).values())


@dataclass(frozen=True, eq=False)
class MemoryShard:
    """Rows ``start`` to ``stop`` of a pool in memory."""

    start: int
    stop: int
    chunk: Chunk = field(repr=False)

    @property
    def has_images(self) -> bool:
        return self.chunk.images is not None

    def read(self) -> np.ndarray:
        self.chunk.rows.flags.writeable = False  # Here, since unpickling makes arrays writable.
        return self.chunk.rows

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.chunk.labels, return_inverse=True)

    def images(self) -> Sequence[Any]:
        return self.chunk.images or ()

    def skipped(self) -> Sequence[SkippedImage]:
        return self.chunk.skipped

    def checksums(self) -> np.ndarray:
        found = self.chunk.checksums
        return np.zeros(self.stop - self.start, np.uint32) if found is None else found


@dataclass(frozen=True)
class DiskShard:
    """Rows ``start`` to ``stop`` of a pool on disk. It pickles as two paths."""

    start: int
    stop: int
    n_features: int
    has_images: bool
    features: StoredFile
    records: StoredFile
    stamps: tuple[Stamp, Stamp]

    def read(self) -> np.ndarray:
        shape = self.stop - self.start, self.n_features
        return _map(self.features.path, self.features.verify(self.stamps[0]), shape)

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The shard's own classes, and each row's index into them."""
        classes, codes = self._records("classes", "codes")
        in_range = codes.dtype.kind == "i" and ((codes >= 0) & (codes < len(classes))).all()
        if codes.shape != (self.stop - self.start,) or not in_range:
            raise _malformed(self.records.path)
        return classes, codes

    def images(self) -> Sequence[Any]:
        return _images(self)

    def skipped(self) -> Sequence[SkippedImage]:
        return [SkippedImage(*pair) for pair in from_bytes(*self._records("skipped"))]

    def checksums(self) -> np.ndarray:
        return self._records("checksums", absent=np.zeros(self.stop - self.start, np.uint32))[0]

    def _records(self, *names: str, absent: np.ndarray | None = None) -> list[np.ndarray]:
        self.records.verify(self.stamps[1])
        try:
            with np.load(self.records.path, allow_pickle=False) as arrays:
                return [arrays[n] if absent is None or n in arrays else absent for n in names]
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise _malformed(self.records.path) from error


Shard = MemoryShard | DiskShard


def _malformed(path: Path) -> DamagedPoolError:
    return DamagedPoolError(f"The pool's file {path} does not follow the pool format. {RESTORE}")


# Each map holds a file descriptor, and a large pool has more shards than a process may open.
@lru_cache(maxsize=96)
def _map(path: Path, stamp: Stamp, shape: tuple[int, int]) -> np.ndarray:
    try:
        rows = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise _malformed(path) from error
    if rows.shape != shape or rows.dtype != np.float32 or not rows.flags.c_contiguous:
        raise _malformed(path)
    return np.asarray(rows)


@lru_cache(maxsize=2)
def _images(shard: DiskShard) -> list[Any]:
    return decode_images(*shard._records("images", "pixels"))


def _write_rows(file: IO[bytes], rows: np.ndarray) -> None:
    # np.save would bypass the file object, and lose the reason when a write fails.
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(rows))
    file.write(rows.data)


def write_shard(root: Path, chunk: Chunk, *, scratch: Path) -> dict[str, Any]:
    """Write a chunk's two files, and return their manifest entry."""
    classes, codes = np.unique(chunk.labels, return_inverse=True)
    records: dict[str, Any] = {
        "classes": classes,
        "codes": codes.astype(np.int32),
        "skipped": to_bytes(chunk.skipped),
    }
    if chunk.images is not None:
        records |= encode_images(chunk.images)
    if chunk.checksums is not None:
        records["checksums"] = chunk.checksums
    (root / SHARDS).mkdir(exist_ok=True)
    name = f"{SHARDS}/{{}}"
    return {
        "n_rows": chunk.rows.shape[0],
        "n_features": chunk.rows.shape[1],
        "n_skipped": len(chunk.skipped),
        "has_images": chunk.images is not None,
        "features": store(
            root, f"{name}.npy", lambda file: _write_rows(file, chunk.rows), scratch=scratch
        ),
        "records": store(
            root, f"{name}.npz", lambda file: np.savez(file, **records), scratch=scratch
        ),
    }


def take_rows(shards: Sequence[Shard], indices: Any, n_features: int) -> np.ndarray:
    """The rows that an integer array, a mask or a slice picks, with each shard read once."""
    n_rows = shards[-1].stop
    rows = (
        np.arange(*indices.indices(n_rows)) if isinstance(indices, slice) else np.asarray(indices)
    )
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.size and (rows.dtype.kind not in "iu" or rows.min() < -n_rows or rows.max() >= n_rows):
        raise IndexError(f"Indices must be integers below the pool's size, {n_rows}.")
    flat = rows.ravel().astype(np.intp) % n_rows
    if len(shards) == 1:
        return shards[0].read()[flat].reshape(*rows.shape, n_features)
    order = np.argsort(flat)
    ends = np.searchsorted(flat[order], [shard.stop for shard in shards])
    taken = np.empty((len(flat), n_features), np.float32)
    for shard, start, stop in zip(shards, [0, *ends], ends, strict=False):
        if start < stop:
            taken[order[start:stop]] = shard.read()[flat[order[start:stop]] - shard.start]
    return taken.reshape(*rows.shape, n_features)
