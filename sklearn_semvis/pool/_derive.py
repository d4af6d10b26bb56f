"""Pools that live in the cache: a folder's, or another pool's under a descriptor or a map.

A handle keeps the recipe of such a pool, since a cache may be deleted.
"""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from .._utils import (
    Arrays,
    Cache,
    Key,
    check_labels,
    content_key,
    evict,
    file_stamp,
    hold,
    is_settled,
    parallel_map,
    row_blocks,
    unfreeze,
)
from ..descriptors import FrozenExtractor, fit_extractor, from_plain, is_fitted, to_plain
from ..images import ArchiveMember, ImageLike, image_crc, source_image
from ..store import Described
from ._build import PoolJob, PoolWriter, building
from ._extractors import PROBE_SIZE, reproduces, rows_of, store_extractor
from ._records import from_bytes, labelled_shard, to_bytes
from ._stores import POOL_FORMAT, DiskStore, LabelledStore


def cached_store(
    cache: Cache,
    key: Key,
    metric: str,
    fill: Callable[[PoolWriter], object],
    is_current: Callable[[LabelledStore], bool] = bool,
) -> LabelledStore:
    """The store under ``key``. If need be, ``fill`` writes it and gives its extractor's entry.

    It stays in memory if the key holds None, or if there is no cache folder to write to.
    """

    def load(path: Path) -> DiskStore | None:
        store = _open_cached(cache, path)
        return store if store is not None and is_current(store) else None

    def build(path: Path | None) -> LabelledStore:
        # An interrupted build is resumed. Anything else here is damaged or out of date.
        if path and ((path / POOL_FORMAT.manifest).exists() or not POOL_FORMAT.is_in(path)):
            shutil.rmtree(path, ignore_errors=True)
        with building(path, metric) as writer:
            store = writer.finish(fill(writer), place=cache)
        if path:
            hold(path, store)
        return store

    if None in key:
        return build(None)
    if store := cache.find(key, load):
        return store
    with cache.writing(key) as path:
        return (path and load(path)) or build(path)  # Another process may have been quicker.


def _open_cached(cache: Cache, path: Path) -> DiskStore | None:
    """The store in an entry of the cache, or None if it is absent or damaged."""
    with suppress(OSError, ValueError):
        hold(path, store := DiskStore.open(path, cache))
        return store
    return None


def describe_again(
    job: PoolJob,
    extractor: BaseEstimator,
    consume: Callable[[np.ndarray, np.ndarray], object],
    first: int,
) -> None:
    """Call ``consume(features, labels)`` on each shard of a pool's images. None may be lost."""

    def write(described: Described) -> None:
        for reason in described.failures.values():
            raise ValueError(
                f"{reason} Another extractor needs all of the pool's images as they were: put this "
                "one back, or build a new pool."
            )
        consume(described.rows, job.labels[described.positions])

    job.run(extractor, write, first)


