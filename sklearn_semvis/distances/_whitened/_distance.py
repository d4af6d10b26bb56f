"""Within-class whitening of any feature rows, and then the cosine."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.metrics import roc_auc_score

from ..._utils import MemoryCache, check_number, one_blas_thread, row_blocks, unit_rows
from ...model_selection import Fold, Labels
from .._base import BaseDistance
from .._calibration import LabelledPairs, Measure, class_folds, held_out_pairs
from .._leaks import training_sample, without_copies_or_outliers
from .._plain import Step
from ._space import Space, split
from ._weights import fitted_weights, trusted_weights

_ROWS_PER_CLUSTER = 8
_PRIOR_CLASSES = 4  # Beside weights that are fitted to real classes, the prior is worth so many.
_SHRINKAGES = 1.0, 0.1, 0.01
_CLEAR_GAIN = 0.85  # A lower shrinkage must cut the held-out error to this share, or it is chance.

# Measures the pairs of held-out classes. That takes most of a fit's time, and a fold omits it.
HeldOut = Callable[[], LabelledPairs | None]


class BaseWhitenedDistance(ClassNamePrefixFeaturesOutMixin, BaseDistance):
    """What the two whitened distances share. Each field of `Space` is a fitted attribute."""

    _takes_pairs = _open_set = True

    @abstractmethod
    def _fit_space(self, X: Any, y: Any) -> HeldOut:
        """Call `_learn` on the features of validated ``X``."""

    def _fit(self, X: Any, y: Any) -> LabelledPairs | None:
        held_out = self._fit_space(X, y)
        with one_blas_thread():
            return held_out()

    def _fit_fold(self, X: Any, y: Any) -> Self:
        X = self._validate(X, reset=True)
        self._fit_space(X, self._check_target(y, len(X)))
        return self

    @one_blas_thread()  # These matrices are small, and on a busy machine threads stall each other.
    def _learn(
        self,
        X: np.ndarray,
        labels: Labels | None,
        block_sizes: list[int],
        prior: list[float],
        *,
        shrinkage: float | str = 1.0,
        max_columns: int | None = None,
    ) -> HeldOut:
        """Fit to rows of these blocks."""
        if labels is not None and not labels.counts()[0]:
            labels = None  # Classes of one image show nothing of how a class varies.
        if labels is not None:
            X, labels = without_copies_or_outliers(X, labels, self.n_jobs)
        sizes, everything = np.array(block_sizes), np.arange(len(X))
        weights = trusted_weights(split(X, sizes), np.array(prior))
        codes = _clusters(split(X, sizes), weights) if labels is None else labels.codes
        rounds = [] if labels is None else class_folds(labels)
        spaces = MemoryCache()  # The first round of folds serves more than once.

        def whitened(rows: np.ndarray, shrinkage: float) -> Space:
            dense = np.unique(codes[rows], return_inverse=True)[1]
            return spaces.get(
                (rows.tobytes(), shrinkage),
                lambda: Space.fit(X[rows], dense, sizes, shrinkage, real=labels is not None),
            )

        def held_out(folds: list[Fold], shrinkage: float) -> LabelledPairs:
            def refit(train: np.ndarray) -> Measure:
                space = whitened(train, shrinkage).completed(X[train], weights, max_columns)
                return lambda rows, pairs: self._listed(space(X[rows]), pairs.left, pairs.right)

            assert labels is not None
            return held_out_pairs(labels, folds, refit)

        self.metric_ = "cosine"
        if isinstance(shrinkage, str):
            tried = [held_out(rounds[0], value) for value in _SHRINKAGES] if rounds else []
            errors = np.array([roc_auc_score(p.same, p.distances) for p in tried] or [0])
            shrinkage = _SHRINKAGES[np.argmin(errors / _CLEAR_GAIN ** np.arange(len(errors)))]
        if rounds and len(sizes) > 1:
            folds = ((whitened(a, shrinkage).each(X[b]), codes[b]) for a, b in rounds[0])
            shares = _PRIOR_CLASSES, int(np.sum(np.bincount(codes) > 1))
            weights = np.average([weights, fitted_weights(folds, weights)], axis=0, weights=shares)

        self.shrinkage_ = shrinkage
        space = whitened(everything, shrinkage).completed(X, weights, max_columns)
        for name, array in space._asdict().items():
            setattr(self, f"{name}_", array)
        every_fold, chosen = [fold for folds in rounds for fold in folds], shrinkage
        return lambda: held_out(every_fold, chosen) if rounds else None

    def _plain_steps(self) -> list[Step]:
        return self._space.plain_steps()

    @property
    def _space(self) -> Space:
        return Space(*(getattr(self, f"{name}_") for name in Space._fields))

    @property
    def _n_features_out(self) -> int:
        return int(self._space.n_components.sum()) + 1


def _clusters(blocks: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Small clusters by Ward's method, to stand in for classes."""
    n_rows = len(blocks[0])
    if n_rows < 2 * _ROWS_PER_CLUSTER:
        return np.arange(n_rows)
    centred = (unit_rows(block - block.mean(axis=0)) for block in blocks)
    cosines = sum(weight * rows @ rows.T for rows, weight in zip(centred, weights, strict=True))
    distances = np.sqrt(np.maximum(1 - squareform(cosines, checks=False), 0))
    return fcluster(linkage(distances, "ward"), n_rows // _ROWS_PER_CLUSTER, "maxclust") - 1


class WhitenedDistance(BaseWhitenedDistance):
    """The cosine between feature rows, after whitening them within classes.

    Directions in which one class varies count for less, and those in which classes differ count
    for more. Without ``y``, small clusters stand in for the classes. It learns from at most 1,500
    rows, of any width.

    Parameters
    ----------
    shrinkage : float or "auto", default="auto"
        Scales the ridge that is added to the within-class covariance. More of it whitens less.
        ``"auto"`` is 1, unless 0.1 or 0.01 is clearly better on held-out classes.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    n_jobs : int or None, default=None
        Number of threads.

    Attributes
    ----------
    shrinkage_ : float
        The shrinkage in use.
    threshold_ : float
        The largest distance that is called the same category.

    Examples
    --------
    The first feature varies widely within each class, so it is all but ignored.

    >>> import numpy as np
    >>> from sklearn_semvis import DirectDistance, WhitenedDistance
    >>> rng, y = np.random.default_rng(0), np.arange(400) // 10
    >>> X = rng.normal(size=(40, 8))[y] + rng.normal(size=(400, 8)) * ([5] + [0.3] * 7)
    >>> for model in DirectDistance(), WhitenedDistance():
    ...     print(round(model.fit(X[:200], y[:200]).score(X[200:], y[200:]), 2))
    0.72
    0.99
    """

    def __init__(
        self,
        shrinkage: float | str = "auto",
        *,
        false_positive_rate: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.shrinkage = shrinkage
        self.false_positive_rate = false_positive_rate
        self.n_jobs = n_jobs

    def _fit_space(self, X: np.ndarray, y: Any) -> HeldOut:
        check_number(self.shrinkage, "shrinkage", 1e-6, also=["auto"])
        return self._learn(*training_sample(X, y), [X.shape[1]], [1], shrinkage=self.shrinkage)

    def _embed(self, X: np.ndarray) -> np.ndarray:
        rows, space = np.empty((len(X), self._n_features_out), X.dtype), self._space
        for block in row_blocks(len(X), 32 * X.shape[1], max_rows=1024):
            rows[block] = space(X[block])
        return rows
