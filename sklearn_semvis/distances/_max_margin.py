"""Max-margin distance learning (Deselaers and Ferrari, section 5.2).

A linear SVM is fitted on pairs of rows, whose difference vectors are computed as they are needed.
This is dual coordinate descent (Hsieh et al., ICML 2008), the method of liblinear, with two
changes. Non-negative weights are the positive part of the unconstrained dual sum. The bias carries
no penalty, as in Deselaers and Ferrari's eq. 10: it is the multiplier of an augmented Lagrangian.
"""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.exceptions import ConvergenceWarning

from .._utils import Seed, as_generator, check_choice, check_number, kernel
from ..model_selection import Labels, Target
from ..pairwise import check_features, resolve_metric
from ._calibration import LabelledPairs
from ._learned import LearnedDistance, OptionalTransformMixin
from ._plain import Comparison, step, weighted_sum

METRICS = ("chi2", "l1", "l2")
_CHI2, _L1 = METRICS.index("chi2"), METRICS.index("l1")
_TINY = np.float32(1e-30)
_MAX_INNER_PASSES = 200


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

    def _check_parameters(self, X: np.ndarray) -> None:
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

    def _fit(self, X: np.ndarray, y: Target) -> LabelledPairs:  # type: ignore[override]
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


class PairSVM(NamedTuple):
    """The solution. A pair is predicted to be of one class if ``weights @ Δ < bias``."""

    weights: NDArray[np.float64]
    bias: float
    scale: NDArray[np.float64]
    objective: float
    n_iter: int


def solve_pair_svm(
    X: NDArray[Any],
    left: NDArray[Any],
    right: NDArray[Any],
    same: NDArray[np.bool_],
    *,
    metric: str,
    C: float,
    positive: bool,
    tol: float,
    max_iter: int,
    by_spread: bool = False,
) -> PairSVM:
    """Minimise ``|scale * w|² / 2 + C * hinge`` over the pairs ``(X[left], X[right])``.

    Δ is a pair's vector of differences, and ``hinge`` is the mean hinge loss, in which the positive
    and the negative pairs have equal total weight. ``scale`` is ``mean(Δ²) / mean(Δ)`` for each
    feature, so ``C`` depends neither on the number of pairs nor on any feature's unit.

    With ``by_spread``, ``scale`` is the standard deviation of Δ. That suits features that are
    themselves distances, whose mean is uninformative. It does not suit histograms, because the
    weights of rare bins would hardly be penalised.
    """
    # Scaling a feature only scales its Δ, so features are brought to [0, 1] for float32.
    if metric != "chi2":
        X = X - X.min(axis=0)
    unit = X.max(axis=0).astype(np.float64)
    unit[unit == 0] = 1
    pairs = (
        np.ascontiguousarray(X / unit, dtype=np.float32),
        np.ascontiguousarray(left, dtype=np.int64),
        np.ascontiguousarray(right, dtype=np.int64),
        METRICS.index(metric),
    )
    pair_weights = np.where(same, 0.5 / np.sum(same), 0.5 / np.sum(~same))
    mean, mean_square = _moments(*pairs, pair_weights)
    if by_spread:
        scale = np.sqrt(np.where(mean_square > mean**2, mean_square - mean**2, 1))
    else:
        scale = np.divide(mean_square, mean, out=np.ones_like(mean), where=mean > 0)

    weights, bias, objective, n_iter = _descend(
        pairs,
        (mean.astype(np.float32), (1 / scale).astype(np.float32)),
        np.where(same, -1.0, 1.0),
        C * pair_weights,
        0.0 if positive else -np.inf,
        tol,
        max_iter,
    )
    bias += weights @ (mean / scale)
    scale *= unit**2 if metric == "l2" else unit
    return PairSVM(weights / scale, float(bias), scale, objective, n_iter)


