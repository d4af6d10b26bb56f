"""A pool's rows and labels: shards in memory, or a checked folder."""

import mmap
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils import MEMORY, MEMORY_LIMIT, Arrays, Cache, MemoryCache, content_key, memory_map
from ._files import StoredFile, verify_files
from ._manifest import Manifest, earlier_manifest, listed_files, read_manifest
from ._records import RecordedImages
from ._schema import Schema
from ._shards import Chunk, DiskShard, MemoryShard, Shard

_CACHE_ALLOWANCE = 4  # Times a pool's size: room for an index and a few other descriptors.


class CodedLabels(NamedTuple):
    """The sorted classes, each row's index into them, and each class's size."""

    classes: np.ndarray
    codes: np.ndarray
    counts: np.ndarray


class Store:
    """Shards of rows under one metric. A store never changes."""

    root: Path | None
    fingerprint: str
    metric: str
    all_shards: Sequence[Shard]  # Unlike `shards`, this includes those that have no rows.
    cache: Cache

    def __len__(self) -> int:
        return self.all_shards[-1].stop

    @cached_property
    def shards(self) -> list[Shard]:
        return [shard for shard in self.all_shards if shard.stop > shard.start]

    @property
    def n_features(self) -> int:
        return self.shards[0].n_features

    @cached_property
    def memory(self) -> MemoryCache:
        """Results that cannot be kept on disk. They are freed with this store."""
        return MemoryCache(MEMORY_LIMIT + _CACHE_ALLOWANCE * 4 * len(self) * self.n_features)

    @cached_property
    def labels(self) -> CodedLabels:
        if self.root is None:
            return self._read_labels()
        # A worker receives the same pool with task after task.
        return MEMORY.get(("labels", self.fingerprint), self._read_labels)

    def _read_labels(self) -> CodedLabels:
        parts = [shard.labels() for shard in self.shards]
        classes = np.unique(np.concatenate([own for own, _ in parts]))
        codes = np.concatenate(
            [np.searchsorted(classes, own).astype(np.int32)[codes] for own, codes in parts]
        )
        labels = CodedLabels(classes, codes, np.bincount(codes, minlength=len(classes)))
        for array in labels:
            array.flags.writeable = False
        return labels

    def span_key(self, span: range) -> tuple[Any, ...]:
        """What tells these rows from any others whose results share this store's cache."""
        return span.start, span.stop

    def cached(self, name: str, span: range, compute: Callable[[], Arrays]) -> Arrays:
        """The result of ``compute()``, which depends only on the rows of ``span``."""
        return self.cache.arrays((name, *self.span_key(span)), compute)

    def row_labels(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        return self.labels.classes[self.labels.codes[start:stop]]

    @property
    def images(self) -> RecordedImages | None:
        has_images = all(shard.has_images for shard in self.shards)
        return RecordedImages(self.shards) if has_images else None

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


class MemoryStore(Store):
    root = None

    def __init__(self, chunks: Iterable[Chunk], schema: Schema) -> None:
        self.chunks = [schema.admit(chunk) for chunk in chunks]
        self.metric = schema.final_metric()
        self.all_shards, start = [], 0
        for chunk in self.chunks:
            self.all_shards.append(MemoryShard(start, start := start + len(chunk.rows), chunk))

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        return str(content_key(self.metric, [chunk.key for chunk in self.chunks]))

    @cached_property
    def cache(self) -> Cache:  # type: ignore[override]
        # Describing images is slow, and worth sharing with other processes. What follows from
        # features alone is often quicker to compute than their fingerprint.
        return Cache(self.fingerprint) if self.images else Cache(memory=self.memory)

    def __reduce__(self) -> tuple[Any, ...]:
        # The fingerprint goes along, so that each worker's copy need not compute it.
        return MemoryStore, (self.chunks, Schema(self.metric)), {"fingerprint": self.fingerprint}


class DiskStore(Store):
    """One state of a pool's folder. It pickles as a reference, which is checked on first use.

    A folder's list of shards only grows, so a state is known by its ``positions`` in that list.
    """

    root: Path

    def __init__(
        self, root: Path, fingerprint: str, positions: Sequence[int], place: Cache | None = None
    ) -> None:
        self.root, self.fingerprint, self.positions = root.resolve(), fingerprint, positions
        self._place = place  # The cache that this pool is an entry of, if it is one.

    @classmethod
    def open(cls, root: Path, place: Cache | None = None) -> Self:
        """The folder's latest state."""
        manifest = read_manifest(root)
        return cls(root, manifest["fingerprint"], range(len(manifest["shards"])), place).checked()

    def checked(self) -> Self:
        """This store, with its files checked now and not on first use."""
        len(self)
        return self

    @cached_property
    def manifest(self) -> Manifest:
        return earlier_manifest(self.root, self.fingerprint, self.positions)

    @cached_property
    def files(self) -> list[StoredFile]:
        return listed_files(self.root, self.manifest)

    @cached_property
    def all_shards(self) -> list[Shard]:  # type: ignore[override]
        verify_files(self.files, self.cache.scoped(str(self.root)))
        return _disk_shards(self.root, self.manifest["shards"])

    @cached_property
    def metric(self) -> str:  # type: ignore[override]
        return self.manifest["metric"]

    @cached_property
    def cache(self) -> Cache:  # type: ignore[override]
        if self._place is not None:
            return self._place.scoped(self.fingerprint)
        n_bytes = sum(file.size for file in self.files)
        return Cache(self.fingerprint, self.root, _CACHE_ALLOWANCE * n_bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskStore, (self.root, self.fingerprint, self.positions, self._place)


class ListedStore(Store):
    """The shards of these manifest entries, for an owner that adds and drops shards as it likes.

    Rows under cosine may be int16, since their lengths do not matter. Its cache serves only results
    that are kept under `span_key`, so that those for unchanged rows serve later states too.
    """

    root: Path

    def __init__(self, root: Path, entries: list[dict[str, Any]], metric: str, dtype: str) -> None:
        self.root, self.entries, self.metric, self.dtype = root, entries, metric, dtype
        self._disk_shards = self.all_shards = _disk_shards(root, entries, dtype)
        self.fingerprint = str(content_key(metric, entries))
        self.cache = Cache(metric, root, sum(entry["features"]["size"] for entry in entries))

    @property
    def files(self) -> list[StoredFile]:
        return [file for shard in self._disk_shards for file in (shard.features, shard.records)]

    def span_key(self, span: range) -> tuple[Any, ...]:
        return len(span), *(
            (shard.features.sha256, shard.start - span.start)
            for shard in self._disk_shards
            if shard.start < span.stop and span.start < shard.stop
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return ListedStore, (self.root, self.entries, self.metric, self.dtype)


def _disk_shards(root: Path, entries: list[dict[str, Any]], dtype: str = "float32") -> list[Any]:
    shards: list[DiskShard] = []
    for entry in entries:
        shards.append(DiskShard.of(root, entry, shards[-1].stop if shards else 0, dtype))
    return shards
