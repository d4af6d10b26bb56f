"""Reading a store: its manifest, its checked files, and the rows in its shards."""

import hashlib
import json
import mmap
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self
from zipfile import BadZipFile

import numpy as np

from .._utils import (
    Arrays,
    Cache,
    MemoryCache,
    content_key,
    file_checksum,
    file_stamp,
    memory_map,
    parallel_map,
)

Json = dict[str, Any]

LOCK = ".pool.lock"
_NPY_HEADER_BYTES = 128
_MAPS = MemoryCache()  # A large store has more shards than a process may keep open.


class DamagedPoolError(OSError, ValueError):
    """A file of a pool or an index is missing, or does not hold what was written."""


class SkippedImagesWarning(UserWarning):
    """A build left out images that it could not read."""


class SkippedImage(NamedTuple):
    """An image that a build could not read."""

    image: str
    reason: str


def _damage(path: Path, fault: str, advice: str = "") -> DamagedPoolError:
    return DamagedPoolError(
        f"{path} {fault}. Restore it from a copy, or build it again in a new folder.{advice}"
    )


class StoredFile(NamedTuple):
    """A file that a manifest lists."""

    path: Path
    size: int
    sha256: str

    @classmethod
    def of(cls, root: Path, entry: Json) -> Self:
        """The file of a manifest entry, which must lie inside ``root`` (a resolved path)."""
        name = entry["file"]
        path = Path(os.path.realpath(root / name)) if name.isprintable() else None
        if path is None or not path.is_relative_to(root):
            raise _damage(root, f"lists {name!r}, which is outside its folder")
        return cls(path, entry["size"], entry["sha256"])

    @staticmethod
    def verify_all(files: list["StoredFile"]) -> None:
        parallel_map(StoredFile.verify, files, n_jobs=-1 if len(files) > 8 else 1)

    def verify(self) -> None:
        if not self.path.is_file():  # Reading a pipe would never end.
            raise _damage(self.path, "is missing", " Under Dask, every worker must see this path.")
        if (size := self.path.stat().st_size) != self.size:
            fault = "truncated" if size < self.size else "changed"
            raise _damage(self.path, f"is {fault}: it has {size:,} bytes, not {self.size:,}")
        if file_checksum(self.path) != self.sha256:
            raise _damage(self.path, "has changed: its checksum differs from the manifest's")

    def arrays(self, *names: str) -> Arrays:
        """Those of the named arrays that this ``.npz`` file has, or by default all."""
        self.verify()
        try:
            with np.load(self.path, allow_pickle=False) as arrays:
                return {name: arrays[name] for name in names or arrays if name in arrays}
        except (ValueError, TypeError, EOFError, BadZipFile) as error:
            raise self.malformed() from error

    def malformed(self) -> DamagedPoolError:
        return _damage(self.path, "does not follow its format")


@dataclass(frozen=True, eq=False)
class Shard:
    """A run of rows in memory, with named arrays that say what the rows are of."""

    rows: np.ndarray = field(repr=False)
    arrays: Arrays = field(repr=False)
    entry: Json = field(default_factory=dict)  # What a manifest is to say of it, besides its files.
    start: int = 0

    @property
    def stop(self) -> int:
        return self.start + len(self.rows)

    @property
    def n_features(self) -> int:
        return self.rows.shape[1]

    @cached_property
    def digest(self) -> str:
        return str(content_key(self.rows, self.arrays))

    def read(self) -> np.ndarray:
        self.rows.flags.writeable = False  # Here, since unpickling makes arrays writable.
        return self.rows

    def records(self, *names: str) -> Arrays:
        return {name: self.arrays[name] for name in names if name in self.arrays}

    def keys(self) -> np.ndarray:
        return self.arrays["keys"]


@dataclass(frozen=True, eq=False)
class StoredShard:
    """A `Shard` on disk: the two files of a manifest entry."""

    entry: Json = field(repr=False)
    features: StoredFile
    arrays: StoredFile
    dtype: str
    start: int = 0

    @classmethod
    def of(cls, root: Path, entry: Json, dtype: str = "float32") -> Self:
        files = StoredFile.of(root, entry["features"]), StoredFile.of(root, entry["records"])
        return cls(entry, *files, dtype)

    @property
    def stop(self) -> int:
        return self.start + self.entry["n_rows"]

    @property
    def n_features(self) -> int:
        return self.entry["n_features"]

    @property
    def digest(self) -> str:
        return self.features.sha256 + self.arrays.sha256

    def read(self) -> np.ndarray:
        self.features.verify()  # Reading the map of a truncated file would crash the process.
        # Once the file has been replaced, an older map would still show the former one.
        rows = _MAPS.get(file_stamp(self.features.path), self._map)
        shape = self.stop - self.start, self.n_features
        if rows.shape != shape or rows.dtype != self.dtype or not rows.flags.c_contiguous:
            raise self.features.malformed()
        return rows

    def records(self, *names: str) -> Arrays:
        return self.arrays.arrays(*names)

    def keys(self) -> np.ndarray:
        keys = self.records("keys").get("keys")
        if keys is None or keys.dtype != np.int64 or keys.shape != (self.stop - self.start,):
            raise self.arrays.malformed()
        return keys

    def _map(self) -> np.ndarray:
        try:
            return np.asarray(np.lib.format.open_memmap(self.features.path, mode="r"))
        except ValueError as error:
            raise self.features.malformed() from error


