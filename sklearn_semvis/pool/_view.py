"""What a pool holds, read-only. ``BackgroundPool`` adds the ways to make and search one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._cache import Arrays, Memo
from ._derive import Origin, derive_store
from ._extractors import FrozenExtractor
from ._manifest import MANIFEST
from ._records import RecordedImages
from ._shards import Shard, SkippedImage, take_rows
from ._stores import Store


class PoolView:
    def __init__(
        self, store: Store, extractor: FrozenExtractor | None = None, origin: Origin | None = None
    ) -> None:
        if not isinstance(store, Store):
            raise TypeError("Make a pool with BackgroundPool.build, .from_features or .open.")
        self._data, self._extractor, self._origin = store, extractor, origin
        self._derived = Memo(16)

    def take(self, indices: Any) -> np.ndarray:
        """Give a copy of the features of these rows."""
        return take_rows(self.shards, indices, self.n_features)

    def cached(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Give the read-only arrays of ``compute()``, kept with the pool under ``key``."""
        return self._store.cached(key, compute)

    @property
    def _store(self) -> Store:
        root = self._data.root
        if self._origin and root and not (root / MANIFEST).exists():  # Its cache was deleted.
            self._data = derive_store(self._origin.source._store, self._origin)
        return self._data

    @property
    def extractor(self) -> FrozenExtractor | None:
        """The fitted and frozen descriptor, if the pool has one."""
        return self._extractor

    @property
    def images(self) -> Sequence[Any] | None:
        """Each row's image, unless some rows came as features."""
        if self._origin is not None:
            return self._origin.source.images
        shards = self._data.shards
        return RecordedImages(shards) if all(shard.has_images for shard in shards) else None

    @property
    def skipped(self) -> list[SkippedImage]:
        """The ``(image, reason)`` of each image that could not be read."""
        if self._origin is not None:
            return self._origin.source.skipped
        return [image for shard in self._data.all_shards for image in shard.skipped()]

    @property
    def labels(self) -> np.ndarray:
        """Each row's category."""
        return self._store.labels

    @property
    def classes(self) -> np.ndarray:
        """The categories, sorted."""
        return self._store.coded_labels[0]

    @property
    def codes(self) -> np.ndarray:
        """Each row's index into ``classes``."""
        return self._store.coded_labels[1]

    @property
    def class_counts(self) -> np.ndarray:
        """The number of rows in each of ``classes``."""
        return self._store.coded_labels[2]

    @property
    def shards(self) -> list[Shard]:
        """Runs of rows, each with ``start``, ``stop`` and ``read()``."""
        return list(self._store.shards)

    @property
    def n_features(self) -> int:
        """The length of a row."""
        return self._data.n_features

    @property
    def metric(self) -> str:
        """The metric by which rows are searched."""
        return self._data.metric

    @property
    def fingerprint(self) -> str:
        """A digest of the pool's content."""
        return self._data.fingerprint

    @property
    def path(self) -> Path | None:
        """The pool's folder, or None for a pool in memory."""
        return self._data.root

    def __len__(self) -> int:
        return self._data.shards[-1].stop

    def __repr__(self) -> str:
        place = "in memory" if self.path is None else f"at {self.path}"
        return f"<BackgroundPool of {len(self):,} x {self.n_features}, {self.metric}, {place}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PoolView) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)
