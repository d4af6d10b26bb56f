"""The estimator: a weight for each feature, and the metric that those weights give."""

import warnings
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from ..._utils import Seed, as_generator, check_choice, check_number
from ...model_selection import Labels, Target
from ...pairwise import check_features, resolve_metric
from .._calibration import LabelledPairs
from .._learned import LearnedDistance, OptionalTransformMixin
from .._plain import Comparison, step, weighted_sum
from ._solver import METRICS, solve_pair_svm


class MaxMarginDistance(OptionalTransformMixin, OneToOneFeatureMixin, LearnedDistance):
    """A metric with one weight per feature, learned by a linear SVM on pairs (eq. 7-10).

    ``transform`` rescales the features, so that the plain metric is the learned one.

    Parameters
    ----------
    metric : {"auto", "chi2", "l1", "l2"}, default="auto"
        ``"auto"`` is χ² if the training features are non-negative, and L2 if not. The L2 distance
        is the square root of eq. 7's sum, with that sum's sign.
    C : float, default=3.0
        The weight of the mean hinge loss. It depends neither on the number of pairs nor on the
        features' units: see Notes.
    positive : bool, default=True
        Keep the weights non-negative. ``False`` is the paper's: distances can then be negative,
        and there is no ``transform``.
    max_pairs : int, default=200_000
        Past this many pairs, a random sample is used. Positive pairs are all kept, up to half.
    tol : float, default=1e-4
        The duality gap at which to stop, as a share of the objective.
    max_iter : int, default=200
        The most passes over all pairs.
    cv : int or None, default=2
        The number of class-disjoint folds that are fitted to place the threshold. ``None`` spares
        those fits and uses the training pairs, which gives an optimistic threshold.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    random_state : int, RandomState or None, default=0
        Seeds the sample of pairs and the folds.
    n_jobs : int or None, default=None
        Number of threads for computing distances.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        The ``w`` of eq. 7.
    bias_ : float
        The ``b`` of eq. 9.
    scale_ : ndarray of shape (n_features,)
        The typical size of each feature's difference Δ: ``mean(Δ²) / mean(Δ)``.
    objective_ : float
        The objective's value at the solution.
    n_iter_ : int
        Passes over all pairs.
    metric_ : str
        The metric in use.
    threshold_ : float
        The largest distance that is called the same category.

    Notes
    -----
    The objective is ``|scale_ * w|² / 2 + C * mean(max(0, 1 - y (w @ Δ - b)))``, where ``y`` is 1
    for different classes and -1 for the same. Every mean gives half of its weight to each kind of
    pair. This is eq. 10 on the differences ``Δ / scale_``, with class weights.

    Examples
    --------
    >>> from sklearn_semvis import MaxMarginDistance
    >>> X = [[1, 9], [2, 1], [8, 9], [9, 1]]
    >>> model = MaxMarginDistance("l1").fit(X, ["sea", "sea", "sky", "sky"])
    >>> model.weights_ > 0
    array([ True, False])
    """

    _takes_pairs = True

    def __init__(
        self,
        metric: str = "auto",
        C: float = 3.0,
        positive: bool = True,
        *,
        max_pairs: int = 200_000,
        tol: float = 1e-4,
        max_iter: int = 200,
        cv: int | None = 2,
        false_positive_rate: float | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.C = C
        self.positive = positive
        self.max_pairs = max_pairs
        self.tol = tol
        self.max_iter = max_iter
        self.cv = cv
        self.false_positive_rate = false_positive_rate
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _has_transform(self) -> bool:
        return bool(self.positive)

    def _fit(self, X: np.ndarray, y: Target) -> LabelledPairs:  # type: ignore[override]
        check_number(self.C, "C", 1e-12)
        check_number(self.tol, "tol", 0.0)
        check_number(self.max_iter, "max_iter", 1)
        check_number(self.max_pairs, "max_pairs", 2)
        check_choice(self.positive, "positive", (True, False))
        if self.metric not in ("auto", *METRICS):
            raise ValueError(
                f"metric must be 'auto' or one of {METRICS}, not {self.metric!r}. For cosine, put "
                "sklearn.preprocessing.Normalizer before metric='l2'."
            )
        check_features(X, resolve_metric(self.metric, X, signed="l2"))
        pairs = super()._fit(X, y)
        if not self.weights_.any():
            warnings.warn(
                "Every learned weight is zero, and so is every distance: the features are "
                "constant, or none differs more between classes than within them. Check X and y.",
                stacklevel=3,
            )
        return pairs

    def _learn(self, X: np.ndarray, labels: Labels) -> Self:
        self.metric_ = resolve_metric(self.metric, X, signed="l2")
        pairs = labels.pairs(self.max_pairs, as_generator(self.random_state))
        self.weights_, self.bias_, self.scale_, self.objective_, self.n_iter_ = solve_pair_svm(
            X,
            pairs.left,
            pairs.right,
            pairs.same,
            metric=self.metric_,
            C=float(self.C),
            positive=self.positive,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        factors = np.abs(self.weights_) ** (0.5 if self.metric_ == "l2" else 1)
        self._steps = [step("multiply", values=factors.astype(X.dtype))]
        if (negative := self.weights_ < 0).any():
            self._steps.append(step("gather", columns=np.argsort(negative, kind="stable")))
        return self

    def _features(self, X: np.ndarray) -> np.ndarray:
        return check_features(X, self.metric_)

    def _comparison(self) -> Comparison:
        """The distance over the features of positive weight, less that over those gathered last."""
        if not (n_negative := int(np.sum(self.weights_ < 0))):
            return super()._comparison()
        is_l2, n_positive = self.metric_ == "l2", len(self.weights_) - n_negative
        sizes, signs = ([n_positive, n_negative], [1, -1]) if n_positive else ([n_negative], [-1])
        metric = {"metric": "squared l2" if is_l2 else self.metric_}
        return weighted_sum(sizes, [metric] * len(sizes), signs, root=is_l2)
