"""The handle through which a pool is made, opened and searched."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

from .._utils import (
    Arrays,
    Key,
    check_labels,
    check_number,
    content_key,
    pin,
    read_only,
    with_options,
)
from ..descriptors import FrozenExtractor, freeze, is_fitted, is_same_extractor
from ..images import ImageLike, Samples, are_images, check_images
from ..neighbors import kneighbors
from ..store import DamagedPoolError, Shard, SkippedImage, Store, StoredShard
from ._build import PoolJob, adding, building, new_images, store_images
from ._derive import Derivation, FolderRecipe, fit_to_store
from ._extractor_check import check_same_extractor
from ._extractors import adopt_extractor, extractor_of
from ._features import check_queries, feature_shards
from ._records import from_bytes
from ._stores import POOL_FORMAT, DiskStore, LabelledStore

PathLike = str | os.PathLike[str]
Result = TypeVar("Result")


class BackgroundPool:
    """One descriptor over one list of labelled images, in memory or on disk.

    Make one with :meth:`build`, :meth:`from_features` or :meth:`open`. A pool never changes:
    ``clone`` and ``deepcopy`` share it, and one on disk pickles as its path and fingerprint.
    That reference is checked when the pool is first used.

    Examples
    --------
    >>> pool = BackgroundPool.from_features([[1, 0], [0, 1], [1, 1]], ["cat", "dog", "dog"])
    >>> distances, indices = pool.kneighbors([[0.9, 0.1]], 2)
    >>> pool.labels[indices].tolist()
    [['cat', 'dog']]
    """

    def __init__(
        self,
        store: LabelledStore | None,
        extractor: FrozenExtractor | None = None,
        source: "BackgroundPool | None" = None,
        recipe: Callable[[], LabelledStore] | None = None,
    ) -> None:
        if not isinstance(store, Store) and recipe is None:
            raise TypeError("Make a pool with BackgroundPool.build, .from_features or .open.")
        self._opened, self._extractor = store, extractor
        self._source = source  # The pool that this one is derived from, which lists the images.
        self._recipe = recipe  # For a pool that lives in the cache: how to find or remake it.

    @classmethod
    def build(
        cls,
        images: Samples,
        labels: ArrayLike,
        *,
        extractor: BaseEstimator,
        path: PathLike | None = None,
        metric: str = "auto",
        shard_size: int | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> "BackgroundPool":
        """Describe labelled images. Unreadable ones are left out, and listed in ``skipped``.

        Parameters
        ----------
        images : sequence of images
            Paths, Pillow images, arrays, or the ``images`` of :func:`list_archives`.
        labels : array-like of numbers or of strings
            The category of each image.
        extractor : transformer
            The descriptor. If it needs fitting, a clone is fitted on up to 4,000 of the images.
            Your own gets batches: a list, with paths as strings, or a stack of equal arrays.
        path : path, default=None
            A new or empty folder, or one where this same build was interrupted. By default the
            pool stays in memory.
        metric : {"auto", "chi2", "l1", "l2", "cosine"}, default="auto"
            ``"auto"`` is χ² for non-negative features, and cosine for signed ones.
        shard_size : int, default=None
            Images in a shard, which is what a build holds in memory and loses if it is killed.
            By default about a sixteenth of them, up to 64 MB of features.
        n_jobs : int, default=None
            Threads, or workers of the active joblib backend.
        verbose : bool, default=False
            Whether to show progress.

        Returns
        -------
        BackgroundPool
            The pool.
        """
        check_number(shard_size, "shard_size", 1, also=[None])
        images = check_images(images, getattr(extractor, "image_shape", None))
        job = PoolJob(images, check_labels(labels, len(images)), shard_size, n_jobs, verbose)
        pool = cls(*store_images(job, extractor, _resolve(path), metric))
        job.warn_of_skipped(len(pool))
        return pool

    @classmethod
    def from_features(
        cls,
        X: Any,
        labels: Any = None,
        *,
        path: PathLike | None = None,
        metric: str = "auto",
        shard_size: int | None = None,
    ) -> "BackgroundPool":
        """Make a pool of descriptors that are already computed. They are copied, as float32.

        Parameters
        ----------
        X : array-like of shape (n_images, n_features), or iterable of batches
            A batch is such a matrix, or a tuple ``(matrix, its labels)``.
        labels : array-like, or iterator of batches, default=None
            The category of each row, unless the batches carry their own.
        path, metric, shard_size
            As in :meth:`build`.

        Returns
        -------
        BackgroundPool
            A pool with no ``extractor`` and no ``images``.
        """
        check_number(shard_size, "shard_size", 1, also=[None])
        with building(_resolve(path), metric) as writer:
            writer.begin({"extractor": None, "metric": metric})
            writer.write_stream(feature_shards(X, labels, shard_size))
            return cls(writer.finish())

    @classmethod
    def open(
        cls, path: PathLike, *, extractor: BaseEstimator | None = None, device: str | None = None
    ) -> "BackgroundPool":
        """Open a pool on disk, and check its files. Nothing is unpickled.

        Parameters
        ----------
        path : path
            The pool's folder.
        extractor : transformer, default=None
            Your own extractor, if the pool was built with one. A built-in one is restored.
        device : str, default=None
            Where its network runs, such as ``"cuda"``. By default on a GPU, if there is one.

        Returns
        -------
        BackgroundPool
            The pool, with everything that has been added to it.
        """
        store = DiskStore.open(_resolve(path))
        if extractor is None:
            return cls(store, extractor_of(store, device))
        return cls(store, adopt_extractor(extractor, store))

    def add(
        self,
        images: Samples,
        labels: ArrayLike,
        *,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> "BackgroundPool":
        """Give a pool with more rows. This one, and models that use it, stay as they are.

        Parameters
        ----------
        images : sequence of images, or array-like of shape (n_images, n_features)
            What to add. On disk, only their shards are written. An image that is there already is
            left out with a warning, since it would vote twice.
        labels : array-like
            Their categories.
        n_jobs, verbose
            As in :meth:`build`.

        Returns
        -------
        BackgroundPool
            This pool's rows, followed by the new ones.
        """
        if self._recipe is not None:
            raise ValueError(
                "This pool is derived from another, or from a folder. Add to that, and derive from "
                "the result."
            )
        shape = getattr(self._extractor, "image_shape", None)
        flattened = shape is not None and getattr(images, "shape", ())[1:] == (np.prod(shape),)
        if not (flattened or are_images(images)):
            with adding(self._store()) as writer:
                for shard in feature_shards(images, labels, None):
                    self.check_features(shard.rows)
                    writer.write(shard)
                return BackgroundPool(writer.finish(), self._extractor)
        if self._extractor is None:
            raise ValueError(
                "This pool has no extractor to describe images with. Add their features, or pass "
                "the extractor to BackgroundPool.open."
            )
        images = check_images(images, shape)
        images, labels = new_images(self._store().images, images, check_labels(labels, len(images)))
        if not len(images):
            return self
        job = PoolJob(images, labels, None, n_jobs, verbose)
        with adding(self._store(), content_key(job.plan())) as writer:
            writer.check_images(self._extractor)
            job.fill(self._extractor, writer)
            pool = BackgroundPool(writer.finish(), self._extractor)
        job.warn_of_skipped(len(pool) - len(self))
        return pool

    def with_extractor(
        self, extractor: BaseEstimator, *, n_jobs: int | None = None, verbose: bool = False
    ) -> "BackgroundPool":
        """Give the same images under another descriptor, which is computed once and cached.

        Parameters
        ----------
        extractor, n_jobs, verbose
            As in :meth:`build`.

        Returns
        -------
        BackgroundPool
            A pool with the same rows and labels: this one, if its extractor is equal.
        """
        if is_same_extractor(self._extractor, extractor):
            return self
        if self._source is not None:
            return self._source.with_extractor(extractor, n_jobs=n_jobs, verbose=verbose)
        require_images(self)

        def derive() -> BackgroundPool:
            frozen = fit_to_store(self._store(), extractor, n_jobs)
            metric = self.metric if self.metric in ("l1", "l2") else "auto"
            recipe = Derivation(self._store, frozen, True, metric)
            return BackgroundPool(recipe(n_jobs, verbose), frozen, self, recipe)

        return self._derived((content_key(extractor),), derive)

    def map_features(
        self,
        transformer: BaseEstimator,
        *,
        metric: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> "BackgroundPool":
        """Give this pool's rows through a fitted transformer, computed once and cached.

        Parameters
        ----------
        transformer : fitted transformer
            It takes rows of this pool.
        metric, n_jobs, verbose
            As in :meth:`build`.

        Returns
        -------
        BackgroundPool
            A pool with the same labels and images. Its extractor is this one's, then the map.
        """
        if not is_fitted(transformer):
            raise ValueError(f"{transformer!r} is not fitted. Fit it before mapping a pool.")
        if hasattr(transformer, "exclude_copies"):  # A projection would refuse its pool's rows.
            transformer = with_options(transformer, exclude_copies=False)
        recipe = Derivation(self._store, freeze(transformer), False, metric)

        def derive() -> BackgroundPool:
            steps = [("extractor", self._extractor), ("map", recipe.transformer)]
            both = None if self._extractor is None else FrozenExtractor(Pipeline(steps))
            return BackgroundPool(recipe(n_jobs, verbose), both, self, recipe)

        return self._derived(recipe.key, derive)

    def kneighbors(
        self,
        X: Any,
        n_neighbors: int,
        *,
        algorithm: str = "auto",
        recall: float = 0.999,
        n_jobs: int | None = None,
        verbose: bool = False,
        check: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's nearest rows. Ties break by index.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), or sequence of images
            Features from ``extractor``, or images for it to describe.
        n_neighbors : int
            How many to find.
        algorithm : {"auto", "exact", "ivf", "shortlist", "nndescent"}, default="auto"
            How to search.
        recall : float, default=0.999
            The share of the true neighbours that the search aims to exceed, from 0.99 up.
        n_jobs, verbose
            As in :meth:`build`.
        check : bool, default=True
            Whether to refuse features that plainly come from another extractor.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Nearest first.
        indices : ndarray of shape (n_queries, n_neighbors)
            Rows of the pool.
        """
        check_number(n_neighbors, "n_neighbors", 1)
        if n_neighbors > len(self):
            raise ValueError(
                f"n_neighbors is {n_neighbors}, which is over the pool's size, {len(self)}. Ask "
                "for fewer, or use a larger pool."
            )
        if self._extractor is not None and are_images(X):
            X, check = self._extractor.transform(X), False
        queries = self.check_features(X, check=check)
        options = {"algorithm": algorithm, "recall": recall, "n_jobs": n_jobs, "verbose": verbose}
        return self._read(kneighbors, queries, n_neighbors, **options)

    def check_features(self, X: ArrayLike, *, check: bool = True) -> np.ndarray:
        """Give ``X`` as float32, unless its width, values or columns do not suit this pool."""
        queries = check_queries(X, self.n_features, self.metric)
        if check:
            self._read(check_same_extractor, queries)
        return queries

    def take(self, indices: Any) -> np.ndarray:
        """Give a copy of the features of these rows."""
        return self._read(Store.take, indices)

    def cached(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Give the read-only arrays of ``compute()``, kept in the pool's cache under ``key``."""
        return self._store().cache.arrays((key,), compute)

    def pin(self) -> None:
        """Keep a pool that lives in the cache from being evicted. A stored pool never is."""
        if self._recipe is not None and self._opened is not None and self._opened.root:
            pin(self._opened.root)
        if self._source is not None:
            self._source.pin()

    @property
    def extractor(self) -> FrozenExtractor | None:
        """The fitted and frozen descriptor, if the pool has one."""
        return self._extractor

    @property
    def images(self) -> Sequence[ImageLike] | None:
        """Each row's image, unless some rows came as features."""
        return self._image_store().images

    @property
    def skipped(self) -> list[SkippedImage]:
        """The ``(image, reason)`` of each image that could not be read."""
        records = (shard.records("skipped") for shard in self._image_store().all_shards)
        return [SkippedImage(*pair) for each in records for pair in from_bytes(each["skipped"])]

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's category."""
        return read_only(self._store().row_labels())

    @property
    def classes(self) -> np.ndarray:
        """The categories, sorted."""
        return self._store().labels.classes

    @property
    def codes(self) -> np.ndarray:
        """Each row's index into ``classes``."""
        return self._store().labels.codes

    @property
    def class_counts(self) -> np.ndarray:
        """The number of rows in each of ``classes``."""
        return self._store().labels.counts

    @property
    def shards(self) -> list[Shard | StoredShard]:
        """Runs of rows, each with ``start``, ``stop`` and ``read()``."""
        return list(self._store().shards)

    @property
    def n_features(self) -> int:
        """The length of a row."""
        return self._store().n_features

    @property
    def nbytes(self) -> int:
        """The size of the features."""
        return 4 * len(self) * self.n_features

    @property
    def metric(self) -> str:
        """The metric by which rows are searched."""
        return self._store().metric

    @property
    def fingerprint(self) -> str:
        """A digest of the pool's content."""
        return self._store().fingerprint

    @property
    def path(self) -> Path | None:
        """The pool's folder, or None for a pool in memory."""
        return self._store().root

    def __len__(self) -> int:
        return len(self._store())

    def __repr__(self) -> str:
        if self._opened is None:
            return "<BackgroundPool in the cache>"
        if self._opened.root is not None:  # Printing a model must work where its pool is absent.
            return f"<BackgroundPool at {self._opened.root}>"
        return f"<BackgroundPool of {len(self):,} x {self.n_features}, {self.metric}, in memory>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BackgroundPool) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __deepcopy__(self, memo: object = None) -> "BackgroundPool":
        return self

    __copy__ = __sklearn_clone__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        in_cache = self._recipe is not None and isinstance(self._opened, DiskStore)
        store = None if in_cache else self._opened
        return BackgroundPool, (store, self._extractor, self._source, self._recipe)

    def _content(self) -> tuple[Any, ...]:
        return self.fingerprint, self._extractor

    def _store(self) -> LabelledStore:
        store = self._opened
        if self._recipe and (
            store is None or (store.root and not (store.root / POOL_FORMAT.manifest).exists())
        ):
            self._opened = store = self._recipe()
        assert store is not None
        return store

    def _read(self, function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """``function(store, ...)``. A cached pool that proves damaged is made again."""
        try:
            return function(self._store(), *arguments, **options)
        except (DamagedPoolError, FileNotFoundError):
            if self._recipe is None:
                raise
        self._opened = self._recipe()
        return function(self._opened, *arguments, **options)

    def _derived(self, key: Key, derive: Callable[[], "BackgroundPool"]) -> "BackgroundPool":
        """The pool that ``derive`` gave before under this key, if its first rows still hold."""

        def is_current(pool: Any) -> bool:
            return pool._read(pool._recipe.is_current)

        return derive() if None in key else self._store().memory.get(key, derive, is_current)

    def _image_store(self) -> LabelledStore:
        return self._store() if self._source is None else self._source._image_store()


def folder_pool(
    folder: Path,
    list_images: Callable[[Path], Bunch],
    extractor: BaseEstimator,
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BackgroundPool:
    """The cached pool of ``list_images(folder)``, under an extractor that needs no fitting.

    Only new and changed files are described. The pool of the folder's former content leaves the
    cache, with what was learned from it.
    """
    recipe = FolderRecipe(folder.resolve(), list_images, freeze(extractor))
    job, recipe.key = recipe.survey(n_jobs, verbose)
    job.warn_of_skipped(len(store := recipe(job)))
    return BackgroundPool(store, recipe.extractor, recipe=recipe)


def open_pool(background: "BackgroundPool | PathLike") -> BackgroundPool:
    """The pool, or the pool at this path."""
    if isinstance(background, BackgroundPool):
        return background
    if not isinstance(background, str | os.PathLike):
        raise TypeError(
            f"background must be a BackgroundPool or its path, not {type(background).__name__}. "
            "Make one with BackgroundPool.build or BackgroundPool.from_features."
        )
    return BackgroundPool.open(background)


def require_images(pool: BackgroundPool) -> None:
    if pool.images is None:
        raise ValueError(
            "This pool holds features without their images, so no other extractor can describe "
            "them. Make it with BackgroundPool.build, or use its own features."
        )


def _resolve(path: PathLike | None) -> Any:
    return None if path is None else Path(path).expanduser().resolve()
