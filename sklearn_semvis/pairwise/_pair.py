"""Each metric's definition, one pair of rows at a time.

`distance` has no cancellation, holds at any scale, and depends on nothing but its two rows. The
quicker forms in `_tiles` fall back on it, and every search reports its values.
"""

import math

import numpy as np

from .._jit import kernel

CHI2, L1, L2, COSINE = range(4)  # Positions in METRICS.
# Lets LLVM spread a sum over vector lanes, while NaN and infinity keep their meaning.
ANY_ORDER = {"reassoc", "contract", "nsz"}


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that numba types like a memory map, so that each kernel compiles only once."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


@kernel(fastmath=False)
def chi2_term(x: float, y: float) -> float:
    """(x - y)² / (x + y) with 0/0 = 0 (Deselaers and Ferrari, eq. 6). No square can overflow."""
    total = x + y
    return (x - y) * ((x - y) / total) if total > 0 else total


@kernel(fastmath=ANY_ORDER)
def distance(metric: int, X: np.ndarray, i: int, Y: np.ndarray, j: int) -> float:
    """The distance from ``X[i]`` to ``Y[j]``."""
    total = X.dtype.type(0)
    if metric == CHI2:
        for f in range(X.shape[1]):
            total += chi2_term(X[i, f], Y[j, f])
        return total
    if metric == L1:
        for f in range(X.shape[1]):
            total += abs(X[i, f] - Y[j, f])
        return total
    # Squares are taken in float64, where those of any float32 fit.
    xx = yy = xy = 0.0
    if metric == L2:
        for f in range(X.shape[1]):
            gap = np.float64(X[i, f] - Y[j, f])
            xx += gap * gap
        return math.sqrt(xx)
    for f in range(X.shape[1]):
        a, b = np.float64(X[i, f]), np.float64(Y[j, f])
        xx += a * a
        yy += b * b
        xy += a * b
    if xx == 0 or yy == 0:  # A zero row is at 1 from all but another zero row.
        return 0.0 if xx == yy else 1.0
    cosine = 1 - xy / (math.sqrt(xx) * math.sqrt(yy))
    return cosine if cosine > 1e-14 else 0.0  # Less is the rounding error of parallel rows.


@kernel()
def listed_distances(
    metric: int, X: np.ndarray, left: np.ndarray, Y: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """Write the distance from ``X[left[p]]`` to ``Y[right[p]]`` into ``out[p]``."""
    for p in range(len(out)):
        out[p] = distance(metric, X, left[p], Y, right[p])
