"""Reading a pool's rows under any descriptor, in batches and without storing them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._utils import Arrays, Key, content_key, row_blocks, unfreeze
from ..descriptors import is_same_extractor
from ..images import UnreadableImageError, image_key
from ._build import PoolJob
from ._derive import describe_again, fit_to_store
from ._handle import BackgroundPool, require_images

_BATCH_ROWS = 1024


class PoolReader:
    """A pool as ``extractor`` describes it, or by default as it is stored.

    Attributes
    ----------
    extractor : transformer or None
        What describes images like the rows that ``read`` gives, fitted and frozen.
    is_stored : bool
        Whether those rows are the pool's own.
    """

    def __init__(
        self, pool: BackgroundPool, extractor: BaseEstimator, n_jobs: int | None, verbose: bool
    ) -> None:
        self.pool, self.n_jobs, self._verbose = pool, n_jobs, verbose
        self.is_stored = extractor is None or is_same_extractor(pool.extractor, extractor)
        self.extractor: Any = pool.extractor
        self._key: str | None = "stored"
        if not self.is_stored:
            require_images(pool)
            with self.needing_images():
                self.extractor = fit_to_store(pool._image_store(), extractor, n_jobs)
            self._key = content_key(unfreeze(self.extractor))

    def read(self, rows: np.ndarray, consume: Callable[[np.ndarray, np.ndarray], object]) -> None:
        """Call ``consume(features, row numbers)`` on batches of these rows, in order."""
        if self.is_stored:
            for block in row_blocks(len(rows), 16 * self.pool.n_features, max_rows=4 * _BATCH_ROWS):
                consume(self.pool.take(rows[block]), rows[block])
            return
        images: Any = self.pool.images
        verbose = self._verbose and len(rows) > _BATCH_ROWS
        job = PoolJob(images[rows], rows, _BATCH_ROWS, self.n_jobs, verbose, images.checksums[rows])
        with self.needing_images():
            describe_again(job, self.extractor, consume, 0)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The features of a few rows."""
        batches: list[np.ndarray] = []
        self.read(rows, lambda features, _: batches.append(features))
        return np.vstack(batches)

    def cached(self, key: Key, compute: Callable[[], Arrays]) -> Arrays:
        """A result that follows from these rows, kept in the pool's cache."""
        return self.pool._store().cache.arrays((*key, self._key), compute)

    @contextmanager
    def needing_images(self) -> Iterator[None]:
        """Explain a failure if the images are gone. Until then, the cache may make up for them."""
        try:
            yield
        except ValueError as error:
            if has_images(self.pool):
                raise
            raise UnreadableImageError(
                f"The pool's images must be described, but they are not there. {error}\nPut them "
                "back, or set extractor=None to use the features that the pool stores."
            ) from error


def has_images(pool: BackgroundPool) -> bool:
    """Whether a pool's images can be described anew. A pool often travels without them."""
    try:
        return pool.images is not None and bool(image_key(pool.images[0]))
    except UnreadableImageError:
        return False