class Store:
    """Shards of rows under one metric, in memory or in the folder ``root``. It never changes.

    Rows are float32. Under cosine they may be int16, since their lengths do not matter.
    """

    def __init__(
        self, shards: Iterable[Shard | StoredShard], metric: str, root: Path | None = None
    ) -> None:
        self.metric, self.root = metric, root
        self.all_shards: list[Shard | StoredShard] = []
        for shard in shards:
            self.all_shards.append(replace(shard, start=len(self)))

    def __len__(self) -> int:
        return self.all_shards[-1].stop if self.all_shards else 0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.all_shards, self.metric, self.root)

    @cached_property
    def shards(self) -> list[Shard | StoredShard]:
        """Those shards that have rows."""
        return [shard for shard in self.all_shards if shard.stop > shard.start]

    @property
    def n_features(self) -> int:
        return self.shards[0].n_features

    @cached_property
    def files(self) -> list[StoredFile]:
        stored = (shard for shard in self.all_shards if isinstance(shard, StoredShard))
        return [file for shard in stored for file in (shard.features, shard.arrays)]

    @cached_property
    def keys(self) -> np.ndarray:
        """The content key of each row's image, as int64."""
        return np.concatenate([np.empty(0, np.int64), *(shard.keys() for shard in self.shards)])

    @cached_property
    def _by_key(self) -> np.ndarray:
        return np.argsort(self.keys, kind="stable")

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The first row with each of these keys, or -1."""
        rows = self._by_key.take(self.keys.searchsorted(keys, sorter=self._by_key), mode="clip")
        return np.where(self.keys[rows] == keys, rows, -1)

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.metric, self.root, sum(file.size for file in self.files))

    def cached(self, name: str, span: range, compute: Callable[[], Arrays]) -> Arrays:
        """``compute()``, kept for any store in this folder that has the same rows in ``span``."""
        shards = [s for s in self.shards if s.start < span.stop and span.start < s.stop]
        content = [(shard.digest, shard.start - span.start) for shard in shards]
        return self.cache.arrays((name, len(span), *content), compute)

    def take(self, indices: Any) -> np.ndarray:
        """The rows that an integer array, a mask or a slice picks, with each shard read once."""
        size = len(self)
        rows = np.arange(size)[indices] if isinstance(indices, slice) else np.asarray(indices)
        if rows.dtype == bool and rows.shape == (size,):
            rows = np.flatnonzero(rows)
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < -size or rows.max() >= size):
            raise IndexError(f"Indices must be integers below the pool's size, {size}.")
        flat = rows.ravel().astype(np.intp) % size
        if len(self.shards) == 1:
            taken = self.shards[0].read()[flat].astype(np.float32, copy=False)
            return taken.reshape(*rows.shape, self.n_features)
        order = np.argsort(flat)
        ends = np.searchsorted(flat[order], [shard.stop for shard in self.shards])
        taken = np.empty((len(flat), self.n_features), np.float32)
        for shard, start, stop in zip(self.shards, [0, *ends], ends, strict=False):
            if start < stop:
                taken[order[start:stop]] = shard.read()[flat[order[start:stop]] - shard.start]
        return taken.reshape(*rows.shape, self.n_features)

    def read(self, span: range) -> Iterator[tuple[int, np.ndarray]]:
        """The rows of ``span`` without a copy, shard by shard, each with its first row's index."""
        for shard in self.shards[bisect_right(self.shards, span.start, key=lambda s: s.stop) :]:
            if shard.start >= span.stop:
                return
            start = max(span.start, shard.start)
            yield start, shard.read()[start - shard.start : span.stop - shard.start]

    def release(self, span: range) -> None:
        """Unmap the pages that reading these rows has mapped. They stay in the file cache."""
        for _, rows in self.read(span):
            if (mapped := memory_map(rows)) is not None and hasattr(mmap, "MADV_DONTNEED"):
                mapped.base.madvise(mmap.MADV_DONTNEED)


