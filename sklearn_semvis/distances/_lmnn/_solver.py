"""The loss of large-margin nearest neighbour (Weinberger and Saul, JMLR 2009), and its minimum."""

import warnings
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from ..._utils import kernel, one_blas_thread, row_blocks
from ...pairwise import pairwise_distances

Matrix = NDArray[np.float64]
_BLOCK_ROWS = 128
_SAME_CLASS_DISTANCE = 1e30  # At this distance, a row of the same class is never an impostor.
_THREADED_JOB = 4e9  # BLAS threads help only if the Gram matrix needs this many multiplications.
_PATIENCE = 5  # The stopping rule averages the decrease over this many iterations.
_RESTART_ANISOTROPY = 2.5  # Features with a higher anisotropy also get a whitened initialisation.
_RESTART_ITERATIONS = 20  # That second run is stopped if it is not ahead after so many iterations.
_MAX_FLOAT64_SAMPLES = 1500  # More samples are multiplied in float32, which halves the time.


def target_neighbors(X: Matrix, codes: NDArray[Any], n_neighbors: int) -> NDArray[np.intp]:
    """Each row's nearest rows of its own class. A class that is too small is padded with -1."""
    counts = np.bincount(codes)
    targets = np.full((len(X), min(n_neighbors, counts.max() - 1)), -1, dtype=np.intp)
    for members in np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1]):
        k, points = min(n_neighbors, len(members) - 1), X[members]
        for rows in row_blocks(len(members), 16 * len(members), max_rows=512) if k > 0 else ():
            distances = pairwise_distances(points[rows], points, metric="l2")
            np.fill_diagonal(distances[:, rows], np.inf)
            targets[members[rows], :k] = members[np.argpartition(distances, k - 1)[:, :k]]
    return targets


def lmnn_loss(
    L: Matrix, X: Matrix, codes: NDArray[Any], targets: NDArray[Any]
) -> tuple[float, Matrix]:
    """Their eq. 13 with μ = 1/2, and its gradient in ``L``. Products are made in X's precision.

    Triplets are never listed: a block of inner products becomes a block of pair weights W, and
    the loss's gradient is that of ``Σ W[i, j] |z_i - z_j|²``. Each pair is visited once.
    """
    Z = X @ L.T.astype(X.dtype)
    norms, n_samples = np.einsum("ij,ij->i", Z, Z), len(Z)
    present = targets.T >= 0
    target_distances = np.array([np.square(Z - Z[column]).sum(axis=1) for column in targets.T])
    # An impostor is a row of another class within the perimeter: a target's squared distance plus
    # the margin of 1. A missing target has the perimeter -1, and so no impostors.
    perimeters = np.where(present, target_distances + 1, -1).astype(Z.dtype)
    n_impostors = np.zeros_like(perimeters)
    loss = float(target_distances[present].sum())
    degree, gradient = np.zeros_like(norms), np.zeros_like(Z)
    for rows in row_blocks(n_samples, n_samples * Z.itemsize, max_rows=_BLOCK_ROWS):
        later = slice(rows.start, None)
        block = Z[rows] @ Z[later].T
        loss += _weigh_impostors(block, rows.start, norms, codes, perimeters, n_impostors, degree)
        gradient[rows] -= block @ Z[later]
        gradient[later] -= block.T @ Z[rows]
    gradient += degree[:, None] * Z
    _pull_targets(Z, targets, n_impostors, gradient)
    return loss / 2, (gradient.T @ X).astype(np.float64)


@kernel(fastmath=True)
def _weigh_impostors(
    block: Any, start: int, norms: Any, codes: Any, perimeters: Any, n_impostors: Any, degree: Any
) -> float:
    """Replace inner products by the weights of pairs (i, j > i), and sum those pairs' hinges.

    The weights are added to both ends' ``degree``, and the active hinges to ``n_impostors``.
    """
    real = block.dtype.type
    buffer = np.empty(block.shape[1], block.dtype)
    loss = 0.0
    for row in range(len(block)):
        i = start + row
        block[row, : row + 1] = 0
        # The loops run over slices, because they vectorise only if the index starts from zero.
        weights, distances = block[row, row + 1 :], buffer[row + 1 :]
        norm, code, other_norms, other_codes = norms[i], codes[i], norms[i + 1 :], codes[i + 1 :]
        for j in range(len(weights)):
            distance = max(norm + other_norms[j] - real(2) * weights[j], real(0))
            distances[j] = distance if other_codes[j] != code else real(_SAME_CLASS_DISTANCE)
            weights[j] = 0
        for k in range(len(perimeters)):
            own, theirs, their_counts = (
                perimeters[k, i],
                perimeters[k, i + 1 :],
                n_impostors[k, i + 1 :],
            )
            hinge, count = real(0), real(0)
            for j in range(len(weights)):
                in_own, in_theirs = real(distances[j] < own), real(distances[j] < theirs[j])
                hinge += max(own - distances[j], real(0)) + max(theirs[j] - distances[j], real(0))
                count += in_own
                their_counts[j] += in_theirs
                weights[j] -= in_own + in_theirs
            n_impostors[k, i] += count
            loss += hinge
        other_degrees, total = degree[i + 1 :], real(0)
        for j in range(len(weights)):
            other_degrees[j] += weights[j]
            total += weights[j]
        degree[i] += total
    return loss


