"""Writing a store: the one way from images to rows, and the journal that takes them to disk.

A folder is either complete or resumable. Each finished shard leaves a receipt in the journal, and
the manifest comes last, in one rename.
"""

import errno
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from operator import call
from pathlib import Path
from typing import IO, Any, Self, TypeVar

import numpy as np
from filelock import FileLock, Timeout

from .._utils import (
    Arrays,
    file_checksum,
    file_stamp,
    is_distributed,
    n_workers,
    parallel_map,
    write_json,
    written_file,
)
from ..descriptors import on_readable
from ..images import (
    MAX_HELD_BYTES,
    EncodedImage,
    ImageLike,
    UnreadableImageError,
    absolute_image,
    held_bytes,
    image_crc,
    image_key,
    image_name,
    read_image,
    read_once,
    source_image,
)
from ._reading import LOCK, DamagedPoolError, Json, Shard, Store, StoredShard

Item = TypeVar("Item")
Transform = Callable[[Any], np.ndarray]

SHARD_BYTES = 2**26  # Of features, unless the caller sets a shard size.
_BATCH = 128
_CHANGED = "it changed while it was being read"


@dataclass
class Described:
    """Some of a job's images: the readable ones with their rows, and why the others failed.

    The keys and the CRC-32s are of the very bytes that gave the rows.
    """

    positions: list[int] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)
    checksums: list[int] = field(default_factory=list)
    rows: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))
    failures: dict[int, str] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        whole = cls()
        for part in parts:
            whole.positions += part.positions
            whole.keys += part.keys
            whole.checksums += part.checksums
            whole.failures |= part.failures
        if whole.positions:
            whole.rows = np.concatenate([part.rows for part in parts if part.positions])
        return whole


