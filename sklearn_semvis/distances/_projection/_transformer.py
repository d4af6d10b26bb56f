"""The transformer onto the directions that separate a pool's categories."""

import warnings
from contextlib import nullcontext
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin

from ..._utils import check_number
from ...images import ImageArray, Samples
from ...pairwise import check_features
from ...pool import PoolReader
from .._background import Background, BackgroundMixin, describe_queries
from .._base import StepTransformer
from .._plain import Matrix, Step, dense, run, step
from ._statistics import PoolStatistics


class PoolProjection(BackgroundMixin, ClassNamePrefixFeaturesOutMixin, StepTransformer):
    """Project onto the directions that tell a pool's categories apart. Compare rows by cosine.

    This is regularised linear discriminant analysis, on square roots if the features are
    histograms. Its statistics are streamed over the pool once and kept in the pool's cache. The
    training data, images or features, only gives the origin and needs no labels. ``transform``
    gives the coordinates about that origin, in float32.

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
        projection as later images are. ``transform`` refuses images that it has learned from,
        which would leak into a score. With False it learns from all, and takes any.
    held_out : images, features or None, default=None
        Leave the pool's copies of these out too. Give the images that a model will be scored on.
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
    pool_mean_ : ndarray of shape (n_features,)
        The mean of the pool's :meth:`features`.
    within_factors_ : list of ndarray
        For each block of those features, the ``D`` for which ``I - DᵀD`` whitens it within the
        pool's categories.
    square_root_ : bool
        Whether square roots of the features are projected.
    n_copies_ : int
        The pool rows that were left out.
    pool_ : BackgroundPool
        The pool. A saved projection works where it is absent.
    extractor_ : transformer or None
        What describes images.

    Notes
    -----
    With ``extractor``, the pool's images are described batch by batch, and their rows are not
    stored. Features of more than 5,000 columns are split into blocks, and correlations between
    blocks are ignored. That bounds memory at 100 MB a block.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_semvis import BackgroundPool
    >>> X, y = load_digits(return_X_y=True)
    >>> pool = BackgroundPool.from_features(X[y < 6], y[y < 6])
    >>> PoolProjection(pool).fit_transform(X[y >= 6]).shape
    (714, 5)
    """

    def __init__(
        self,
        background: Background | None = None,
        n_components: int = 100,
        *,
        extractor: BaseEstimator | None = None,
        shrinkage: float = 1.0,
        power: float = 0.15,
        max_images: int | None = None,
        exclude_copies: bool = True,
        held_out: Samples | None = None,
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
        self.held_out = held_out
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Samples, y: ArrayLike | None = None) -> Self:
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
        self.learn(X, y)
        if not self.n_components_:
            raise ValueError(
                "A projection needs two categories with different features, but the pool has "
                f"{len(self.pool_.classes)} class(es) and no direction separates them."
            )
        return self

    def learn(self, X: Samples, y: ArrayLike | None = None) -> PoolStatistics:
        """Fit even if no direction separates the categories, and give the pool's statistics."""
        check_number(self.n_components, "n_components", 1)
        check_number(self.shrinkage, "shrinkage", 0.0)
        check_number(self.power, "power", 0.0)
        check_number(self.max_images, "max_images", 4, also=[None])
        X = self._validate(X, reset=True)
        self.pool_ = self._pool(X, y)
        reader = PoolReader(self.pool_, self.extractor, self.n_jobs, self.verbose)
        settings = int(self.n_components), float(self.shrinkage), float(self.power)
        statistics = PoolStatistics(reader, self.max_images, settings)
        self.extractor_, self.square_root_ = reader.extractor, statistics.square_root
        if not isinstance(X, ImageArray) and reader.is_stored:
            self.pool_.check_features(X)

        copies = self._copies(statistics, X)
        self._discriminant = found = statistics.discriminant(without=copies)
        self.pool_mean_, self.components_, self.strengths_, self.within_factors_ = found
        self.n_components_ = self._n_features_out = len(self.components_)
        self.n_copies_ = len(copies)
        self._learned_from = np.zeros(len(self.pool_), bool)
        self._learned_from[statistics.rows], self._learned_from[copies] = True, False
        self._rooting = [step("root")] if self.square_root_ else []
        steps = self._rooting + found.projecting()
        self.mean_ = dense(self._run(steps, X)).mean(axis=0, dtype=np.float64).astype(np.float32)
        self._steps = [*steps, step("add", values=-self.mean_)]
        return statistics

    def features(self, X: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """Validated input as the rows that ``components_`` apply to."""
        return run(self._rooting, self._features(X, n_jobs))

    def project(self, features: np.ndarray) -> np.ndarray:
        """The coordinates of :meth:`features` along ``components_``, not centred."""
        return run(self._discriminant.projecting(), features)

    def copies_in_pool(self, X: np.ndarray) -> np.ndarray:
        """Which of the validated images have a copy among the rows that were learned from."""
        return self._copies_learned_from(X)

    def _extractor(self) -> BaseEstimator | None:
        return self.extractor_

    def _features(self, X: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        if isinstance(X, ImageArray):
            return describe_queries(self.extractor_, X, n_jobs or self.n_jobs)
        if X.shape[1] != len(self.pool_mean_):
            raise ValueError(
                f"X has {X.shape[1]} features, but the projection was learned from "
                f"{len(self.pool_mean_)}. Describe the images with its extractor_."
            )
        return check_features(X, "chi2") if self.square_root_ else X

    def _run_block(self, steps: list[Step], features: np.ndarray) -> Matrix:
        # In float32, BLAS would round a row differently at another place in its batch.
        return run(steps, features.astype(np.float64))

    def _leaked(self, X: np.ndarray) -> np.ndarray:
        is_checked = self.background is not None and self.exclude_copies
        return self.copies_in_pool(X) if is_checked else np.zeros(len(X), bool)

    def _hold_out(self, X: Samples) -> None:
        self.held_out = X

    def _copies(self, statistics: PoolStatistics, X: np.ndarray) -> np.ndarray:
        """The rows to leave out: the copies of ``X`` and of ``held_out``."""
        pool, copies = self.pool_, np.empty(0, np.intp)
        if self.background is None or not self.exclude_copies:
            return copies
        if not isinstance(X, ImageArray) and not statistics.reader.is_stored:
            raise ValueError(
                "Copies are found by the pool's own features, which cannot be had from those of "
                "another extractor. Fit on images, or set exclude_copies=False."
            )
        must_describe = isinstance(X, ImageArray) and pool.extractor is None and pool.images
        with statistics.reader.needing_images() if must_describe else nullcontext():
            copies = np.intersect1d(self._copies_to_leave_out(X, clear_only=False), statistics.rows)
        left = pool.codes[np.setdiff1d(statistics.rows, copies, assume_unique=True)]
        if len(np.unique(left)) < min(2, len(statistics.categories)):
            warnings.warn(
                "The pool holds little but copies of the training images, so the projection learns "
                "from those, and they will look better separated than new images. Use a pool of "
                "other images, or set exclude_copies=False if this is meant.",
                stacklevel=4,
            )
            return copies[:0]
        return copies
