"""The compiled loops: each metric's definition, and the quick forms of χ² and L1.

`distance` is free of catastrophic cancellation and of overflow, and its result depends only on its
two rows. The quick forms fall back on it, and every search reports its values.
"""

import math
from collections.abc import Callable

import numpy as np

from .._utils import aligned_empty, kernel, read_only, subroutine
from ._sums import absolute_difference_sum, chi2_sum, dot_products, squared_difference_sum

CHI2, L1, L2, COSINE = range(4)  # A metric's code is its position in METRICS.
# With fewer features than this, it is faster to vectorise over rows than over features.
_FEW_FEATURES = {CHI2: 64, L1: 192}
_LANES = 16
# These flags let LLVM vectorise a sum, but keep the semantics of NaN and infinity.
_REASSOCIATE = {"reassoc", "contract", "nsz"}
# A difference below this share of its operands is recomputed. The key is the float's size in bytes.
_CANCELLATION_LIMIT = {4: 0.02, 8: 1e-4}
# Features are raised to this floor, so that the fourth power of a reciprocal cannot overflow.
_FLOOR = {4: 2.0**-30, 8: 2.0**-250}


def compiled_tiles(X: np.ndarray, metric: int, defined: bool) -> Callable[..., None]:
    """The function that fills a tile by the definition, or else in the quick form of χ² or L1."""
    X = read_only(X)
    if defined:
        return lambda Y, *where: _defined_tile(metric, X, read_only(Y), *where)
    if X.shape[1] < _FEW_FEATURES[metric]:
        return lambda Y, *where: _narrow_tile(metric, X, Y.T.copy(), *where)
    if metric == L1:
        return lambda Y, *where: _l1_tile(X, read_only(Y), *where)
    return _harmonic_form(X)


@subroutine(fastmath=False)
def chi2_term(x: float, y: float) -> float:
    """(x - y)² / (x + y) with 0/0 = 0 (Deselaers and Ferrari, eq. 6). No square can overflow."""
    total = x + y
    return (x - y) * ((x - y) / total) if total > 0 else total