@kernel(fastmath=True)
def _pull_targets(Z: Any, targets: Any, n_impostors: Any, gradient: Any) -> None:
    """Add each target pair's gradient, weighted by 1 plus the number of its impostors."""
    for i in range(len(Z)):
        for k, target in enumerate(targets[i]):
            for d in range(Z.shape[1] if target >= 0 else 0):
                pull = (1 + n_impostors[k, i]) * (Z[i, d] - Z[target, d])
                gradient[i, d] += pull
                gradient[target, d] -= pull


def anisotropy(L: Matrix) -> tuple[float, Matrix]:
    """The log of the arithmetic over the geometric mean of LᵀL's eigenvalues, and its gradient.

    It is zero for the Euclidean distance at any scale, and positive for all others.
    """
    size, square = len(L), np.sum(L * L)
    value = np.log(square / size) - 2 * np.linalg.slogdet(L)[1] / size
    return float(value), 2 * L / square - 2 * np.linalg.inv(L).T / size


def objective(
    L: Matrix, X: Matrix, codes: NDArray[Any], targets: NDArray[Any], strength: float
) -> tuple[float, Matrix]:
    """``log(1 + loss) + strength * log(1 + anisotropy)``, and its gradient.

    The first logarithm makes the penalty's weight independent of how many impostors there are.
    The second lets clear evidence, such as a feature in the wrong unit, overrule the penalty.
    """
    loss, gradient = lmnn_loss(L, X, codes, targets)
    value, gradient = float(np.log1p(loss)), gradient / (1 + loss)
    if strength:
        penalty, penalty_gradient = anisotropy(L)
        value += strength * np.log1p(penalty)
        gradient += strength * penalty_gradient / (1 + penalty)
    return value, gradient


def solve_lmnn(
    X: Matrix,
    codes: NDArray[Any],
    targets: NDArray[Any],
    *,
    alpha: float,
    tol: float,
    max_iter: int,
) -> tuple[Matrix, int]:
    """The square map that minimises :func:`objective`, and the number of iterations.

    The columns of ``X`` are principal components.
    """
    n_samples, size = X.shape
    strength = alpha * size**2 / n_samples  # The penalty grows with the parameters per sample.
    unit = np.sqrt(X.var(axis=0).sum())
    X = np.ascontiguousarray(X / unit, float if n_samples <= _MAX_FLOAT64_SAMPLES else np.float32)
    variances = X.var(axis=0, dtype=np.float64)

    def descend(diagonal: Matrix, best_value: float) -> Any:
        # As a diagonal preconditioner, L-BFGS optimises L / step, whose columns have about equal
        # curvature.
        step = 1 / np.sqrt(variances + 0.04 * strength / size / diagonal**2)
        history: list[float] = []

        def evaluate(flat: Matrix) -> tuple[float, Matrix]:
            L = flat.reshape(size, size) * step
            value, gradient = objective(L, X, codes, targets, strength)
            return value, (gradient * step).ravel()

        # SciPy's stopping rule looks at one step, which may be short because of a hinge's kink.
        def stop(intermediate_result: Any) -> None:
            history.append(value := intermediate_result.fun)
            if len(history) > _PATIENCE and history[-1 - _PATIENCE] - value < _PATIENCE * tol:
                raise StopIteration
            if len(history) >= _RESTART_ITERATIONS and value > best_value - 10 * tol:
                raise StopIteration

        limits = {"maxiter": max_iter, "maxfun": 20 * max_iter, "maxcor": 6, "ftol": 0, "gtol": 0}
        start = np.diag(diagonal / step).ravel()
        # NumPy and SciPy each bring a BLAS, and the idle threads of one slow down the other.
        with one_blas_thread() if n_samples**2 * size < _THREADED_JOB else nullcontext():
            found = minimize(
                evaluate, start, jac=True, method="L-BFGS-B", callback=stop, options=limits
            )
        return found.fun, found.x.reshape(size, size) * step / unit, found.nit, found.status == 1

    best = descend(np.full(size, 2.0), np.inf)
    # If a few directions dominate the variance, the Euclidean start can end in a local minimum.
    if strength and np.log(variances.mean()) - np.log(variances).mean() > _RESTART_ANISOTROPY:
        other = descend(2 / np.sqrt(size * variances), best[0])
        best = other if other[0] < best[0] else best
    _, L, n_iter, hit_max_iter = best
    if hit_max_iter:
        warnings.warn(
            f"LMNN stopped after max_iter={max_iter} iterations, with its loss still falling. "
            "Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return L, int(n_iter)
