"""Each metric's definition, one pair of rows at a time.

`distance` is free of catastrophic cancellation and of overflow, and its result depends only on its
two rows. The faster matrix algorithms fall back on it, and every search reports its values.
"""

import math

import numpy as np

from .._utils import kernel
from ._sums import absolute_difference_sum, chi2_sum, dot_products, squared_difference_sum

CHI2, L1, L2, COSINE = range(4)  # A metric's code is its position in METRICS.


@kernel(fastmath=False)
def chi2_term(x: float, y: float) -> float:
    """(x - y)² / (x + y) with 0/0 = 0 (Deselaers and Ferrari, eq. 6). No square can overflow."""
    total = x + y
    return (x - y) * ((x - y) / total) if total > 0 else total


# _nrt=False turns off reference counting, which would take as long as comparing two short rows.
@kernel(fastmath=False, _nrt=False)
def distance(metric: int, X: np.ndarray, i: int, Y: np.ndarray, j: int) -> float:
    """The distance from ``X[i]`` to ``Y[j]``, in C-ordered arrays of one dtype or with Y int16."""
    if metric == CHI2:
        return chi2_sum(X, i, Y, j)[0]
    if metric == L1:
        return absolute_difference_sum(X, i, Y, j)[0]
    if metric == L2:
        return math.sqrt(squared_difference_sum(X, i, Y, j)[0])
    xx, yy, xy = dot_products(X, i, Y, j)
    if xx == 0 or yy == 0:  # A zero row is at distance 1 from every nonzero row.
        return 0.0 if xx == yy else 1.0
    cosine = 1 - xy / (math.sqrt(xx) * math.sqrt(yy))
    return cosine if cosine > 1e-14 else 0.0  # Smaller values are rounding errors.


@kernel(_nrt=False)
def listed_distances(
    metric: int, X: np.ndarray, left: np.ndarray, Y: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """Write the distance from ``X[left[p]]`` to ``Y[right[p]]`` into ``out[p]``."""
    for p in range(len(out)):
        out[p] = distance(metric, X, left[p], Y, right[p])
