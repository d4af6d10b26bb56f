"""The loss of large-margin nearest neighbour (Weinberger and Saul, JMLR 2009), and its minimum."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import NearestNeighbors

from .._jit import kernel
from .._parallel import row_blocks

Matrix = NDArray[np.float64]
_BLOCK_ROWS = 256
_PATIENCE = 5  # Iterations over which progress is judged.
_PROBATION = 20  # Iterations in which the second start must overtake the first.
_MAX_FLOAT64_SAMPLES = 1500  # Past this, float32 halves the time of products that are worth it.


def target_neighbors(X: Matrix, codes: NDArray[Any], n_neighbors: int) -> NDArray[np.intp]:
    """Each row's nearest rows of its own class. A class that is too small is padded with -1."""
    counts = np.bincount(codes)
    targets = np.full((len(X), min(n_neighbors, counts.max() - 1)), -1, dtype=np.intp)
    for members in np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1]):
        if (k := min(n_neighbors, len(members) - 1)) > 0:
            search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X[members])
            targets[members, :k] = members[search.kneighbors(return_distance=False)]
    return targets


def lmnn_loss(
    L: Matrix, X: Matrix, codes: NDArray[Any], targets: NDArray[Any]
) -> tuple[float, Matrix]:
    """Their eq. 13 with μ = 1/2, and its gradient in ``L``. Products are made in X's precision.

    Triplets are never listed: a block of squared distances becomes a block of pair weights W, and
    the loss's gradient is that of ``Σ W[i, j] |z_i - z_j|²``.
    """
    Z = X @ L.T.astype(X.dtype)
    norms = np.einsum("ij,ij->i", Z, Z)
    loss, degree, gradient = 0.0, np.zeros(len(Z), Z.dtype), np.zeros_like(Z)
    for rows in row_blocks(len(Z), len(Z) * Z.itemsize, max_rows=_BLOCK_ROWS):
        block = Z[rows] @ Z.T
        loss += _weigh_pairs(block, rows.start, norms, codes, targets, degree)
        gradient[rows] -= block @ Z
        gradient -= block.T @ Z[rows]
    gradient += degree[:, None] * Z
    return loss / 2, (gradient.T @ X).astype(np.float64)


@kernel(fastmath=True)
def _weigh_pairs(
    block: Any, start: int, norms: Any, codes: Any, targets: Any, degree: Any
) -> float:
    """Replace inner products by pair weights, add those to both ends' degrees, and sum the loss."""
    real = block.dtype.type
    distances = np.empty(block.shape[1], block.dtype)
    loss = 0.0
    for row in range(len(block)):
        i, weights = start + row, block[row]
        norm, code = norms[i], codes[i]
        for other in range(len(weights)):
            distances[other] = norm + norms[other] - real(2) * weights[other]
            weights[other] = 0
        for target in targets[i]:
            if target < 0:
                break
            perimeter = distances[target] + real(1)
            push, n_impostors = real(0), real(0)
            for other in range(len(weights)):
                depth = perimeter - distances[other]
                inside = real((depth > 0) & (codes[other] != code))
                push += inside * depth
                n_impostors += inside
                weights[other] -= inside
            loss += distances[target] + push
            weights[target] += 1 + n_impostors
            degree[i] += 1  # The pushes cancel in the row's sum.
        for other in range(len(weights)):
            degree[other] += weights[other]
    return loss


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
    loss = max(loss, 0.0)
    value, gradient = float(np.log1p(loss)), gradient / (1 + loss)
    if strength:
        penalty, slope = anisotropy(L)
        return value + strength * np.log1p(penalty), gradient + strength * slope / (1 + penalty)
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
    strength = alpha * size**2 / n_samples  # Parameters for each sample.
    unit = np.sqrt(X.var(axis=0).sum())
    X = np.ascontiguousarray(X / unit, float if n_samples <= _MAX_FLOAT64_SAMPLES else np.float32)
    variances = X.var(axis=0, dtype=np.float64)

    def descend(diagonal: Matrix, rival: float) -> Any:
        # L-BFGS moves L / step, in which the curvature is about the same for every column.
        step = 1 / np.sqrt(variances + 0.04 * strength / size / diagonal**2)
        history: list[float] = []

        def evaluate(flat: Matrix) -> tuple[float, Matrix]:
            L = flat.reshape(size, size) * step
            value, gradient = objective(L, X, codes, targets, strength)
            return value, (gradient * step).ravel()

        # SciPy's own rule looks at one iteration, and a kink of the hinge makes one short.
        def stop(intermediate_result: Any) -> None:
            history.append(value := intermediate_result.fun)
            if len(history) > _PATIENCE and history[-1 - _PATIENCE] - value < _PATIENCE * tol:
                raise StopIteration
            if len(history) >= _PROBATION and value > rival - 10 * tol:
                raise StopIteration

        limits = {"maxiter": max_iter, "maxfun": 20 * max_iter, "maxcor": 6, "ftol": 0, "gtol": 0}
        start = np.diag(diagonal / step).ravel()
        found = minimize(
            evaluate, start, jac=True, method="L-BFGS-B", callback=stop, options=limits
        )
        return found.fun, found.x.reshape(size, size) * step / unit, found.nit, found.status == 1

    best = descend(np.full(size, 2.0), np.inf)
    if strength:
        # The penalty can hold the Euclidean start in a local minimum, so a whitened one is tried.
        other = descend(2 / np.sqrt(size * variances), best[0])
        best = other if other[0] < best[0] else best
    _, L, n_iter, cut_short = best
    if cut_short:
        warnings.warn(
            f"LMNN stopped after max_iter={max_iter} iterations, with its loss still falling. "
            "Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return L, int(n_iter)
