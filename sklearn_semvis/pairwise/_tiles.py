"""Distances from every row of one block to every row of another, in each metric's quickest form.

χ², L2 and cosine are computed as a small difference of large sums. Where cancellation would lose
too many digits, the pair is recomputed from the definition, so that equal rows are at exactly 0.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

METRICS = ("chi2", "l1", "l2", "cosine")
# fill(Y, out, top, left) writes the distances to Y's rows into out[top:, left:].
Fill = Callable[[np.ndarray, np.ndarray, int, int], None]

FEW_ROWS = 6  # With fewer rows on one side, the definition is faster than preparing the other side.
# A difference below this share of its operands is recomputed. The key is the float's size in bytes.
_CANCELLATION_LIMIT = {4: 0.08, 8: 4e-4}
_CACHED_FEATURES = 2**16  # So many stay in the L2 cache from one NumPy operation to the next.
_IN_NUMPY = "l2", "cosine"  # Small jobs under these need no compiled code.
_numpy_allowance = 2e8  # In nanoseconds: roughly what it takes to load numba and a kernel.


def tile_shape(metric: str, row_bytes: int) -> tuple[int, int]:
    """The rows of X and of Y in a tile. For χ² and L1, those of X fit in the L2 cache."""
    if metric in ("chi2", "l1"):
        return min(max(2**19 // row_bytes, 32), 512), 1024
    rows = min(max(2**24 // row_bytes, 64), 1024)
    return rows, rows


def distances_from(X: np.ndarray, metric: str, *, defined: bool = False) -> Fill:
    """Prepare ``X`` once for any number of blocks. ``defined`` rules out the quick forms."""
    defined = defined or len(X) < FEW_ROWS
    if metric in _IN_NUMPY:
        return partial(_fill_by_definition, metric, X) if defined else _GramForm(X, metric).fill
    _stays_in_numpy(np.inf)  # With the kernels loaded, NumPy has nothing more to save.
    from ._kernels import compiled_tiles

    return compiled_tiles(X, METRICS.index(metric), defined)


def listed_distances(
    metric: str, X: np.ndarray, left: np.ndarray, Y: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """The distance from ``X[left[p]]`` to ``Y[right[p]]`` for each p, by the definition."""
    out = np.empty(len(left), X.dtype)
    if metric in _IN_NUMPY and _stays_in_numpy(4.0 * len(out) * X.shape[1]):
        step = 1 + _CACHED_FEATURES // X.shape[1]
        for pairs in (slice(start, start + step) for start in range(0, len(out), step)):
            out[pairs] = _paired(metric, X[left[pairs]], Y[right[pairs]])
    else:
        from ._kernels import fill_listed, read_only

        fill_listed(METRICS.index(metric), read_only(X), left, read_only(Y), right, out)
    return out


def _stays_in_numpy(nanoseconds: float) -> bool:
    """Whether a job that takes NumPy this long should do without the compiled kernels.

    Both give the same values. The kernels are loaded once NumPy has taken as long as that does.
    """
    global _numpy_allowance
    _numpy_allowance -= nanoseconds
    return _numpy_allowance > 0


@np.errstate(all="ignore")
def _paired(metric: str, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """What `_kernels.distance` gives, to the last bit: each sum is taken in the same order."""
    whole = X.shape[1] // 16 * 16

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        terms = np.multiply(a, b, dtype=np.float64)
        lanes = terms[:, :whole].reshape(len(terms), whole // 16, 16).sum(axis=1)
        for half in 8, 4, 2, 1:
            lanes = lanes[:, :half] + lanes[:, half:]
        return lanes[:, 0] + sum(terms[:, whole:].T)

    if metric == "l2":
        return np.sqrt(dot(difference := X - Y, difference))
    xx, yy = dot(X, X), dot(Y, Y)
    cosines = 1 - dot(X, Y) / (np.sqrt(xx) * np.sqrt(yy))
    return np.where((xx == 0) | (yy == 0), xx != yy, np.where(cosines > 1e-14, cosines, 0))


def _fill_by_definition(
    metric: str, X: np.ndarray, Y: np.ndarray, out: np.ndarray, top: int, left: int
) -> None:
    by_blas, n_pairs = metric == "cosine" and X.dtype == np.float32, len(X) * len(Y)
    is_large = by_blas and len(X) >= 2 * FEW_ROWS and len(Y) >= FEW_ROWS
    if not (is_large or _stays_in_numpy(Y.size * 0.5 if by_blas else 4.0 * n_pairs * X.shape[1])):
        from ._kernels import compiled_tiles

        return compiled_tiles(X, METRICS.index(metric), True)(Y, out, top, left)
    tile, unsure = out[top : top + len(X), left : left + len(Y)], np.ones((len(X), len(Y)), bool)
    if by_blas:
        _round_cosines(X, Y, tile, unsure)
    return _recompute(metric, X, Y, tile, unsure)


@np.errstate(all="ignore")  # A zero row gives NaN, and so is unsure.
def _round_cosines(X: np.ndarray, Y: np.ndarray, tile: np.ndarray, unsure: np.ndarray) -> None:
    """Cosine distances by BLAS in float64. ``unsure`` marks those that may round differently."""
    error = (X.shape[1] + 32) * 2.0**-51  # Bounds the gap between any two orders of summation.
    step = max(len(X), _CACHED_FEATURES // X.shape[1])
    units = X.astype(np.float64)
    units /= np.sqrt(np.vecdot(units, units))[:, None]
    for block in (slice(start, start + step) for start in range(0, len(Y), step)):
        others = Y[block].astype(np.float64)
        cosines = units @ others.T
        cosines *= 1 / np.sqrt(np.vecdot(others, others))
        np.subtract(1 + error, cosines, out=tile[:, block])
        lowest = np.subtract(1 - error, cosines, out=cosines).astype(X.dtype)
        np.not_equal(lowest, tile[:, block], out=unsure[:, block])


def _recompute(
    metric: str, X: np.ndarray, Y: np.ndarray, tile: np.ndarray, unsure: np.ndarray
) -> None:
    if len(places := np.flatnonzero(unsure)):
        rows, columns = np.divmod(places, len(Y))
        tile[rows, columns] = listed_distances(metric, X, rows, Y, columns)


class _GramForm:
    """‖x - y‖² as ‖x‖² + ‖y‖² - 2 x·y, by BLAS. Between unit rows it is twice the cosine distance.

    A large common offset would cause cancellation in every pair, so both sides are then centred.
    """

    @np.errstate(all="ignore")
    def __init__(self, X: np.ndarray, metric: str) -> None:
        self.X, self.metric, self.centre = X, metric, np.zeros_like(X[0])
        cancelled = _CANCELLATION_LIMIT[X.itemsize]
        mean = self._extended(X[:: 1 + len(X) // 32]).mean(axis=0)
        if mean[:-2] @ mean[:-2] > (1 - 5 * cancelled) * mean[-2]:
            self.centre = mean[:-2]
        self.left, factor = self._extended(X), 0.5 if metric == "cosine" else 1
        # Rows were rounded before they were centred, so a smaller squared distance is inaccurate.
        rounding = 1e-4 if metric == "cosine" else 1e-30
        self.share = factor * cancelled
        self.limits = self.share * self.left[:, -2] + factor * rounding
        self.left[:, -2:] = self.left[:, :-3:-1] / -2
        self.left *= -2 * factor

    def _extended(self, rows: np.ndarray) -> np.ndarray:
        """Each row as ``[y, ‖y‖², 1]``. Where a square is out of range, NaN takes its place."""
        extended = np.empty((len(rows), rows.shape[1] + 2), self.X.dtype)
        extended[:, -1], step = 1, 1 + 2 * _CACHED_FEATURES // rows.shape[1]
        for block in (slice(start, start + step) for start in range(0, len(rows), step)):
            given, scales = rows[block].astype(self.X.dtype, copy=False), extended[block, -1]
            if self.metric == "cosine":
                squares = np.vecdot(given, given)
                scales[:] = np.where(
                    (squares > 1e-30) & (squares < 1e30), 1 / np.sqrt(squares), np.nan
                )
            if _stays_in_numpy(0.3 * given.size):
                np.subtract(given * scales[:, None], self.centre, out=extended[block, :-2])
            else:
                from ._kernels import read_only, shift

                shift(read_only(given), self.centre, extended[block])
            np.vecdot(extended[block, :-2], extended[block, :-2], out=extended[block, -2])
        extended[extended[:, -2] > 1e36, -2], extended[:, -1] = np.nan, 1
        return extended

    @np.errstate(all="ignore")
    def fill(self, Y: np.ndarray, out: np.ndarray, top: int, left: int) -> None:
        tile, right = out[top : top + len(self.X), left : left + len(Y)], self._extended(Y)
        np.matmul(self.left, right.T, out=tile)
        limits = self.limits, self.share * right[:, -2]
        if _stays_in_numpy(0.3 * tile.size):
            unsure = ~(tile > np.add.outer(*limits))
            if self.metric == "l2":
                np.sqrt(tile, out=tile)
            return _recompute(self.metric, self.X, Y, tile, unsure)
        from ._kernels import finish_gram, read_only

        metric = METRICS.index(self.metric)
        return finish_gram(metric, read_only(self.X), read_only(Y), limits, out, top, left)
