"""A linear SVM on pairs of rows, whose difference vectors are computed as they are needed.

This is dual coordinate descent (Hsieh et al., ICML 2008), the method of liblinear, with two
changes. Non-negative weights are the positive part of the unconstrained dual sum. The bias carries
no penalty, as in Deselaers and Ferrari's eq. 10: it is the multiplier of an augmented Lagrangian.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from ..._utils import kernel

METRICS = ("chi2", "l1", "l2")
_CHI2, _L1 = METRICS.index("chi2"), METRICS.index("l1")
_TINY = np.float32(1e-30)
_MAX_INNER_PASSES = 200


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
