"""Rows as short codes whose Euclidean distances follow their metric.

A row is first projected to an int8 vector. It is then stored as 4-bit codes of its offset from its
cell's centre, and a centre as those of its offset from zero. A panel holds 16 rows in lines of
32-bit words: their codes, and then their steps, their norms and their numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._utils import LINE, aligned_empty, kernel, leading_axes, read_only, subroutine
from ..pairwise import METRICS, paired_distances

_CHI2, COSINE = METRICS.index("chi2"), METRICS.index("cosine")
# The power of each metric that grows like a squared Euclidean distance.
POWERS = tuple(1 if name in ("chi2", "cosine") else 2 for name in METRICS)
_KEPT_VARIANCE = 0.85
_MIN_WIDTH, _MAX_WIDTH, _WIDTH_STEP = 128, 512, 16
_UNIT = 32_000
_LARGEST = 1e6  # Outliers are clipped to this many typical lengths, so that no square overflows.
_MIDDLE = 7.5  # The code that would stand for zero.
_STEPS, NORMS, NUMBERS = -3, -2, -1  # A panel's last lines.
# What the components leave out of two rows is nearly orthogonal, unless they are copies, or both
# of a rare kind. So this share of a typical residual is taken as orthogonal to every row's.
_ORTHOGONAL = 0.75
REORDERED = {"reassoc", "contract", "nsz"}


class Projection(NamedTuple):
    """The principal components, and the length of what they leave out as one more component.

    A random rotation evens out their variances, so that one step size suits them all.
    """

    centre: np.ndarray
    basis: np.ndarray  # As int16, which halves the time to read and to multiply it.
    residual_axis: np.ndarray
    # The factor that gives a typical row unit length, that row's residual, the relative error with
    # which squared distances between projected rows follow the metric, and the residuals' spread.
    constants: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray, metric: str) -> "Projection":
        # H² ≤ χ² ≤ 2 H², where H² = Σ (√x - √y)².
        rows = (np.sqrt(sample) if metric == "chi2" else sample).astype(np.float64)
        if metric == "cosine":
            rows /= np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-300)[:, None]
        centre = np.median(rows[:: -(-len(rows) // 128)], axis=0)
        rows -= centre
        lengths = np.sqrt(np.vecdot(rows, rows))[:, None]
        typical = np.median(lengths[lengths > 0]) if lengths.any() else 1.0
        rows = (rows / np.maximum(typical, lengths / 4)).astype(np.float32)
        variances, axes = leading_axes((centred := rows - rows.mean(axis=0)).T, _MAX_WIDTH)
        too_few = variances.cumsum() < _KEPT_VARIANCE * np.vecdot(centred, centred).sum()
        needed = min(max(int(too_few.sum()) + 2, _MIN_WIDTH), _MAX_WIDTH)
        axes = axes[:, : needed + -needed % _WIDTH_STEP - 1].astype(np.float32)
        width = -(-(axes.shape[1] + 1) // _WIDTH_STEP) * _WIDTH_STEP
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
        basis = np.rint(rotation[: axes.shape[1]].T @ axes.T * _UNIT).astype(np.int16)
        inside = rows @ axes
        residuals = np.sqrt((np.vecdot(rows, rows) - np.vecdot(inside, inside)).clip(0))
        error = _relative_error(sample, inside, residuals, metric)
        constants = np.array([1 / typical, np.median(residuals), error, residuals.std()])
        arrays = centre.astype(np.float32), basis, rotation[-1].astype(np.float32), constants
        return cls(*map(read_only, arrays))


def _relative_error(
    sample: np.ndarray, inside: np.ndarray, residuals: np.ndarray, metric: str
) -> float:
    """How far the projection misjudges the distances of near rows, apart from near duplicates."""
    distinct = np.unique(inside.sum(axis=1), return_index=True)[1]
    sample, inside, residuals = sample[distinct], inside[distinct], residuals[distinct]
    some = np.arange(0, len(sample), -(-len(sample) // 64))
    squares = np.vecdot(inside, inside) + residuals**2
    parallel = (residuals[some, None] - _ORTHOGONAL * np.median(residuals)).clip(0)
    estimates = squares[some, None] + squares - 2 * (inside[some] @ inside.T + parallel * residuals)
    ranks = np.maximum(np.linspace(0.01, 0.1, 24) * len(sample), np.arange(1, 25)).astype(int)
    near = estimates.argsort()[:, ranks.clip(max=len(sample) - 1)]
    estimates = np.take_along_axis(estimates, near, 1).astype(np.float64)
    true = paired_distances(sample[some.repeat(24)], sample[near.ravel()], metric=metric)
    true = true.reshape(near.shape).astype(np.float64) ** POWERS[METRICS.index(metric)]
    usable = ((estimates > 0) & (true > 0) & (true < np.inf)).all(axis=1)
    ratios = np.log(true[usable] / estimates[usable])
    # Under L1, two rows that differ in few features are far nearer than estimated: a long tail.
    tail = 1.3 if metric == "l1" else 1
    return tail * float(np.median(ratios.std(axis=1))) if usable.any() else 0.0


def empty_projected(n: int, width: int, n_features: int) -> tuple[np.ndarray, ...]:
    """Room for n rows' int8 vectors and their terms in a score, and for `project` to work in."""
    scratch = np.empty(max(n_features, width), np.float32), np.empty(n_features, np.int16)
    return np.empty((n, width), np.int8), np.empty((n, 4), np.float32), *scratch


