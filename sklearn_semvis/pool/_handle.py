"""The handle through which a pool is made, opened and searched."""

import os
from functools import partial
from inspect import currentframe
from numbers import Integral
from operator import call
from traceback import walk_stack
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ..images import are_images, check_images
from . import _search
from ._build import Job, add_features, add_images, build_store, store_features
from ._derive import Origin, derive_store, shared_fit
from ._extractors import (
    FrozenExtractor,
    adopt_extractor,
    freeze,
    is_fitted,
    is_same_extractor,
    load_extractor,
    thaw,
)
from ._foreign import check_same_extractor
from ._identity import identity
from ._inputs import check_labels, check_queries, check_shard_size, feature_chunks, warn_of_skipped
from ._shards import Chunk
from ._stores import DiskStore, open_store, resolve
from ._view import PoolView

PathLike = str | os.PathLike[str]


class BackgroundPool(PoolView):
    """One descriptor over one list of labelled images, in memory or on disk.

    Make one with :meth:`build`, :meth:`from_features` or :meth:`open`. A pool never changes:
    ``clone`` and ``deepcopy`` share it, and one on disk pickles as its path and fingerprint.

    Examples
    --------
    >>> pool = BackgroundPool.from_features([[1, 0], [0, 1], [1, 1]], ["cat", "dog", "dog"])
    >>> distances, indices = pool.kneighbors([[0.9, 0.1]], 2)
    >>> pool.labels[indices].tolist()
    [['cat', 'dog']]
    """

    @classmethod
    def build(
        cls,
        images: Any,
        labels: Any,
        *,
        extractor: Any,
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
        check_shard_size(shard_size)
        images = check_images(images, getattr(extractor, "image_shape", None))
        job = Job(images, check_labels(labels, len(images)), shard_size, n_jobs, verbose)
        pool = cls(*build_store(job, extractor, None if path is None else resolve(path), metric))
        warn_of_skipped(len(images) - len(pool), len(images))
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
        check_shard_size(shard_size)
        root = None if path is None else resolve(path)
        return cls(store_features(feature_chunks(X, labels, shard_size), root, metric))

    @classmethod
    def open(cls, path: PathLike, *, extractor: Any = None) -> "BackgroundPool":
        """Open a pool on disk, and check its files. Nothing is unpickled.

        Parameters
        ----------
        path : path
            The pool's folder.
        extractor : transformer, default=None
            Your own extractor, if the pool was built with one. A built-in one is restored.

        Returns
        -------
        BackgroundPool
            The pool, with everything that has been added to it.
        """
        store = open_store(path)
        record = store.manifest["extractor"]
        frozen = load_extractor(store.root, record)
        if extractor is not None:
            frozen = adopt_extractor(extractor, frozen, record, cls(store))
        return cls(store, frozen)

    def add(
        self, images: Any, labels: Any, *, n_jobs: int | None = None, verbose: bool = False
    ) -> "BackgroundPool":
        """Give a pool with more rows. This one, and models that use it, stay as they are.

        Parameters
        ----------
        images : sequence of images, or array-like of shape (n_images, n_features)
            What to add. On disk, only their shards are written.
        labels : array-like
            Their categories.
        n_jobs, verbose
            As in :meth:`build`.

        Returns
        -------
        BackgroundPool
            This pool's rows, followed by the new ones.
        """
        if self._origin is not None:
            raise ValueError(
                "This pool is derived from another. Add to that one, and derive from the result."
            )
        shape = getattr(self._extractor, "image_shape", None)
        flattened = shape is not None and getattr(images, "shape", ())[1:] == (np.prod(shape),)
        if not (flattened or are_images(images)):
            chunks = feature_chunks(images, labels, None)
            checked = (Chunk(self.check_features(chunk.rows), chunk.labels) for chunk in chunks)
            return BackgroundPool(add_features(self._store, checked), self._extractor)
        if self._extractor is None:
            raise ValueError(
                "This pool has no extractor to describe images with. Add their features, or pass "
                "the extractor to BackgroundPool.open."
            )
        images = check_images(images, shape)
        job = Job(images, check_labels(labels, len(images)), None, n_jobs, verbose)
        pool = BackgroundPool(add_images(self._store, job, self._extractor), self._extractor)
        warn_of_skipped(len(self) + len(images) - len(pool), len(images))
        return pool

    def with_extractor(
        self, extractor: Any, *, n_jobs: int | None = None, verbose: bool = False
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
        fitted = is_fitted(extractor)
        if self._extractor is not None and is_same_extractor(self._extractor, extractor):
            return self
        if self._origin is not None:
            return self._origin.source.with_extractor(extractor, n_jobs=n_jobs, verbose=verbose)
        if self.images is None:
            raise ValueError(
                "This pool holds features without their images, so no extractor can describe them. "
                "Make it with BackgroundPool.build, or pass features instead of an extractor."
            )

        def derive() -> BackgroundPool:
            frozen = shared_fit(self, extractor, n_jobs)
            metric = self.metric if self.metric in ("l1", "l2") else "auto"
            return _derived(Origin.of(self, frozen, True, metric), n_jobs, verbose)

        key = f"{id(type(thaw(extractor)))} {identity(extractor, fitted=fitted)}"
        return self._derived.get(key, derive)

    def map_features(
        self,
        transformer: Any,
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
        origin = Origin.of(self, freeze(transformer), False, metric)
        return self._derived.get(origin.key, partial(_derived, origin, n_jobs, verbose))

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
        algorithm : {"auto", "exact", "shortlist", "nndescent"}, default="auto"
            How to search.
        recall : float, default=0.999
            The share of the true neighbours that a shortlist aims to exceed, from 0.99 up.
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
        if not isinstance(n_neighbors, Integral) or not 1 <= int(n_neighbors) <= len(self):
            raise ValueError(
                f"n_neighbors must be an integer from 1 to the pool's size, {len(self)}, not "
                f"{n_neighbors!r}. Ask for fewer, or use a larger pool."
            )
        if self._extractor is not None and are_images(X):
            X, check = self._extractor.transform(X), False
        queries = self.check_features(X, check=check)
        return _search.kneighbors(
            self,
            queries,
            int(n_neighbors),
            algorithm=algorithm,
            recall=recall,
            n_jobs=n_jobs,
            verbose=verbose,
        )

    def check_features(self, X: Any, *, check: bool = True) -> np.ndarray:
        """Give ``X`` as float32, unless its width, values or columns do not suit this pool."""
        queries = check_queries(X, self.n_features, self.metric)
        if check:
            check_same_extractor(self, queries)
        return queries

    def __sklearn_clone__(self) -> "BackgroundPool":
        return self

    def __copy__(self) -> "BackgroundPool":
        return self

    def __deepcopy__(self, memo: Any) -> "BackgroundPool":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if not isinstance(self._data, DiskStore):
            return BackgroundPool, (self._data, self._extractor, self._origin)
        if self._origin is not None:
            return _restore, (_derived, self._origin)
        built_in = "name" in (self._data.manifest["extractor"] or ())
        own = None if built_in else self._extractor
        return _restore, (_reopen, str(self.path), self.fingerprint, own)


class _Unopened(BackgroundPool):
    """A pool that opens on first use."""

    def __init__(self, *recipe: Any) -> None:
        self._recipe = recipe

    def __getattr__(self, name: str) -> Any:
        if name not in ("_data", "_extractor", "_origin", "_derived"):
            raise AttributeError(name)
        vars(self).update(vars(call(*self._recipe)))
        return vars(self)[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, self._recipe


def _restore(*recipe: Any) -> BackgroundPool:
    """Unpickle a pool on disk.

    Under Dask it opens in the task that uses it: joblib would wait for ever for a task that
    failed to unpickle, and the scheduler has no need of the files.
    """
    callers = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    by_dask = any(name.startswith("distributed.") for name in callers)
    return _Unopened(*recipe) if by_dask else call(*recipe)


def _reopen(path: str, fingerprint: str, own: FrozenExtractor | None) -> BackgroundPool:
    store = open_store(path, fingerprint)
    stored = load_extractor(store.root, store.manifest["extractor"])
    return BackgroundPool(store, own if stored is None else stored)


def _derived(origin: Origin, n_jobs: int | None = None, verbose: bool = False) -> BackgroundPool:
    extractor: FrozenExtractor | None = origin.transformer
    if not origin.of_images:
        steps = [("extractor", origin.source.extractor), ("map", origin.transformer)]
        extractor = None if origin.source.extractor is None else FrozenExtractor(Pipeline(steps))
    store = derive_store(origin.source._store, origin, n_jobs, verbose)
    return BackgroundPool(store, extractor, origin)