@subroutine(fastmath=False)
def distance(metric: int, X: np.ndarray, i: int, Y: np.ndarray, j: int) -> float:
    """The distance from ``X[i]`` to ``Y[j]``, in C-ordered arrays. Y may hold integers."""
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
def fill_listed(
    metric: int, X: np.ndarray, left: np.ndarray, Y: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """Write the distance from ``X[left[p]]`` to ``Y[right[p]]`` into ``out[p]``."""
    for p in range(len(out)):
        out[p] = distance(metric, X, left[p], Y, right[p])


@kernel(_nrt=False)
def _defined_tile(
    metric: int, X: np.ndarray, Y: np.ndarray, out: np.ndarray, top: int, left: int
) -> None:
    for j in range(len(Y)):
        for i in range(len(X)):
            out[top + i, left + j] = distance(metric, X, i, Y, j)


@kernel(_nrt=False)
def shift(X: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """Start each row of ``out`` with that of X, times its own last value, less ``centre``."""
    for i in range(len(X)):
        scale = out[i, -1]
        for f in range(len(centre)):
            out[i, f] = X[i, f] * scale - centre[f]


@kernel(_nrt=False)
def finish_gram(
    metric: int,
    X: np.ndarray,
    Y: np.ndarray,
    limits: tuple[np.ndarray, np.ndarray],
    out: np.ndarray,
    top: int,
    left: int,
) -> None:
    """Recompute the values up to the sum of their two ``limits``. Under L2, take roots."""
    for i in range(len(X)):
        row, own, others, n_unsure = out[top + i, left:], limits[0][i], limits[1], 0
        for j in range(len(Y)):  # This loop calls no function, so that it vectorises.
            value = math.sqrt(row[j]) if metric == L2 else row[j]
            is_sure = row[j] > own + others[j]
            n_unsure += not is_sure
            row[j] = value if is_sure else X.dtype.type(-1)
        for j in range(len(Y) if n_unsure else 0):
            if row[j] < 0:
                row[j] = distance(metric, X, i, Y, j)


@kernel(_nrt=False)
def _narrow_tile(
    metric: int, X: np.ndarray, columns: np.ndarray, out: np.ndarray, top: int, left: int
) -> None:
    """χ² or L1 against a transposed Y."""
    for i in range(len(X)):
        row = out[top + i, left:]
        for j in range(columns.shape[1]):
            row[j] = 0
        for f in range(X.shape[1]):
            x = X[i, f]
            for j in range(columns.shape[1]):
                row[j] += chi2_term(x, columns[f, j]) if metric == CHI2 else abs(x - columns[f, j])


@kernel(fastmath=_REASSOCIATE, _nrt=False)
def _l1_tile(X: np.ndarray, Y: np.ndarray, out: np.ndarray, top: int, left: int) -> None:
    last = len(Y) - 1
    for j in range(0, len(Y), 4):  # Four rows of Y share each load of X. The last row may repeat.
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        for i in range(len(X)):
            a = b = c = d = X.dtype.type(0)
            for f in range(X.shape[1]):
                x = X[i, f]
                a += abs(x - Y[j, f])
                b += abs(x - Y[j1, f])
                c += abs(x - Y[j2, f])
                d += abs(x - Y[j3, f])
            row = out[top + i, left:]
            row[j], row[j1], row[j2], row[j3] = a, b, c, d


def _harmonic_form(X: np.ndarray) -> Callable[..., None]:
    """χ² as Σx + Σy - 4 Σ 1 / (1/x + 1/y), which needs one division for four features."""
    # The power of two that brings the largest value just under 1.
    scale = X.dtype.type(2.0 ** -min(max(math.frexp(X.max())[1], -120), 120))
    floor = X.dtype.type(_FLOOR[X.itemsize])
    width = -(-X.shape[1] // (4 * _LANES)) * 4 * _LANES
    inverse, sums = aligned_empty((len(X), width), X.dtype), np.empty(len(X))
    _invert(X, 0, scale, floor, inverse, sums)
    scratch = aligned_empty((4, width), X.dtype), np.empty(4)
    scratch[0].fill(1)  # Unused rows must not hold subnormal numbers, which are slow.
    limits = scale, floor, _CANCELLATION_LIMIT[X.itemsize]
    return lambda Y, *where: _harmonic_tile(
        X, inverse, sums, read_only(Y), *scratch, *limits, *where
    )


@kernel(fastmath=_REASSOCIATE, _nrt=False)
def _invert(
    X: np.ndarray, start: int, scale: float, floor: float, inverse: np.ndarray, sums: np.ndarray
) -> None:
    """Reciprocals and sums of the scaled rows from ``start`` on. Padding counts as zeros."""
    one, width = X.dtype.type(1), X.shape[1]
    for i in range(min(len(inverse), len(X) - start)):
        row, padding = X[start + i], inverse[i, width:]
        total = 0.0
        for f in range(width):
            value = row[f] * scale
            inverse[i, f] = one / (value if value > floor else floor)
            total += value
        for f in range(len(padding)):
            padding[f] = one / floor
        sums[i] = total


@subroutine(fastmath={"contract"})
def _four_fractions(a: float, b: float, c: float, d: float) -> float:
    """1/a + 1/b + 1/c + 1/d."""
    ab, cd = a * b, c * d
    return ((a + b) * cd + (c + d) * ab) / (ab * cd)


@kernel(fastmath=_REASSOCIATE, _nrt=False)
def _harmonic_tile(
    X: np.ndarray,
    u: np.ndarray,
    x_sums: np.ndarray,
    Y: np.ndarray,
    v: np.ndarray,
    y_sums: np.ndarray,
    scale: float,
    floor: float,
    cancelled: float,
    out: np.ndarray,
    top: int,
    left: int,
) -> None:
    """χ² of a tile. ``u`` holds the reciprocals of X, and ``v`` receives those of 4 rows of Y."""
    quarter = np.uint64(u.shape[1] // 4)  # numba skips its test for a negative index if unsigned.
    floor_error = 1e6 * floor * u.shape[1]  # The floor would distort a smaller distance.
    unscale = 1.0 / scale
    for j in range(0, len(Y), 4):
        _invert(Y, j, scale, floor, v, y_sums)
        for i in range(len(X)):
            h0 = h1 = h2 = h3 = X.dtype.type(0)
            for e in range(quarter):
                f = e + quarter
                g = f + quarter
                h = g + quarter
                a, b, c, d = u[i, e], u[i, f], u[i, g], u[i, h]
                h0 += _four_fractions(a + v[0, e], b + v[0, f], c + v[0, g], d + v[0, h])
                h1 += _four_fractions(a + v[1, e], b + v[1, f], c + v[1, g], d + v[1, h])
                h2 += _four_fractions(a + v[2, e], b + v[2, f], c + v[2, g], d + v[2, h])
                h3 += _four_fractions(a + v[3, e], b + v[3, f], c + v[3, g], d + v[3, h])
            harmonic = h0, h1, h2, h3
            for n in range(min(4, len(Y) - j)):
                total = x_sums[i] + y_sums[n]
                value = total - 4.0 * harmonic[n]
                if value > cancelled * total + floor_error:  # An overflow fails this test too.
                    out[top + i, left + j + n] = value * unscale
                else:
                    out[top + i, left + j + n] = distance(CHI2, X, i, Y, j + n)
