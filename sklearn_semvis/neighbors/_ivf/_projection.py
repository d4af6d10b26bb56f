"""Rows as short int8 vectors whose Euclidean distances follow the store's metric."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import ortho_group
from sklearn.decomposition import PCA

from ..._utils import kernel
from ...pairwise import METRICS, pairwise_distances
from .._codes import euclidean_form

_CHI2, _COSINE = METRICS.index("chi2"), METRICS.index("cosine")
_KEPT_VARIANCE = 0.92
_MIN_WIDTH, _MAX_WIDTH, WIDTH_STEP = 128, 512, 16
_BASIS_UNIT = 2**14
_LARGEST = 1e6  # Outliers are clipped to this many typical lengths, so that no square overflows.


class Projection(NamedTuple):
    """The principal components, and the length of what they leave out as one more component.

    A random rotation evens out their variances, so that one step size suits them all.
    """

    centre: np.ndarray
    basis: np.ndarray  # As int16, since reading it takes most of a projection's time.
    residual_axis: np.ndarray
    # The factor that gives a typical row unit length, that row's residual, and the relative error
    # with which squared distances between projected rows follow the metric.
    constants: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray, metric: str) -> "Projection":
        rows = euclidean_form(sample, metric)
        centre = np.median(rows[:: -(-len(rows) // 512)], axis=0)
        rows = rows - centre.astype(np.float64)
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        typical = np.median(lengths[lengths > 0]) if lengths.any() else 1.0
        rows = (rows / np.maximum(typical, lengths / 4)).astype(np.float32)
        components = _leading_components(rows)
        width = -(-(len(components) + 1) // WIDTH_STEP) * WIDTH_STEP
        rotation = ortho_group.rvs(width, random_state=0)
        basis = np.rint(components.T @ rotation[: len(components)] * _BASIS_UNIT).astype(np.int16)
        inside = rows @ components.T
        residuals = np.sqrt((np.square(rows).sum(axis=1) - np.square(inside).sum(axis=1)).clip(0))
        error = _relative_error(sample, np.column_stack([inside, residuals]), metric)
        constants = np.array([1 / typical, np.median(residuals), error])
        padded = np.pad(basis, [(0, -len(basis) % 4), (0, 0)])
        return cls(centre, padded, rotation[-1].astype(np.float32), constants)

    def holds(self, n_features: int) -> bool:
        """Whether the arrays are those of a projection of so many features."""
        width = len(self.residual_axis)
        shapes = (n_features,), (n_features + -n_features % 4, width), (width,), (3,)
        return width % WIDTH_STEP == 0 and tuple(array.shape for array in self) == shapes


def _relative_error(sample: np.ndarray, projected: np.ndarray, metric: str) -> float:
    """It is measured on near rows, but not on those so near as to be variants of each other."""
    some, ratios = slice(None, None, -(-len(sample) // 64)), []
    estimates = pairwise_distances(projected[some], projected, metric="l2").astype(np.float64)
    near = estimates.argsort()[:, (np.linspace(0.01, 0.1, 24) * len(sample)).astype(int)]
    for query, estimate, rows in zip(sample[some], estimates, near, strict=True):
        true = pairwise_distances(query[None], sample[rows], metric=metric)[0].astype(np.float64)
        if estimate[rows].all() and true.all():
            ratios.append(np.log(true ** power_of(METRICS.index(metric)) / estimate[rows] ** 2))
    return float(np.median(np.std(ratios, axis=1))) if ratios else 0.0


@kernel(_nrt=False)
def power_of(metric: int) -> int:
    """The power of a metric that grows like a squared Euclidean distance."""
    return 1 if metric in (_CHI2, _COSINE) else 2


def _leading_components(rows: np.ndarray) -> np.ndarray:
    rows = np.vstack([rows, np.zeros_like(rows[:1])])  # PCA refuses a single row.
    pca = PCA(min(_MAX_WIDTH - 1, *rows.shape), iterated_power=1, random_state=0)
    with np.errstate(invalid="ignore"):  # Equal rows have no variance to divide by.
        shares = pca.fit(rows).explained_variance_ratio_.cumsum()
    needed = max(int(np.sum(shares < _KEPT_VARIANCE)) + 2, _MIN_WIDTH)
    return pca.components_[: needed + -needed % WIDTH_STEP - 1]


@kernel(fastmath={"reassoc", "contract", "nsz"})
def project(metric: int, X: np.ndarray, projection: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's int8 vector, and the step that it counts in. No row's depends on another's."""
    centre, basis, residual_axis, constants = projection
    width, single = basis.shape[1], np.float32
    vectors, steps = np.empty((len(X), width), np.int8), np.empty(len(X), single)
    x, z = np.zeros(len(basis), single), np.empty(width, single)
    for i in range(len(X)):
        row, length, outside = X[i], 0.0, 0.0
        for f in range(len(row) if metric == _COSINE else 0):
            length += np.float64(row[f]) ** 2
        factor = 1 / math.sqrt(length) if length > 0 else 1.0
        for f in range(len(row)):
            value = math.sqrt(single(row[f])) if metric == _CHI2 else row[f] * factor
            value = min(max((value - centre[f]) * constants[0], -_LARGEST), _LARGEST)
            x[f] = value / _BASIS_UNIT
            outside += value * value
        z[:] = 0
        for f in range(0, len(basis), 4):
            a, b, c, d = x[f], x[f + 1], x[f + 2], x[f + 3]
            A, B, C, D = basis[f], basis[f + 1], basis[f + 2], basis[f + 3]
            for j in range(width):
                z[j] += a * single(A[j]) + b * single(B[j]) + c * single(C[j]) + d * single(D[j])
        for j in range(width):
            outside -= z[j] * z[j]
        residual = single(math.sqrt(max(outside, 0.0)) - constants[1])
        for j in range(width):
            z[j] += residual * residual_axis[j]
        steps[i] = step = largest_magnitude(z) / single(127)
        for j in range(width):
            vectors[i, j] = np.int32(np.rint(z[j] / step))
    return vectors, steps


@kernel(_nrt=False)
def largest_magnitude(values: np.ndarray) -> np.float32:
    """At least 1e-19. Floats are compared by their bits, since only that loop vectorises."""
    bits, largest = values.view(np.int32), np.int32(0x20000000)
    for j in range(len(bits)):
        largest = max(largest, np.int32(bits[j] & 0x7FFFFFFF))
    return np.int32(largest).view(np.float32)
