"""A discriminant space learned from the categories of a background pool."""

import os
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._utils import row_blocks, signed_root
from ..descriptors import GISTTransformer, describe
from ..images import are_images, image_array
from ..pairwise import check_features
from ..pool import BackgroundPool
from ..pool._cache import Arrays
from ._base import check_labels, forget_features
from ._described_pool import DescribedPool
from ._held_out import check_numbers
from ._queries import flattened_shape, opened


class PoolProjection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Project onto the directions that tell a pool's categories apart. Compare rows by cosine.

    This is regularised linear discriminant analysis, on square roots if the features are
    histograms. Its statistics are streamed over the pool once and kept in the pool's cache. The
    training data, images or features, only gives the origin and needs no labels.

    Parameters
    ----------
    background : BackgroundPool, path of one, or None, default=None
        The pool. By default the training data is the pool, and ``fit`` needs ``y``.
    n_components : int, default=100
        The most directions to keep. There is at most one fewer than there are categories.
    extractor : transformer or None, default=None
        Describes both the queries and the pool's images. By default it is the pool's own.
    shrinkage : float, default=1.0
        This many times its mean eigenvalue is added to the within-category covariance.
    power : float, default=0.15
        Each direction is scaled by its eigenvalue to this power.
    max_images : int or None, default=None
        Learn from a sample of about this many of the pool's images, in at most 2,000 categories.
        By default, from all.
    exclude_copies : bool, default=True
        Leave the pool's copies of the training images out, so that those are as new to the
        projection as later images are.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show progress while the pool is described.

    Attributes
    ----------
    n_components_ : int
        The number of directions found.
    components_ : ndarray of shape (``n_components_``, n_columns)
        The directions. Of a Fisher vector they cover the columns that a mirror leaves alone.
    strengths_ : ndarray of shape (``n_components_``,)
        Their eigenvalues, relative to the first.
    mean_ : ndarray of shape (``n_components_``,)
        The training data's mean, which ``transform`` subtracts.
    square_root_ : bool
        Whether square roots of the features are projected.
    n_copies_ : int
        The pool rows that were left out.
    pool_ : BackgroundPool
        The pool. ``transform`` does not read it.
    extractor_ : transformer or None
        What describes images.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> pool = BackgroundPool.from_features(X[y < 6], y[y < 6])
    >>> PoolProjection(pool).fit_transform(X[y >= 6]).shape
    (714, 5)
    """

    def __init__(
        self,
        background: BackgroundPool | str | os.PathLike[str] | None = None,
        n_components: int = 100,
        *,
        extractor: Any = None,
        shrinkage: float = 1.0,
        power: float = 0.15,
        max_images: int | None = None,
        exclude_copies: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.background = background
        self.n_components = n_components
        self.extractor = extractor
        self.shrinkage = shrinkage
        self.power = power
        self.max_images = max_images
        self.exclude_copies = exclude_copies
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the directions from the pool, and the origin from ``X``.

        Parameters
        ----------
        X : sequence of images, or array-like of shape (n_images, n_features)
            The training data.
        y : array-like or None, default=None
            Its classes. They are used only if there is no ``background``.

        Returns
        -------
        self : object
            This transformer.
        """
        X = self._validate(X, reset=True)
        self._learn(X, y)
        if not self.n_components_:
            raise ValueError(
                "A projection needs two categories with different features, but the pool has "
                f"{len(self.pool_.classes)} class(es) and no direction separates them."
            )
        self.mean_ = self._projected(X).mean(axis=0, dtype=np.float64).astype(np.float32)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Project images or features.

        Parameters
        ----------
        X : sequence of images, or array-like of shape (n_images, n_features)
            What to project.

        Returns
        -------
        ndarray of float32, of shape (n_images, ``n_components_``)
            The coordinates about the training data's mean.
        """
        check_is_fitted(self, "mean_")
        return self._projected(self._validate(X, reset=False)) - self.mean_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.background is None
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _validate(self, X: Any, *, reset: bool) -> np.ndarray:
        if reset:
            self._image_shape = shape_of_rows(X, self.background, self.extractor)
        if not are_images(X) and self._image_shape is None:
            return validate_data(self, X, reset=reset, dtype=np.float32)
        if reset:
            forget_features(self)
        return image_array(X, self._image_shape)

    def _learn(self, X: np.ndarray, y: Any) -> tuple[DescribedPool, Arrays]:
        """Set the directions, of which there may be none. Gives their source and all it gave."""
        limits = {"n_components": 1, "shrinkage": 0.0, "power": 0.0, "max_images": 4}
        check_numbers(self, ["max_images"], **limits)
        self.pool_ = pool = self._pool(X, y)
        source = DescribedPool(pool, self.extractor, self.max_images, self.n_jobs, self.verbose)
        self.extractor_, self.square_root_ = source.extractor, source.rooted
        if not are_images(X) and self.extractor_ is pool.extractor:
            pool.check_features(X)
        elif self.extractor_ is None:
            self._features(X)  # For its error.
        copies = self._copies(source, X)

        learned = source.learn(self._settings(), without=copies)
        self.components_, self.strengths_ = (
            np.array(learned[k]) for k in ("components", "strengths")
        )
        self.n_components_, self.n_copies_ = len(self.components_), len(copies)
        self._n_columns = len(learned["mean"])
        return source, learned

    def _settings(self) -> tuple[int, float, float]:
        return int(self.n_components), float(self.shrinkage), float(self.power)

    def _pool(self, X: np.ndarray, y: Any) -> BackgroundPool:
        if self.background is not None:
            return opened(self.background)
        if y is None:
            raise ValueError(
                "With no background, PoolProjection requires y to be passed, but the target y is "
                "None. Give a pool, or the class of each image."
            )
        if not are_images(X):
            return BackgroundPool.from_features(X, check_labels(X, y))
        extractor = GISTTransformer() if self.extractor is None else self.extractor
        return BackgroundPool.build(X, check_labels(X, y), extractor=extractor, n_jobs=self.n_jobs)

    def _copies(self, source: DescribedPool, X: np.ndarray) -> np.ndarray:
        if self.background is None or not self.exclude_copies:
            return np.empty(0, np.intp)
        copies = source.copies(X)
        left = source.pool.codes[np.setdiff1d(source.rows, copies, assume_unique=True)]
        if len(np.unique(left)) < min(2, len(source.categories)):
            warnings.warn(
                "The pool holds little but copies of the training images, so the projection learns "
                "from those, and they will look better separated than new images. Use a pool of "
                "other images, or set exclude_copies=False if this is meant.",
                stacklevel=4,
            )
            return copies[:0]
        return copies

    def _features(self, X: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """The rows that ``components_`` apply to."""
        if are_images(X):
            if self.extractor_ is None:
                raise ValueError(
                    "X holds images, but this pool has no extractor to describe them with. Pass "
                    "features like the pool's, or make the pool with BackgroundPool.build."
                )
            X = np.asarray(describe(self.extractor_, X, n_jobs=n_jobs), np.float32)
        elif X.shape[1] != self._n_columns:
            raise ValueError(
                f"X has {X.shape[1]} features, but the projection was learned from "
                f"{self._n_columns}. Describe the images with its extractor_."
            )
        elif self.square_root_:
            check_features(X, "chi2")
        return signed_root(X) if self.square_root_ else X

    def _project(self, features: np.ndarray) -> np.ndarray:
        return features[:, : self.components_.shape[1]] @ self.components_.T

    def _projected(self, X: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(X), 16 * self._n_columns, max_rows=1024)
        return np.vstack([self._project(self._features(X[block], self.n_jobs)) for block in blocks])


def shape_of_rows(X: Any, background: Any, extractor: Any) -> Any:
    """The ``image_shape`` of ``extractor``, or else of the pool's, if ``X`` holds such images."""
    pool = None if background is None else opened(background)
    shape = flattened_shape(X, pool, extractor)
    return flattened_shape(X, pool) if shape is None else shape
