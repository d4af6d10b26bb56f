"""A run of a pool's rows with their labels and images, in memory or in two files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple, Self
from zipfile import BadZipFile

import numpy as np

from .._utils import MemoryCache, content_key, file_stamp
from ._files import RESTORE, DamagedPoolError, StoredFile, listed_file, write_file
from ._records import decode_images, encode_images, from_bytes, to_bytes

SHARDS = "shards"
# Memory maps and lists of images. A large pool has more shards than a process may keep open.
_OPEN_FILES = MemoryCache()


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
    checksums: Sequence[int] = ()  # Each image's CRC-32, which is 0 unless it is a file.

    @cached_property
    def key(self) -> str | None:
        return content_key(self.rows, ascii((self.labels.tolist(), self.checksums)), self.images)


@dataclass(frozen=True, eq=False)
class MemoryShard:
    """Rows ``start`` to ``stop`` of a pool in memory."""

    start: int
    stop: int
    chunk: Chunk = field(repr=False)

    @property
    def has_images(self) -> bool:
        return self.chunk.images is not None

    @property
    def n_features(self) -> int:
        return self.chunk.rows.shape[1]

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
        return np.array(self.chunk.checksums, np.uint32)


@dataclass(frozen=True)
class DiskShard:
    """Rows ``start`` to ``stop`` of a pool on disk."""

    start: int
    stop: int
    n_features: int
    has_images: bool
    features: StoredFile
    records: StoredFile
    dtype: str = "float32"

    @classmethod
    def of(cls, root: Path, entry: dict[str, Any], start: int = 0, dtype: str = "float32") -> Self:
        """The shard of a manifest entry."""
        files = listed_file(root, entry["features"]), listed_file(root, entry["records"])
        stop = start + entry["n_rows"]
        return cls(start, stop, entry["n_features"], entry["has_images"], *files, dtype)

    def read(self) -> np.ndarray:
        self.features.verify()  # Reading the map of a truncated file would crash the process.
        # Once the file has been replaced, an older map would still show the former one.
        return _OPEN_FILES.get((self, file_stamp(self.features.path)), self._map)

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The shard's own classes, and each row's index into them."""
        classes, codes = self._records("classes", "codes")
        in_range = codes.dtype.kind == "i" and ((codes >= 0) & (codes < len(classes))).all()
        if codes.shape != (self.stop - self.start,) or not in_range:
            raise _malformed(self.records.path)
        return classes, codes

    def images(self) -> Sequence[Any]:
        def decode() -> tuple[Any, ...]:
            arrays = self._records("images", "pixels")
            arrays += self._records("rasters", absent=to_bytes([]))
            return decode_images(*arrays), *arrays  # The arrays give the cache the size.

        return _OPEN_FILES.get((self, "images"), decode)[0] if self.has_images else ()

    def skipped(self) -> Sequence[SkippedImage]:
        return [SkippedImage(*pair) for pair in from_bytes(*self._records("skipped"))]

    def checksums(self) -> np.ndarray:
        return self._records("checksums", absent=np.zeros(self.stop - self.start, np.uint32))[0]

    def _map(self) -> np.ndarray:
        try:
            rows = np.lib.format.open_memmap(self.features.path, mode="r")
        except ValueError as error:
            raise _malformed(self.features.path) from error
        shape = self.stop - self.start, self.n_features
        if rows.shape != shape or rows.dtype != self.dtype or not rows.flags.c_contiguous:
            raise _malformed(self.features.path)
        return np.asarray(rows)

    def _records(self, *names: str, absent: np.ndarray | None = None) -> list[np.ndarray]:
        self.records.verify()
        try:
            with np.load(self.records.path, allow_pickle=False) as arrays:
                return [arrays[n] if absent is None or n in arrays else absent for n in names]
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise _malformed(self.records.path) from error


Shard = MemoryShard | DiskShard


def _malformed(path: Path) -> DamagedPoolError:
    return DamagedPoolError(f"The stored file {path} does not follow its format. {RESTORE}")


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
    if any(chunk.checksums):
        records["checksums"] = np.array(chunk.checksums, np.uint32)
    (root / SHARDS).mkdir(exist_ok=True)
    name = f"{SHARDS}/{{}}"
    return {
        "n_rows": chunk.rows.shape[0],
        "n_features": chunk.rows.shape[1],
        "n_skipped": len(chunk.skipped),
        "has_images": chunk.images is not None,
        "features": write_file(
            root, f"{name}.npy", lambda file: _write_rows(file, chunk.rows), scratch=scratch
        ),
        "records": write_file(
            root, f"{name}.npz", lambda file: np.savez(file, **records), scratch=scratch
        ),
    }