@dataclass(frozen=True)
class ImageJob:
    """Takes images to rows, in bounded memory and past unreadable files.

    ``transform`` gets each file's bytes, unless it ``is_own_code``, which may count on paths. An
    image whose key is ``known`` gets its row from that store.
    """

    transform: Transform
    is_own_code: bool
    n_jobs: int | None = None
    known: Store | None = None

    @staticmethod
    def keys(images: Sequence[ImageLike], n_jobs: int | None = None) -> list[int]:
        """The content key of each image as it is now, or 0 if it cannot be read."""
        found = parallel_map(_keys_of, _split(images, 64), n_jobs=n_jobs, remote=True)
        return [key for batch in found for key in batch]

    def run(
        self,
        images: Sequence[ImageLike],
        shard_size: int,
        write: Callable[[Described], object],
        advance: Callable[[int], object],
        first: int = 0,
    ) -> None:
        """``write`` each shard from image number ``first`` on, and ``advance`` by each batch."""
        shards = _split(range(first, len(images)), shard_size)
        # Few images still make enough batches for every thread. Batches never depend on `n_jobs`,
        # so a resumed build repeats an uninterrupted one exactly.
        size = min(_BATCH, 16 * max(1, len(images) // 512))
        spans = [span for shard in shards for span in _split(shard, size)]
        ends, shard_ends = iter(spans), {shard[-1] for shard in shards}
        batches: list[Described] = []

        def collect(batch: Described) -> None:
            for position, reason in batch.failures.items() if is_distributed() else ():
                _confirm_unreadable(images[position], reason)
            batches.append(batch)
            advance(len(span := next(ends)))
            if span[-1] in shard_ends:
                write(Described.joined(batches))
                batches.clear()

        # A cluster describes faster than the disk writes, so it gets few batches at a time.
        for window in _split(spans, min(32 * n_workers(self.n_jobs), 1024)):
            located = ({n: absolute_image(images[n]) for n in span} for span in window)
            tasks = [partial(self._describe_batch, batch) for batch in located]
            parallel_map(call, tasks, n_jobs=self.n_jobs, remote=True, consume=collect)

    def _describe_batch(self, images: dict[int, ImageLike]) -> Described:
        from joblib import parallel_config

        parts, files, n_bytes = [unreadable := Described()], {}, 0
        with parallel_config(backend="sequential"):  # Dask's backend would ignore n_jobs=1.
            for position, image in images.items():
                try:
                    files[position] = file = _ReadImage(image, self.is_own_code)
                    n_bytes += held_bytes(file.given)
                except UnreadableImageError as error:
                    unreadable.failures[position] = str(error)
                if n_bytes > MAX_HELD_BYTES:
                    parts.append(self._describe(files))
                    files, n_bytes = {}, 0
            return Described.joined([*parts, self._describe(files)])

    def _describe(self, images: dict[int, "_ReadImage"]) -> Described:
        rows: dict[int, np.ndarray] = {}
        if self.known is not None:
            found = self.known.find(np.array([image.key for image in images.values()], np.int64))
            positions = np.array(list(images))[found >= 0].tolist()
            rows.update(zip(positions, self.known.take(found[found >= 0]), strict=True))
        failures = {}
        if new := [position for position in images if position not in rows]:
            made, faults = _readable_rows(self.transform, [images[n].given for n in new])
            failures = {new[offset]: reason for offset, reason in faults.items()}
            rows.update(zip([n for n in new if n not in failures], made, strict=True))
        for position, image in images.items():
            if image.has_changed():
                failures[position] = f"Skipped {image_name(image.given, position)!r}: {_CHANGED}."
        kept = [position for position in images if position not in failures]
        keys, checksums = [images[n].key for n in kept], [images[n].checksum for n in kept]
        return Described(kept, keys, checksums, np.array([rows[n] for n in kept]), failures)


class _ReadImage:
    """An image that was read once, and what a model is ``given`` for it."""

    def __init__(self, image: ImageLike, by_path: bool) -> None:
        self._file = source_image(image) if by_path else None
        self._stamp = self._stamp_now()
        key, held = read_once(image)
        self.key, self.given = _short(key), image if by_path else held
        content = source_image(held)
        is_held_file = isinstance(content, EncodedImage) and content is not source_image(image)
        self.checksum = zlib.crc32(content.content) if is_held_file else image_crc(image)

    def has_changed(self) -> bool:
        """Whether a model that opened the file for itself may have found other content."""
        return self._stamp is not None and (
            self._stamp_now() != self._stamp or _keys_of([self.given]) != [self.key]
        )

    def _stamp_now(self) -> object:
        with suppress(OSError):
            return file_stamp(self._file) if isinstance(self._file, str) else None
        return None


def is_same_model(transform: Transform, inputs: Any, stored: np.ndarray) -> bool | None:
    """Whether ``transform`` makes the ``stored`` rows of these images or rows again.

    No key covers all that a user's code may read, so this is how a model is recognised. The answer
    is None if none of the images can be read any more.
    """
    if not len(inputs):
        return None
    if isinstance(inputs, np.ndarray):
        rows = transform(inputs)
    else:
        rows, failures = _readable_rows(transform, inputs)
        if len(stored := np.delete(stored, list(failures), axis=0)) == 0:
            return None
    tolerance = 1e-3 * float(np.abs(stored).max())
    return rows.shape == stored.shape and np.allclose(rows, stored, rtol=0, atol=tolerance)


def _readable_rows(
    transform: Transform, images: Sequence[ImageLike]
) -> tuple[np.ndarray, dict[int, str]]:
    rows, failures = on_readable(lambda kept: transform([images[n] for n in kept]), images)
    return np.empty((0, 0)) if rows is None else rows, failures


def _short(key: bytes) -> int:
    return int.from_bytes(key[:8], "little", signed=True)


def _keys_of(images: Sequence[ImageLike]) -> list[int]:
    keys = [0] * len(images)
    for position, image in enumerate(images):
        with suppress(UnreadableImageError):
            keys[position] = _short(image_key(image))
    return keys


def _confirm_unreadable(image: ImageLike, reason: str) -> None:
    """Raise if this process can read an image that a worker could not: its storage is missing."""
    with suppress(UnreadableImageError):
        if _CHANGED not in reason and read_image(image) is not None:
            raise OSError(
                "An image that can be read here could not be read by a worker. Give every worker "
                f"the same files at the same paths, and run the build again to resume. {reason}"
            )


def _split(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Journal:
    """Writes files under ``root``, by way of its own ``folder``, where it keeps its receipts.

    Attributes
    ----------
    shards : list of StoredShard
        Those that it has written, before an interruption too.
    """

    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self.shards: list[StoredShard] = []
        folder.mkdir(parents=True, exist_ok=True)
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        with suppress(DamagedPoolError):  # That shard is written again, with those after it.
            while receipt := self.recall(str(len(self.shards))):
                shard = StoredShard.of(root, receipt["shard"], receipt.get("dtype", "float32"))
                shard.features.verify()
                shard.arrays.verify()
                self.shards.append(shard)

    @staticmethod
    @contextmanager
    def lock(root: Path, *, wait: bool = False) -> Iterator[None]:
        """Make the folder if need be, lock it against other writers, and explain failed writes."""
        try:
            root.mkdir(parents=True, exist_ok=True)
            with FileLock(root / LOCK, timeout=-1 if wait else 0):
                yield
        except Timeout:
            raise FileExistsError(
                f"Another build is writing to {root}. Wait for it, or choose another path."
            ) from None
        except OSError as error:
            is_ours = Path(str(error.filename)).is_relative_to(root)
            if is_ours and error.errno in (errno.EACCES, errno.EROFS):
                raise PermissionError(
                    f"Cannot write to {root}: {error.strerror}. Use a folder that you may write "
                    "to; to change a read-only pool or index, copy it first."
                ) from error
            if error.errno == errno.ENOLCK:
                raise OSError(
                    f"The file system of {root} has no locks, which keep two builds apart. Build "
                    "on another disk, and copy the folder there: reading it needs no lock."
                ) from error
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise OSError(
                error.errno,
                f"{error.strerror} while writing in {root}. Make room on the disk, and run "
                "the same command again to resume.",
            ) from error

    def note(self, name: str, value: object) -> None:
        write_json(self.folder / f"{name}.json", value)

    def recall(self, name: str) -> Any:
        """What was noted under this name, or None."""
        path = self.folder / f"{name}.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def forget(self) -> None:
        """Remove the receipts and notes, and leave their files."""
        for note in self.folder.glob("*.json"):
            note.unlink()
        self.shards = []

    def add(self, shard: Shard) -> StoredShard:
        """Write a shard, and then its receipt."""
        stored = self._write_shard(shard)
        self.note(str(len(self.shards)), {"shard": stored.entry, "dtype": stored.dtype})
        self.shards.append(stored)
        return stored

    def compacted(self, store: Store, is_used: np.ndarray) -> Iterator[StoredShard]:
        """Shards of the used rows and their keys, in order. Neighbours merge while they fit."""
        dtype = store.shards[0].read().dtype
        groups: list[list[Shard | StoredShard]] = []
        room = 0
        for shard in store.shards:
            if n_used := int(is_used[shard.start : shard.stop].sum()):
                if n_used > room:
                    groups.append([])
                    room = max(1, SHARD_BYTES // (store.n_features * dtype.itemsize))
                groups[-1].append(shard)
                room -= n_used
        for first, *others in groups:
            span = range(first.start, [first, *others][-1].stop)
            used = span.start + np.flatnonzero(is_used[span.start : span.stop])
            is_whole = not others and len(used) == len(span) and first.records("keys")
            if is_whole and isinstance(first, StoredShard):
                yield first
                continue
            rows = np.empty((len(used), store.n_features), dtype)
            for shard in first, *others:
                here = slice(*used.searchsorted([shard.start, shard.stop]))
                shard.read().take(used[here] - shard.start, 0, rows[here], mode="clip")
                store.release(range(shard.start, shard.stop))
            yield self._write_shard(Shard(rows, {"keys": store.keys[used]}))
            del rows

    def write_file(self, pattern: str, write: Callable[[IO[bytes]], object]) -> Json:
        """Write a file whole, with its checksum in ``pattern``, and return its manifest entry."""
        with written_file(self.folder, write) as partial_file:
            sha256, size = file_checksum(partial_file), partial_file.stat().st_size
            target = self.root / (name := pattern.format(sha256[:24]))
            target.parent.mkdir(exist_ok=True)
            # An equal file may belong to an open handle, which must not see it replaced.
            if not (target.exists() and file_checksum(target) == sha256):
                partial_file.replace(target)
        return {"file": name, "size": size, "sha256": sha256}

    def write_arrays(self, stem: str, arrays: Arrays) -> Json:
        named: Json = arrays
        return self.write_file(f"{stem}{{}}.npz", lambda file: np.savez(file, **named))

    def _write_shard(self, shard: Shard) -> StoredShard:
        def write_rows(file: IO[bytes]) -> None:
            # np.save would bypass the file object, and lose the reason when a write fails.
            header = np.lib.format.header_data_from_array_1_0(shard.rows)
            np.lib.format.write_array_header_1_0(file, header)
            file.write(shard.rows.data)

        entry = {"n_rows": len(shard.rows), "n_features": shard.n_features, **shard.entry}
        entry["features"] = self.write_file("shards/{}.npy", write_rows)
        entry["records"] = self.write_arrays("shards/", shard.arrays)
        return StoredShard.of(self.root, entry, shard.rows.dtype.name)