class Derivation:
    """How a store follows from another: from its images, or else from its rows."""

    def __init__(
        self,
        source: Callable[[], LabelledStore],
        transformer: FrozenExtractor,
        of_images: bool,
        metric: str,
    ) -> None:
        self.source, self.transformer = source, transformer
        self.of_images, self.metric = of_images, metric
        self.key: Key = "pool", content_key(unfreeze(transformer)), of_images, metric

    def __call__(self, n_jobs: int | None = None, verbose: bool = False) -> LabelledStore:
        source, fill = self.source(), partial(self._fill, n_jobs, verbose)
        store = cached_store(source.cache, self.key, self.metric, fill, self.is_current)
        if source.root is not None or store.root is None:
            return store
        # What is derived from a pool in memory is pickled by value too.
        shards = (labelled_shard(s.read(), store.row_labels(s.start, s.stop)) for s in store.shards)
        return LabelledStore(shards, store.metric)

    def is_current(self, store: LabelledStore) -> bool:
        """Whether the first rows come out again. A user's code may read what no key can cover."""
        if to_plain(self.transformer) is not None:
            return True
        source = self.source()
        inputs = (source.images or ()) if self.of_images else source.take(slice(PROBE_SIZE))
        return reproduces(self.transformer, store, inputs) is not False

    def _fill(self, n_jobs: int | None, verbose: bool, writer: PoolWriter) -> None:
        def write(features: np.ndarray, labels: np.ndarray) -> None:
            writer.write(labelled_shard(np.ascontiguousarray(features), labels))

        source = self.source()
        if self.of_images and (images := source.images):
            job = PoolJob(images, source.row_labels(), None, n_jobs, verbose, images.checksums)
            describe_again(job, self.transformer, write, writer.n_done)
            return
        transform, title = partial(rows_of, self.transformer), "Mapping the pool" * verbose
        for start, rows in source.read(range(writer.n_done, len(source))):
            blocks = [rows[part] for part in row_blocks(len(rows), rows[0].nbytes, max_rows=2048)]
            mapped = parallel_map(transform, blocks, n_jobs=n_jobs, progress=title)
            write(np.concatenate(mapped), source.row_labels(start, start + len(rows)))


class FolderRecipe:
    """The store of ``list_images(folder)``. It takes the rows of the folder's former store."""

    def __init__(
        self, folder: Path, list_images: Callable[[Path], Bunch], extractor: FrozenExtractor
    ) -> None:
        self.folder, self.list_images, self.extractor = folder, list_images, extractor
        self.key: Key = ()

    @property
    def cache(self) -> Cache:
        return Cache(str(content_key(self.folder, self.extractor)))

    def __call__(self, listed: PoolJob | None = None) -> LabelledStore:
        """The store. The folder is listed only if it is not cached and ``listed`` is not given."""

        def fill(writer: PoolWriter) -> object:
            job, key = (listed, self.key) if listed else self.survey(None, False)
            if key != self.key:
                raise ValueError(
                    f"The images in {self.folder} have changed since this model was made, and "
                    "their former pool has left the cache. Make the model again from the folder."
                )
            # Saved models may have pinned older pools of this folder, which have fewer of its rows.
            paths = sorted(self.cache.entries("pool"), key=os.path.getmtime, reverse=True)
            if former := next(filter(None, (_open_cached(self.cache, p) for p in paths)), None):
                outdated.extend([former.root, *former.cache.entries()])
            replace(job, known=former).fill(self.extractor, writer)
            return writer.journal and store_extractor(writer.journal, self.extractor)

        outdated: list[Path] = []
        store = cached_store(self.cache, self.key, "auto", fill)
        for path in outdated:
            evict(path)
        return store

    def survey(self, n_jobs: int | None, verbose: bool) -> tuple[PoolJob, Key]:
        """The folder's images, and the key of their pool."""
        data = self.list_images(self.folder)
        labels = check_labels(data.target, len(data.images))
        job = PoolJob(data.images, labels, None, n_jobs, verbose, self._checksums(data.images))
        return job, ("pool", content_key(job.plan(), job.checksums))

    def _checksums(self, images: Sequence[ImageLike]) -> np.ndarray:
        """Each image's CRC-32. The files are read only if the status of one has changed."""

        def read_all() -> Arrays:
            return {"crc": np.fromiter(map(image_crc, images), np.uint32)}

        sources = map(source_image, images)
        files = (each.archive if isinstance(each, ArchiveMember) else each for each in sources)
        paths = dict.fromkeys(file for file in files if isinstance(file, str | os.PathLike))
        stamps = [file_stamp(path) for path in paths if os.path.exists(path)]
        key = content_key(ascii(stamps), len(images)) if all(map(is_settled, stamps)) else None
        return self.cache.arrays(("checksums", key), read_all)["crc"]


def fit_to_store(
    store: LabelledStore, extractor: BaseEstimator, n_jobs: int | None
) -> FrozenExtractor:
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
