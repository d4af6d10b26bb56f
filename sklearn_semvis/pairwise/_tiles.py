"""Distances from every row of one block to every row of another, in each metric's quickest form.

χ², L2 and cosine are computed as a small difference of large sums. Where cancellation would lose
too many digits, the pair is recomputed from the definition, so that equal rows are at exactly 0.
"""

import math
from collections.abc import Callable

import numpy as np

from .._utils import aligned_empty, kernel, read_only
from ._pair import CHI2, COSINE, L1, chi2_term, distance
from ._validation import METRICS

# fill(Y, out, top, left) writes the distances to Y's rows into out[top:, left:].
Fill = Callable[[np.ndarray, np.ndarray, int, int], None]

FEW_ROWS = 6  # With fewer rows on one side, the definition is faster than preparing the other side.
# With fewer features than this, it is faster to vectorise over rows than over features.
_FEW_FEATURES = {CHI2: 64, L1: 192}
_LANES = 16
# These flags let LLVM vectorise a sum, but keep the semantics of NaN and infinity.
_REASSOCIATE = {"reassoc", "contract", "nsz"}
# A difference below this share of its operands is recomputed. The key is the float's size in bytes.
_CANCELLATION_LIMIT = {4: 0.02, 8: 1e-4}
# Features are raised to this floor, so that the fourth power of a reciprocal cannot overflow.
_FLOOR = {4: 2.0**-30, 8: 2.0**-250}


