"""What the estimators that use a background pool share: its parameters, and their input."""

import os
from collections.abc import Sequence
from math import prod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from .._utils import check_labels, sample_rows, unfreeze
from ..descriptors import GISTTransformer, describe
from ..images import ImageArray, Samples, UnreadableImageError, validate_input
from ..pool import BackgroundPool, cached_neighbors, count_copies, find_copies, open_pool

Background = BackgroundPool | str | os.PathLike[str]

_N_NEIGHBORS, _N_SAMPLED = 10, 300
# The share of a pool image's neighbours that must agree for its category to count as recognisable.
# Images of the pool's categories come at least this far from the agreement of others to that.
_RECOGNISABLE, _FAMILIAR = 0.45, 0.7


class BackgroundMixin:
    """For an estimator that takes images, flattened images or the features of its pool."""

    background: Background | None
    extractor: BaseEstimator | None
    n_jobs: int | None
    verbose: bool
    held_out: Samples | None
    pool_: BackgroundPool
    _learned_from: np.ndarray  # A mask of the pool's rows.

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of a default or frozen part are set on an unfitted copy of it."""
        for part in {name.partition("__")[0] for name in params if "__" in name}:
            value = params.get(part, getattr(self, part, False))
            if value is None:
                value = self._default_part(part, params.get("background", self.background))
                params[part] = value
            if isinstance(value, FrozenEstimator):
                params[part] = clone(unfreeze(value))
        return super().set_params(**params)  # type: ignore[misc]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        tags.target_tags.required = self.background is None
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _default_part(self, name: str, background: Background | None) -> BaseEstimator:
        """The estimator that None stands for in the parameter ``name``."""
        default = None
        if name == "extractor":
            default = GISTTransformer() if background is None else open_pool(background).extractor
        if default is None:
            raise ValueError(f"There is no {name} to vary. Set {name} before its parameters.")
        return default

    def _validate(self, X: Samples, *, reset: bool) -> np.ndarray:
        if reset:
            pool = None if self.background is None else open_pool(self.background)
            self._image_shape = flattened_shape(pool, self.extractor)
        shape = self._image_shape
        if self.background is not None and not is_flattened(X, shape):
            shape = None
        return validate_input(self, X, reset=reset, image_shape=shape, dtype=np.float32, order="C")

    def _pool(self, X: np.ndarray, y: Any) -> BackgroundPool:
        """The background, or else a pool of the training data."""
        if self.background is not None:
            return open_pool(self.background)
        if not isinstance(X, ImageArray):
            return BackgroundPool.from_features(X, check_labels(y, len(X)))
        extractor = GISTTransformer() if self.extractor is None else self.extractor
        pool = BackgroundPool.build(
            X, y, extractor=extractor, n_jobs=self.n_jobs, verbose=self.verbose
        )
        if pool.skipped:  # A build goes on without an unreadable image, but a fit must not.
            raise UnreadableImageError(pool.skipped[0].reason)
        return pool

    def _copies_to_leave_out(self, X: np.ndarray, clear_only: bool) -> np.ndarray:
        """The pool's copies of the training images and of ``held_out``."""
        held = [] if self.held_out is None else [clone(self)._validate(self.held_out, reset=True)]
        return np.concatenate([self._find_copies(images, clear_only)[1] for images in [X, *held]])

    def _copies_learned_from(self, X: np.ndarray) -> np.ndarray:
        """Which of the validated images have a copy among the rows that were learned from."""
        queries, rows = self._find_copies(X, clear_only=True)
        return np.isin(np.arange(len(X)), queries[self._learned_from[rows]])

    def _find_copies(self, X: np.ndarray, clear_only: bool) -> tuple[np.ndarray, np.ndarray]:
        """Rows of ``X`` and their copies in the pool, found by the features that it stores."""
        pool = self.pool_
        if isinstance(X, ImageArray):
            if pool.extractor is None and pool.images is not None:  # A user's own is not stored.
                pool = pool.with_extractor(GISTTransformer(), n_jobs=self.n_jobs)
            X = describe_queries(pool.extractor, X, self.n_jobs)
        return find_copies(pool, X, clear_only=clear_only, n_jobs=self.n_jobs)


def flattened_shape(
    pool: BackgroundPool | None, extractor: BaseEstimator | None = None
) -> Sequence[int] | None:
    """The ``image_shape`` of flattened images, if the extractor or else the pool's has one.

    Rows as wide as the pool's are its features, unless an ``extractor`` given here says otherwise.
    """
    shape = getattr(extractor, "image_shape", None)
    if shape is not None or pool is None:
        return shape
    shape = getattr(pool.extractor, "image_shape", None)
    return None if shape is None or prod(shape) == pool.n_features else shape


def is_flattened(X: Any, image_shape: Sequence[int] | None) -> bool:
    """Whether the rows of ``X`` have the length of such an image."""
    if image_shape is None or not hasattr(X, "__len__") or not len(X):
        return False
    return np.shape(getattr(X, "iloc", X)[0]) == (prod(image_shape),)


def describe_queries(
    extractor: BaseEstimator | None, images: ImageArray, n_jobs: int | None, verbose: bool = False
) -> np.ndarray:
    if extractor is None:
        raise ValueError(
            "X holds images, but this pool has no extractor to describe them with. Pass features "
            "like the pool's, or make the pool with BackgroundPool.build."
        )
    return describe(extractor, images, n_jobs=n_jobs, verbose=verbose)


def are_of_pool_categories(pool: BackgroundPool, features: np.ndarray, n_jobs: int | None) -> bool:
    """Whether the images' neighbours agree on a category as those of the pool's own images do."""
    k = int(np.clip(np.median(pool.class_counts) - 1, 1, _N_NEIGHBORS))

    def agreement(rows: np.ndarray, own: np.ndarray | None = None) -> float:
        distances, indices = cached_neighbors(pool, rows, k, n_jobs=n_jobs)
        counted = np.arange(indices.shape[1]) >= count_copies(pool, distances, indices)[:, None]
        if own is not None:  # As for an image whose category the pool lacks.
            counted &= pool.codes[indices] != own[:, None]
        nearest = (pool.codes[row[kept][:k]] for row, kept in zip(indices, counted, strict=True))
        return float(np.mean([np.bincount(codes, minlength=1).max() / k for codes in nearest]))

    sample = sample_rows(len(pool), _N_SAMPLED)
    rows = pool.take(sample)
    if (familiar := agreement(rows)) < _RECOGNISABLE:
        return False
    foreign = min(agreement(rows, pool.codes[sample]), familiar - 0.25)
    found = agreement(features[sample_rows(len(features), _N_SAMPLED)])
    return found >= foreign + _FAMILIAR * (familiar - foreign)
