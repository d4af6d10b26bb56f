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

from .._utils import kernel

METRICS = ("chi2", "l1", "l2")
_CHI2, _L1 = METRICS.index("chi2"), METRICS.index("l1")
_TINY = np.float32(1e-30)
_MAX_INNER_PASSES = 200


class PairSVM(NamedTuple):
    """The solution: a pair looks alike where ``weights @ Δ < bias``."""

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

    ``hinge`` is the mean over pairs in which the two kinds count alike, and ``scale`` is
    ``mean(Δ²) / mean(Δ)`` for each feature. So ``C`` depends neither on how many pairs there are
    nor on any feature's unit. A standard deviation would make the rare bins of a histogram cheap.
    It suits features that are whole distances, whose mean says nothing: ``by_spread`` asks for it.
    """
    # Each Δ is homogeneous in its feature, so float32 is given values of order one.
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
    share = np.where(same, 0.5 / np.sum(same), 0.5 / np.sum(~same))
    mean, mean_square = _moments(*pairs, share)
    if by_spread:
        scale = np.sqrt(np.where(mean_square > mean**2, mean_square - mean**2, 1))
    else:
        scale = np.divide(mean_square, mean, out=np.ones_like(mean), where=mean > 0)

    weights, bias, objective, n_iter = _descend(
        pairs,
        (mean.astype(np.float32), (1 / scale).astype(np.float32)),
        np.where(same, -1.0, 1.0),
        C * share,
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
    alpha, slack, total = np.zeros(n_pairs), np.zeros(n_pairs), np.zeros(n_features)
    bias = np.zeros(1)
    # The Lagrangian's penalty. Of the order of a centred |Δ|², it does not slow the steps.
    stiffness = max(1.0, n_features / 16)
    # The order changes the path and not the optimum, so it needs no random_state.
    rng = np.random.default_rng(0)

    def sweep(order: NDArray[Any], update: bool = True) -> tuple[float, float]:
        """The visited pairs' part of the duality gap, and what a wrong bias may add to it."""
        _sweep(
            *pairs, *standardise, order, sign, cost, floor, stiffness, update,
            alpha, slack, total, bias,
        )  # fmt: skip
        residual = sign @ alpha
        if update:
            bias[0] -= stiffness * residual
        violation = cost[order] * np.maximum(slack[order], 0) - alpha[order] * slack[order]
        return float(violation.sum()), float(abs(residual))

    for n_iter in range(1, max_iter + 1):  # noqa: B007
        previous = slack.copy()
        sweep(rng.permutation(n_pairs))
        gap = sum(sweep(np.arange(n_pairs), update=False))
        weights = np.maximum(total, floor)
        objective = float(weights @ weights / 2 + cost @ np.maximum(slack, 0))
        if gap <= tol * objective:
            break
        # A pair is settled if its multiplier is at the right bound by more than it just moved.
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
    """Δ of eq. 7."""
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
def _moments(X: Any, left: Any, right: Any, metric: int, share: Any) -> tuple[Any, Any]:
    delta = np.empty(X.shape[1], np.float32)
    mean, mean_square = np.zeros(len(delta)), np.zeros(len(delta))
    for n in range(len(left)):
        _difference(X[left[n]], X[right[n]], metric, delta)
        weight = share[n]
        for d in range(len(delta)):
            term = weight * delta[d]
            mean[d] += term
            mean_square[d] += term * delta[d]
    return mean, mean_square


# Not all of fastmath: `floor` may be infinite.
@kernel(fastmath={"reassoc", "contract", "nsz"})
def _sweep(
    X: Any, left: Any, right: Any, metric: int, centre: Any, gain: Any,
    order: Any, sign: Any, cost: Any, floor: float, stiffness: float, update: bool,
    alpha: Any, slack: Any, total: Any, bias: Any,
) -> None:  # fmt: skip
    """Record each pair's slack (eq. 9), and with ``update`` take a step in its multiplier."""
    delta = np.empty(X.shape[1], np.float32)
    weights = np.empty(len(delta), np.float32)
    for d in range(len(delta)):
        weights[d] = max(total[d], floor)
    residual = 0.0
    if update:
        for n in range(len(alpha)):
            residual += sign[n] * alpha[n]
    for n in order:
        _difference(X[left[n]], X[right[n]], metric, delta)
        distance, curvature = np.float32(0), np.float32(0)
        for d in range(len(delta)):
            value = (delta[d] - centre[d]) * gain[d]
            delta[d] = value
            distance += weights[d] * value
            curvature += value * value
        slack[n] = 1 - sign[n] * (distance - bias[0] + stiffness * residual)
        if not update:
            continue
        moved = min(max(alpha[n] + slack[n] / (curvature + stiffness), 0.0), cost[n])
        step = sign[n] * (moved - alpha[n])
        if step != 0:
            alpha[n] = moved
            residual += step
            for d in range(len(delta)):
                total[d] += step * delta[d]
                weights[d] = max(total[d], floor)