def tile_shape(metric: str, row_bytes: int) -> tuple[int, int]:
    """The rows of X and of Y in a tile. For χ² and L1, those of X fit in the L2 cache."""
    if metric in ("chi2", "l1"):
        return int(np.clip(2**19 // row_bytes, 32, 512)), 1024
    rows = int(np.clip(2**24 // row_bytes, 64, 1024))
    return rows, rows


def distances_from(X: np.ndarray, metric: str, *, direct: bool = False) -> Fill:
    """Prepare ``X`` once for any number of blocks. With ``direct``, use the definition alone."""
    X, code = read_only(X), METRICS.index(metric)
    if direct or len(X) < FEW_ROWS:
        return lambda Y, *where: _direct_tile(code, X, read_only(Y), *where)
    if X.shape[1] < _FEW_FEATURES.get(code, 0):
        return lambda Y, *where: _narrow_tile(code, X, Y.T.copy(), *where)
    if code == L1:
        return lambda Y, *where: _l1_tile(X, read_only(Y), *where)
    return _harmonic_form(X) if code == CHI2 else _gram_form(X, code)


def defined_distances_from(X: np.ndarray, metric: str) -> Fill:
    """The definition's own bits for float32 rows, by the quickest way for many blocks."""
    if metric == "cosine" and len(X) >= 2 * FEW_ROWS:
        return _rounded_cosines(read_only(X))
    return distances_from(X, metric, direct=True)


def _unit_scale(largest: np.floating) -> np.floating:
    """The power of two that brings ``largest`` just under 1."""
    return largest.dtype.type(2.0 ** -min(max(math.frexp(largest)[1], -120), 120))


@kernel(_nrt=False)
def _direct_tile(
    metric: int, X: np.ndarray, Y: np.ndarray, out: np.ndarray, top: int, left: int
) -> None:
    for j in range(len(Y)):
        for i in range(len(X)):
            out[top + i, left + j] = distance(metric, X, i, Y, j)


def _rounded_cosines(X: np.ndarray) -> Fill:
    """Cosine distances by BLAS in float64, which nearly always round as the definition does."""

    def widened(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wide = rows.astype(np.float64)
        with np.errstate(divide="ignore"):  # A zero row gives NaN, and so uses the definition.
            return wide, 1 / np.sqrt(np.einsum("ij,ij->i", wide, wide))

    wide, scales = widened(X)
    error = (X.shape[1] + 32) * 2.0**-51  # Bounds the gap between any two orders of summation.

    def fill(Y: np.ndarray, out: np.ndarray, top: int, left: int) -> None:
        others, other_scales = widened(Y)
        products = wide @ others.T
        _round_cosines(X, scales, read_only(Y), other_scales, products, error, out, top, left)

    return fill


@kernel(fastmath=False, _nrt=False)
def _round_cosines(
    X: np.ndarray,
    x_scales: np.ndarray,
    Y: np.ndarray,
    y_scales: np.ndarray,
    products: np.ndarray,
    error: float,
    out: np.ndarray,
    top: int,
    left: int,
) -> None:
    """A pair is recomputed if ``error`` could change how it rounds."""
    for i in range(len(X)):
        row, x_scale, n_unsure = out[top + i, left:], x_scales[i], 0
        for j in range(len(Y)):  # This loop calls no function, so that it vectorises.
            value = 1 - products[i, j] * x_scale * y_scales[j]
            sure = np.float32(value - error) == np.float32(value + error)
            row[j] = np.float32(value) if sure else np.float32(-1)
            n_unsure += not sure
        for j in range(len(Y) if n_unsure else 0):
            if row[j] < 0:
                row[j] = distance(COSINE, X, i, Y, j)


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


def _harmonic_form(X: np.ndarray) -> Fill:
    """χ² as Σx + Σy - 4 Σ 1 / (1/x + 1/y), which needs one division for four features."""
    scale, floor = _unit_scale(X.max()), X.dtype.type(_FLOOR[X.itemsize])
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


@kernel(fastmath={"contract"})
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


def _gram_form(X: np.ndarray, metric: int) -> Fill:
    """‖x - y‖² as ‖x‖² + ‖y‖² - 2 x·y, by BLAS. Between unit rows it is twice the cosine distance.

    A large common offset would cause cancellation in every pair, so both sides are then centred.
    """
    unit, one = metric == COSINE, X.dtype.type(1)
    # A matrix product accumulates sequentially, and so loses more digits than a vectorised sum.
    cancelled = X.dtype.type(4 * _CANCELLATION_LIMIT[X.itemsize])

    def centred(rows: np.ndarray, centre: np.ndarray, scale: np.floating) -> tuple[np.ndarray, ...]:
        if not unit and scale == 1 and not centre.any():
            return rows, np.einsum("ij,ij->i", rows, rows)
        shifted, squares = np.empty(rows.shape, X.dtype), np.empty(len(rows), X.dtype)
        _centre(read_only(rows), unit, centre, scale, shifted, squares)
        return shifted, squares

    sample = X[:: -(-len(X) // 32)].copy()
    largest = np.abs(sample).max()
    scale = one if unit or 1e-6 < largest < 1e6 else _unit_scale(largest)
    sample, squares = centred(sample, np.zeros_like(X[0]), scale)
    centre = sample.mean(axis=0)
    if np.square(centre).sum() < (1 - 5 * cancelled) * squares.mean():
        centre[:] = 0
    shifted, squares = centred(X, centre, scale)

    def fill(Y: np.ndarray, out: np.ndarray, top: int, left: int) -> None:
        others, other_squares = centred(Y, centre, scale)
        with np.errstate(all="ignore"):  # Pairs that overflow are recomputed.
            np.matmul(shifted, others.T, out=out[top : top + len(X), left : left + len(Y)])
        _finish_gram(
            metric, X, squares, read_only(Y), other_squares, one / scale, cancelled, out, top, left
        )

    return fill


@kernel(fastmath=_REASSOCIATE, _nrt=False)
def _centre(
    X: np.ndarray,
    unit: bool,
    centre: np.ndarray,
    scale: float,
    shifted: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Scale each row (to unit length if ``unit``), subtract ``centre``, and sum its squares."""
    for i in range(len(X)):
        length = 0.0
        if unit:
            for f in range(X.shape[1]):
                length += np.float64(X[i, f]) * np.float64(X[i, f])
        usable = length > 1e-70 or not unit
        factor = shifted.dtype.type(1 / math.sqrt(length) if unit and usable else scale)
        total = shifted.dtype.type(0)
        for f in range(X.shape[1]):
            shifted[i, f] = X[i, f] * factor - centre[f]
            total += shifted[i, f] * shifted[i, f]
        squares[i] = total if usable else np.nan  # NaN makes a zero row use the definition.


@kernel(_nrt=False)
def _finish_gram(
    metric: int,
    X: np.ndarray,
    x_squares: np.ndarray,
    Y: np.ndarray,
    y_squares: np.ndarray,
    unscale: float,
    cancelled: float,
    out: np.ndarray,
    top: int,
    left: int,
) -> None:
    """Turn the dot products in ``out`` into distances."""
    real = X.dtype.type
    # Rows were rounded before they were centred, so a smaller squared distance is inaccurate.
    rounding = real(1e-4 if metric == COSINE else 1e-30)
    for i in range(len(X)):
        row, x_square = out[top + i, left:], x_squares[i]
        n_inaccurate = 0
        for j in range(len(Y)):  # This loop calls no function, so that it vectorises.
            total = x_square + y_squares[j]
            square = total - (row[j] + row[j])
            value = square * real(0.5) if metric == COSINE else math.sqrt(square) * unscale
            accurate = square > cancelled * total + rounding
            row[j] = value if accurate else real(-1)
            n_inaccurate += not accurate
        for j in range(len(Y) if n_inaccurate else 0):
            if row[j] < 0:
                row[j] = distance(metric, X, i, Y, j)
