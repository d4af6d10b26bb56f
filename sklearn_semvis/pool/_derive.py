"""Stores that live in the cache: a pool's images under another descriptor, or its rows mapped."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._utils import Arrays, Cache, Key, content_key, hold, parallel_map, row_blocks, unfreeze
from ..descriptors import FrozenExtractor, as_rows, fit_extractor, from_plain, is_fitted, to_plain
from ..store import (
    JOURNAL,
    MANIFEST,
    Chunk,
    DiskStore,
    MemoryStore,
    Schema,
    Store,
    building,
    from_bytes,
    to_bytes,
)
from ._describe import ImageJob
from ._extractors import PROBE_SIZE, reproduces, rows_agree, store_extractor

Write = Callable[[Chunk], object]


def cached_store(
    cache: Cache,
    key: Key,
    fill: Callable[[Write, int], None],
    *,
    metric: str = "auto",
    extractor: FrozenExtractor | None = None,
    is_current: Callable[[Store], bool] = lambda store: True,
) -> Store:
    """The store under ``key``. If there is none, ``fill(write, first_row)`` gives its chunks.

    It stays in memory if the key holds None, or if there is no cache folder to write to.
    """

    def load(path: Path) -> DiskStore | None:
        store = open_cached(cache, path)
        return store if store is not None and is_current(store) else None

    def build(path: Path) -> DiskStore:
        # An interrupted build is resumed. Anything else here is damaged or out of date.
        if (path / MANIFEST).exists() or not (path / JOURNAL).exists():
            shutil.rmtree(path, ignore_errors=True)
        with building(path, Schema(metric)) as journal:
            journal.begin({"metric": metric})
            fill(journal.write, journal.n_done)
            record = extractor and store_extractor(path, extractor, scratch=journal.folder)
            hold(path, store := journal.finish(record, place=cache))
            return store

    if None not in key:
        if store := cache.find(key, load):
            return store
        with cache.writing(key) as path:
            if path is not None:
                return load(path) or build(path)  # Another process may have been quicker.
    chunks: list[Chunk] = []
    fill(chunks.append, 0)
    return MemoryStore(chunks, Schema(metric))


def open_cached(cache: Cache, path: Path) -> DiskStore | None:
    """The store in an entry of the cache, or None if it is absent or damaged."""
    with suppress(OSError, ValueError):
        hold(path, store := DiskStore.open(path, cache))
        return store
    return None


@dataclass
class Derivation:
    """How a store follows from another. A derived pool keeps this, since a cache may be deleted."""

    source: Callable[[], Store]
    transformer: FrozenExtractor
    of_images: bool  # Otherwise it transforms the source's rows.
    metric: str
    key: Key = field(init=False)

    def __post_init__(self) -> None:
        self.key = "pool", content_key(unfreeze(self.transformer)), self.of_images, self.metric

    def __call__(self, n_jobs: int | None = None, verbose: bool = False) -> Store:
        source = self.source()

        def fill(write: Write, first: int) -> None:
            (self._describe if self.of_images else self._map)(source, write, first, n_jobs, verbose)

        store = cached_store(
            source.cache, self.key, fill, metric=self.metric, is_current=self.is_current
        )
        if source.root is not None or store.root is None:
            return store
        # What is derived from a pool in memory is pickled by value too.
        chunks = (Chunk(s.read(), store.row_labels(s.start, s.stop)) for s in store.shards)
        return MemoryStore(chunks, Schema(store.metric))

    def is_current(self, store: Store) -> bool:
        """Whether the first rows come out again. A user's code may read what no key can cover."""
        if to_plain(self.transformer) is not None:
            return True
        source, rows = self.source(), store.shards[0].read()[:PROBE_SIZE]
        if self.of_images:
            return reproduces(self.transformer, source.images or (), rows) is not False
        return rows_agree(self._transform(source.take(slice(len(rows)))), rows)

    def _describe(
        self, source: Store, write: Write, first: int, n_jobs: int | None, verbose: bool
    ) -> None:
        images: Any = source.images
        job = ImageJob(
            images, source.row_labels(), None, n_jobs, verbose, recorded=images.checksums
        )
        job.run(self.transformer, write, first)

    def _map(
        self, source: Store, write: Write, first: int, n_jobs: int | None, verbose: bool
    ) -> None:
        title = "Mapping the pool" if verbose else None
        for start, rows in source.read(range(first, len(source))):
            blocks = [rows[part] for part in row_blocks(len(rows), rows[0].nbytes, max_rows=2048)]
            mapped = parallel_map(self._transform, blocks, n_jobs=n_jobs, progress=title)
            labels = source.row_labels(start, start + len(rows))
            write(Chunk(np.ascontiguousarray(np.concatenate(mapped)), labels))

    def _transform(self, rows: np.ndarray) -> np.ndarray:
        return as_rows(self.transformer.transform(rows.copy()), len(rows))


def fit_to_store(store: Store, extractor: Any, n_jobs: int | None) -> FrozenExtractor:
    """Fit an extractor to a store's images. All processes share one fit of a built-in extractor."""

    def fit() -> FrozenExtractor:
        return fit_extractor(extractor, store.images or (), store.row_labels(), n_jobs)

    def fit_to_arrays() -> Arrays:
        plain = to_plain(fit())
        assert plain is not None
        return {"record": to_bytes(plain[0]), **plain[1]}

    if is_fitted(extractor) or to_plain(extractor) is None:
        return fit()
    arrays = store.cache.arrays(("extractor", content_key(extractor)), fit_to_arrays)
    record = from_bytes(arrays.pop("record"))
    frozen = from_plain(record, {name: array.copy(order="K") for name, array in arrays.items()})
    given = extractor.get_params(deep=False)
    frozen.estimator.set_params(**{k: v for k, v in given.items() if k not in record["parameters"]})
    return frozen