def _descend(
    pairs: tuple[Any, ...],
    standardise: tuple[NDArray[np.float32], NDArray[np.float32]],
    sign: NDArray[np.float64],
    cost: NDArray[np.float64],
    floor: float,
    tol: float,
    max_iter: int,
) -> tuple[NDArray[np.float64], float, float, int]:
    """Alternate a pass over all pairs with many over those near the margin."""
    n_pairs, n_features = len(sign), pairs[0].shape[1]
    alpha, slack, dual_sum = np.zeros(n_pairs), np.zeros(n_pairs), np.zeros(n_features)
    bias = np.zeros(1)
    # The augmented Lagrangian's penalty is about a centred |Δ|². A larger one would slow the steps.
    penalty = max(1.0, n_features / 16)
    # The order changes the path and not the optimum, so it needs no random_state.
    rng = np.random.default_rng(0)

    def sweep(order: NDArray[Any], update: bool = True) -> tuple[float, float]:
        """Return these pairs' part of the duality gap, and the violation of Σ sign * alpha = 0."""
        _sweep(
            *pairs, *standardise, order, sign, cost, floor, penalty, update,
            alpha, slack, dual_sum, bias,
        )  # fmt: skip
        residual = sign @ alpha
        if update:
            bias[0] -= penalty * residual
        violation = cost[order] * np.maximum(slack[order], 0) - alpha[order] * slack[order]
        return float(violation.sum()), float(abs(residual))

    for n_iter in range(1, max_iter + 1):  # noqa: B007
        previous = slack.copy()
        sweep(rng.permutation(n_pairs))
        gap = sum(sweep(np.arange(n_pairs), update=False))
        weights = np.maximum(dual_sum, floor)
        objective = float(weights @ weights / 2 + cost @ np.maximum(slack, 0))
        if gap <= tol * objective:
            break
        # Shrinking skips a pair whose multiplier is at a bound, if its slack is on that bound's
        # side of the margin by more than the slacks changed in the last pass.
        drift = np.std(slack - previous)
        active = np.flatnonzero(
            ((alpha > 0) | (slack > -drift)) & ((alpha < cost) | (slack < drift))
        )
        for _ in range(min(_MAX_INNER_PASSES, 2 * n_pairs // max(1, len(active)))):
            if sum(sweep(rng.permutation(active))) <= 0.01 * gap:
                break
    else:
        warnings.warn(
            f"The max-margin solver stopped after max_iter={max_iter} passes, with a duality gap "
            f"of {gap / objective:.1e} of the objective (tol={tol}). Raise max_iter, or lower C.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return weights, float(bias[0]), objective, n_iter


@kernel(fastmath=True)
def _difference(x: Any, y: Any, metric: int, out: Any) -> None:
    """The difference vector Δ of Deselaers and Ferrari's eq. 7."""
    if metric == _CHI2:
        for d in range(len(out)):
            out[d] = (x[d] - y[d]) * (x[d] - y[d]) / max(x[d] + y[d], _TINY)
    elif metric == _L1:
        for d in range(len(out)):
            out[d] = abs(x[d] - y[d])
    else:
        for d in range(len(out)):
            out[d] = (x[d] - y[d]) * (x[d] - y[d])


@kernel(fastmath=True)
def _moments(X: Any, left: Any, right: Any, metric: int, pair_weights: Any) -> tuple[Any, Any]:
    delta = np.empty(X.shape[1], np.float32)
    mean, mean_square = np.zeros(len(delta)), np.zeros(len(delta))
    for n in range(len(left)):
        _difference(X[left[n]], X[right[n]], metric, delta)
        weight = pair_weights[n]
        for d in range(len(delta)):
            term = weight * delta[d]
            mean[d] += term
            mean_square[d] += term * delta[d]
    return mean, mean_square


# Full fastmath would assume finite values, but `floor` may be -inf.
@kernel(fastmath={"reassoc", "contract", "nsz"})
def _sweep(
    X: Any, left: Any, right: Any, metric: int, centre: Any, inverse_scale: Any,
    order: Any, sign: Any, cost: Any, floor: float, penalty: float, update: bool,
    alpha: Any, slack: Any, dual_sum: Any, bias: Any,
) -> None:  # fmt: skip
    """Record each pair's slack (eq. 9), and with ``update`` take a step in its multiplier."""
    delta = np.empty(X.shape[1], np.float32)
    weights = np.empty(len(delta), np.float32)
    for d in range(len(delta)):
        weights[d] = max(dual_sum[d], floor)
    residual = 0.0
    if update:
        for n in range(len(alpha)):
            residual += sign[n] * alpha[n]
    for n in order:
        _difference(X[left[n]], X[right[n]], metric, delta)
        distance, curvature = np.float32(0), np.float32(0)
        for d in range(len(delta)):
            value = (delta[d] - centre[d]) * inverse_scale[d]
            delta[d] = value
            distance += weights[d] * value
            curvature += value * value
        slack[n] = 1 - sign[n] * (distance - bias[0] + penalty * residual)
        if not update:
            continue
        new_alpha = min(max(alpha[n] + slack[n] / (curvature + penalty), 0.0), cost[n])
        step = sign[n] * (new_alpha - alpha[n])
        if step != 0:
            alpha[n] = new_alpha
            residual += step
            for d in range(len(delta)):
                dual_sum[d] += step * delta[d]
                weights[d] = max(dual_sum[d], floor)
