"""Short int8 codes whose Euclidean distance ranks rows nearly as the pool's metric does."""

from typing import NamedTuple

import numpy as np
from scipy.stats import ortho_group
from sklearn.utils.extmath import randomized_svd

CODE_BYTES = 128
# Two rows' parts outside the principal subspace are far from parallel, so their lengths say only
# so much about the distance between them.
_RESIDUAL_WEIGHT = 0.7


def _euclidean_form(X: np.ndarray, metric: str) -> np.ndarray:
    """A new array whose rows' Euclidean distances follow ``metric``."""
    if metric == "chi2":
        return np.sqrt(X)  # H² ≤ χ² ≤ 2 H², where H² = Σ (√x - √y)².
    if metric == "cosine":
        lengths = np.sqrt(np.einsum("ij,ij->i", X, X, dtype=np.float64))
        return X / np.maximum(lengths, 1e-37).astype(X.dtype)[:, None]
    return X.copy()


class Encoder(NamedTuple):
    """Principal components and the length of what they leave, turned and rounded to int8.

    A random rotation evens out the components' variances, so that one step size suits them all.
    """

    mean: np.ndarray
    scale: np.ndarray  # Keeps squares within float32, whatever the features' unit.
    basis: np.ndarray
    rotation: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray, metric: str) -> "Encoder":
        rows = _euclidean_form(sample, metric).astype(np.float64)
        mean = rows.mean(axis=0)
        rows -= mean
        scale = 1 / max(np.abs(rows).max(), 1e-37)
        rank = min(CODE_BYTES - 1, *rows.shape)
        scaled = (rows * scale).astype(np.float32)
        basis = randomized_svd(scaled, rank, n_oversamples=32, n_iter=3, random_state=0)[2].T
        width = rank + 1 + (rank + 1) % 2  # Even, since the scan takes components in twos.
        rotation = ortho_group.rvs(width, random_state=0)[: rank + 1]
        encoder = cls(mean, np.array([scale]), np.ascontiguousarray(basis, np.float64), rotation)
        # Rare outliers are clipped rather than allowed to coarsen every other code.
        reach = 1.5 * np.quantile(np.abs(encoder.project(sample, metric)).max(axis=1), 0.99)
        return encoder._replace(rotation=rotation * 127 / max(reach, 1e-30))

    def project(self, X: np.ndarray, metric: str) -> np.ndarray:
        """Codes before rounding, in X's precision."""
        mean, scale, basis, rotation = (array.astype(X.dtype, copy=False) for array in self)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = _euclidean_form(X, metric)
            rows -= mean
            rows *= scale
            inside = rows @ basis
            outside = np.einsum("ij,ij->i", rows, rows) - np.einsum("ij,ij->i", inside, inside)
            residual = _RESIDUAL_WEIGHT * np.sqrt(np.maximum(outside, 0))
            return np.column_stack([inside, residual]) @ rotation

    def encode(self, X: np.ndarray, metric: str) -> np.ndarray:
        # fmin and fmax also replace the NaN of a row that overflowed.
        return np.fmax(np.fmin(np.rint(self.project(X, metric)), 127), -127).astype(np.int8)
