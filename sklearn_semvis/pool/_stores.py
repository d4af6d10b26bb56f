"""A store with a label for each row, in memory or in a folder: see docs/pool-format.md."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils import MEMORY, MEMORY_LIMIT, Arrays, Cache, MemoryCache, content_key, read_only
from ..pairwise import METRICS
from ..store import DamagedPoolError, Format, Shard, Store, StoredFile, StoredShard
from ._records import RecordedImages, shard_labels

_BUILT_IN = {"name": str, "parameters": dict, "scalars": dict, "state": StoredFile}
POOL_FORMAT = Format(
    kind="pool",
    manifest="manifest.json",
    journal="unfinished-build",
    makers="`semvis pool build` or BackgroundPool.build",
    fields=[{"metric": METRICS, "extractor": (None, _BUILT_IN, {"custom": str}), "shards": Store}],
)
_CACHE_ALLOWANCE = 4  # Times a pool's size: room for an index and a few other descriptors.


class CodedLabels(NamedTuple):
    """The sorted classes, each row's index into them, and each class's size."""

    classes: np.ndarray
    codes: np.ndarray
    counts: np.ndarray


class LabelledStore(Store):
    """The rows of a pool, with their labels and images."""

    @cached_property
    def fingerprint(self) -> str:
        return str(content_key(self.metric, [shard.digest for shard in self.all_shards]))

    @cached_property
    def memory(self) -> MemoryCache:
        """Results that cannot be kept on disk. They are freed with this store."""
        return MemoryCache(MEMORY_LIMIT + _CACHE_ALLOWANCE * 4 * len(self) * self.n_features)

    @cached_property
    def cache(self) -> Cache:
        # Describing images is slow, and worth sharing with other processes. What follows from
        # features alone is often quicker to compute than their fingerprint.
        return Cache(self.fingerprint) if self.images else Cache(memory=self.memory)

    def cached(self, name: str, span: range, compute: Callable[[], Arrays]) -> Arrays:
        return self.cache.arrays((name, span.start, span.stop), compute)

    @cached_property
    def labels(self) -> CodedLabels:
        if self.root is None:
            return self._read_labels()
        # A worker receives the same pool with task after task.
        return MEMORY.get(("labels", self.fingerprint), self._read_labels)

    def _read_labels(self) -> CodedLabels:
        parts = list(map(shard_labels, self.shards))
        classes = np.unique(np.concatenate([own for own, _ in parts]))
        codes = np.concatenate(
            [np.searchsorted(classes, own).astype(np.int32)[codes] for own, codes in parts]
        )
        counts = np.bincount(codes, minlength=len(classes))
        return CodedLabels(read_only(classes), read_only(codes), read_only(counts))

    def row_labels(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        return self.labels.classes[self.labels.codes[start:stop]]

    @property
    def images(self) -> RecordedImages | None:
        has_images = all(shard.entry.get("has_images") for shard in self.shards)
        return RecordedImages(self.shards) if has_images else None

    def __reduce__(self) -> tuple[Any, ...]:
        # The fingerprint goes along, so that each worker's copy need not compute it.
        return *super().__reduce__(), {"fingerprint": self.fingerprint}


class DiskStore(LabelledStore):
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
        """The folder's latest state, with its files checked."""
        manifest = POOL_FORMAT.read(root)
        store = cls(root, manifest["fingerprint"], range(len(manifest["shards"])), place)
        len(store)
        return store

    def read_manifest(self) -> dict[str, Any]:
        """The manifest of this state, if the folder still holds it."""
        root = self.root
        if not (path := root / POOL_FORMAT.manifest).is_file():
            raise FileNotFoundError(
                f"The pool at {root} was moved or deleted: {path} is missing. Move it back or link "
                "to it from there, or fit the model again with BackgroundPool.open(new_path). "
                "Under Dask, every worker must see the pool at this path."
            )
        latest = POOL_FORMAT.read(root)
        shards = [latest["shards"][n] for n in self.positions if n < len(latest["shards"])]
        manifest = POOL_FORMAT.signed(latest | {"shards": shards})
        if manifest["fingerprint"] != self.fingerprint:
            raise DamagedPoolError(
                f"The pool in {root} has been replaced since this handle or model was made. Put "
                "the original back, or open this one and fit the model again."
            )
        return manifest

    manifest = cached_property(read_manifest)

    @cached_property
    def all_shards(self) -> list[Shard | StoredShard]:  # type: ignore[override]
        shards = (StoredShard.of(self.root, entry) for entry in self.manifest["shards"])
        store, extractor = Store(shards, self.metric), self.manifest["extractor"]
        states = [] if extractor is None or "custom" in extractor else [extractor["state"]]
        StoredFile.verify_all([*store.files, *(StoredFile.of(self.root, each) for each in states)])
        return store.all_shards

    @cached_property
    def metric(self) -> str:  # type: ignore[override]
        return self.manifest["metric"]

    @cached_property
    def cache(self) -> Cache:
        if self._place is not None:
            return replace(self._place, scope=self.fingerprint)
        n_bytes = sum(file.size for file in self.files)
        return Cache(self.fingerprint, self.root, _CACHE_ALLOWANCE * n_bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskStore, (self.root, self.fingerprint, self.positions, self._place)