@kernel(fastmath=REORDERED, _nrt=False)
def project(metric: int, as_queries: bool, X: np.ndarray, projection: Any, out: Any) -> None:
    """Write each row's vector and terms. No row's depends on another's."""
    centre, basis, residual_axis, constants = projection
    (vectors, terms, x, rounded), (width, n_features), single = out, basis.shape, np.float32
    z = x[:width]
    for i in range(len(X)):
        length, outside = 0.0, 0.0
        for f in range(n_features if metric == COSINE else 0):
            length += np.float64(X[i, f]) * np.float64(X[i, f])
        factor = 1 / math.sqrt(length) if length > 0 else 1.0
        for f in range(n_features):
            value = math.sqrt(X[i, f]) if metric == _CHI2 else X[i, f] * factor
            x[f] = value = min(max((value - centre[f]) * constants[0], -_LARGEST), _LARGEST)
            outside += value * value
        # Both sides are rounded to the length ``_UNIT``, so their products add up within 32 bits.
        gain = single(_UNIT / max(math.sqrt(outside), 1e-19))
        for f in range(n_features):
            rounded[f] = np.int32(np.rint(x[f] * gain))
        for j in range(width):
            dot = np.int32(0)
            for f in range(n_features):
                dot = np.int32(dot + np.int32(rounded[f]) * np.int32(basis[j, f]))
            z[j] = single(dot) / (gain * single(_UNIT))
            outside -= z[j] * z[j]
        whole = math.sqrt(max(outside, 0.0))
        parallel = max(whole - as_queries * _ORTHOGONAL * constants[1], 0.0)
        for j in range(width):
            z[j] += single(parallel - constants[1]) * residual_axis[j]
        step, total, squares = _largest_magnitude(z) / single(127), single(0), single(0)
        for j in range(width):
            value = np.rint(z[j] / step)
            vectors[i, j], total, squares = np.int32(value), total + value, squares + value * value
        terms[i, 0] = (squares * step * step + whole * whole - parallel * parallel) / 2
        terms[i, 1], terms[i, 2] = step, _MIDDLE * total
        # The excess of an unusual residual may be orthogonal after all, which makes scores unsure.
        terms[i, 3] = max(whole - 1.1 * constants[1], 0.0) * constants[3]


@subroutine()
def _largest_magnitude(values: np.ndarray) -> np.float32:
    """The largest absolute value, or 1e-19 if that is more. Comparing bits lets this vectorise."""
    largest = np.int32(0x20000000)
    for j in range(len(values)):
        largest = max(largest, np.int32(np.float32(values[j]).view(np.int32) & 0x7FFFFFFF))
    return np.int32(largest).view(np.float32)


def empty_panels(n_panels: int, width: int) -> np.ndarray:
    """Panels of unused places, whose scores are infinite."""
    panels = aligned_empty((n_panels, width // 8 + 3, LINE), np.dtype(np.uint32))
    panels[:] = 0
    panels[:, NORMS] = np.float32(np.inf).view(np.uint32)
    return panels


@kernel(fastmath=REORDERED, _nrt=False)
def encode(points: np.ndarray, centres: np.ndarray, places: np.ndarray, panels: np.ndarray) -> None:
    """Code each point's offset from its centre into its place. ``points`` become those offsets."""
    single, width = np.float32, points.shape[1]
    for i in range(len(points)):
        p, lane, norm, offsets = places[i] // LINE, places[i] % LINE, single(0), points[i]
        for j in range(width):
            offsets[j] -= centres[i, j]
        step = _largest_magnitude(offsets) / single(_MIDDLE)
        for j in range(width):
            offsets[j] = np.rint(offsets[j] / step + single(_MIDDLE))
        for line in range(width // 8):
            word = 0
            for j in range(8):
                word |= (int(offsets[8 * line + j]) & 15) << (8 * (j & 3) + (j & 4))
            panels[p, line, lane] = word
        for j in range(width):
            offsets[j] = (offsets[j] - single(_MIDDLE)) * step
            norm += offsets[j] * (centres[i, j] + offsets[j] * single(0.5))
        panels[p, _STEPS, lane] = single(step).view(np.uint32)
        panels[p, NORMS, lane] = single(norm).view(np.uint32)