@dataclass(frozen=True)
class Format:
    """A kind of folder: the names of its manifest and journal, and the commands that make one.

    ``fields`` has a schema for each version, from 1 on. In a schema, a tuple is a choice, a list
    describes every item and the key ``...`` every value, `StoredFile` is a file's entry, and
    `Store` is a list of shards.
    """

    kind: str
    manifest: str
    journal: str
    makers: str
    fields: list[Json]

    def read(self, root: Path) -> Json:
        """The folder's latest manifest."""
        path, kind, latest = root / self.manifest, self.kind, len(self.fields)
        if not path.is_file():
            raise FileNotFoundError(
                f"The {kind} in {root} is incomplete: its build is running or was interrupted. Run "
                "the same build again to resume it."
                if (root / self.journal).is_dir()
                else f"There is no {kind} at {root}: {path} is missing. Check the path, or make "
                f"one with {self.makers}."
            )
        try:
            manifest = json.loads(path.read_bytes())
            version = manifest["format_version"]
            is_ours = manifest["format"] == f"sklearn-semvis {kind}" and version >= 1
        except (ValueError, KeyError, TypeError, RecursionError):
            is_ours = False
        if not is_ours:
            raise _damage(path, f"is damaged, or is no {kind}'s manifest")
        if version > latest:
            raise ValueError(
                f"{path} has {kind} format version {version}, which is newer than version "
                f"{latest} of this release. Upgrade sklearn-semvis to open it."
            )
        if manifest.get("fingerprint") != self.signed(manifest)["fingerprint"]:
            raise _damage(path, "has changed: it does not match its fingerprint")
        if not _follows(manifest, self.fields[int(version) - 1]):
            raise _damage(path, f"does not follow the {kind} format")
        return manifest

    def signed(self, content: Json) -> Json:
        """A manifest with its fingerprint, in the latest version unless ``content`` names one."""
        manifest = {"format": f"sklearn-semvis {self.kind}", "format_version": len(self.fields)}
        manifest |= {key: value for key, value in content.items() if key != "fingerprint"}
        text = json.dumps(manifest, sort_keys=True, separators=(",", ":"))
        return manifest | {"fingerprint": hashlib.sha256(text.encode()).hexdigest()[:32]}

    def is_in(self, root: Path) -> bool:
        """Whether the folder is of this kind, finished or not."""
        return (root / self.manifest).exists() or (root / self.journal).is_dir()

    def check_path(self, root: Path) -> None:
        """Refuse to write to a path that holds anything else."""
        is_empty = root.is_dir() and all(entry.name == LOCK for entry in root.iterdir())
        if root.exists() and not (is_empty or self.is_in(root)):
            raise FileExistsError(
                f"{root} already exists and holds other files. Choose a new or empty folder."
            )


def with_precision(record: Json, error_of: Callable[[Json], float], cache: Cache) -> Json:
    """A manifest entry with each network's precision, which format 1 may omit.

    A `LayerTransformer` then ran in int8 or in float32, so the one with the lower ``error_of`` is
    taken. Other networks always ran in float32.
    """

    def filled(precision: str, value: Json) -> Json:
        ran_in = {"LayerTransformer": precision, "EmbeddingTransformer": "float32"}
        if isinstance(value.get("scalars"), dict) and value.get("name") in list(ran_in):
            value["scalars"].setdefault("precision_", ran_in[value["name"]])
        return value

    text = json.dumps(record)
    both = [json.loads(text, object_hook=partial(filled, p)) for p in ("int8", "float32")]
    if both[0] == both[1]:
        return both[0]
    measured = cache.arrays(("precision", text), lambda: {"errors": np.r_[*map(error_of, both)]})
    return both[measured["errors"].argmin()]


def _follows(value: Any, schema: Any) -> bool:
    if schema is Store:
        return _are_shards(value)
    if schema is StoredFile:
        return _follows(value, {"file": str, "size": int, "sha256": str})
    match schema:
        case tuple():
            return any(_follows(value, choice) for choice in schema)
        case [item]:
            return isinstance(value, list) and all(_follows(each, item) for each in value)
        case dict():
            return isinstance(value, dict) and all(
                _follows([*value.values()], [inner])
                if key is ...
                else _follows(value.get(key, ...), inner)
                for key, inner in schema.items()
            )
    return isinstance(value, schema) if isinstance(schema, type) else value == schema


def _are_shards(shards: Any) -> bool:
    def fits_its_file(shard: Json) -> bool:
        n_rows, n_values = shard["n_rows"], shard["n_rows"] * shard["n_features"]
        size = shard["features"]["size"]
        return size <= _NPY_HEADER_BYTES if n_rows == 0 else 0 < n_rows <= n_values < size

    fields = {"n_rows": int, "n_features": int, "features": StoredFile, "records": StoredFile}
    return (
        _follows(shards, [fields])
        and all(map(fits_its_file, shards))
        and len({shard["n_features"] for shard in shards if shard["n_rows"] > 0}) == 1
    )
