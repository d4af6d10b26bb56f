"""Short int8 codes whose Euclidean distance ranks rows nearly as the pool's metric does."""

from typing import NamedTuple

import numpy as np
from scipy.stats import ortho_group
from sklearn.utils.extmath import randomized_svd

from ._shortlist_simd import CODE_STEP

CODE_BYTES = 128


def _euclidean_form(X: np.ndarray, metric: str) -> np.ndarray:
    """A new array whose rows' Euclidean distances follow ``metric``."""
    if metric == "chi2":
        return np.sqrt(X)  # H² ≤ χ² ≤ 2 H², where H² = Σ (√x - √y)².
    if metric == "cosine":
        lengths = np.sqrt(np.einsum("ij,ij->i", X, X, dtype=np.float64))
        return X / np.maximum(lengths, 1e-37).astype(X.dtype)[:, None]
    return X.copy()


class Encoder(NamedTuple):
    """The principal components, turned and rounded to int8.

    A random rotation evens out their variances, so that one step size suits them all.
    """

    mean: np.ndarray
    scale: np.ndarray  # Apart from the basis, so that both fit float32 in any unit of features.
    basis: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray, metric: str) -> "Encoder":
        rows = _euclidean_form(sample, metric)
        mean = rows.mean(axis=0, dtype=np.float64)
        rows -= mean.astype(rows.dtype)
        scale = 1 / max(float(np.abs(rows).max()), 1e-37)
        rows *= scale
        rank = min(CODE_BYTES, *rows.shape)
        components = randomized_svd(rows, rank, n_oversamples=32, n_iter=2, random_state=0)[2]
        basis = components.T @ ortho_group.rvs(rank + -rank % CODE_STEP, random_state=0)[:rank]
        # Rare outliers are clipped rather than allowed to coarsen every other code.
        reach = 1.5 * np.quantile(np.abs(rows @ basis.astype(rows.dtype)).max(axis=1), 0.99)
        return cls(mean, np.array([scale]), basis * 127 / max(reach, 1e-30))

    def encode(self, X: np.ndarray, metric: str) -> np.ndarray:
        """The codes of X, computed in its precision."""
        mean, scale, basis = (array.astype(X.dtype, copy=False) for array in self)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = _euclidean_form(X, metric)
            rows -= mean
            rows *= scale
            codes = np.rint(rows @ basis)
        # Unlike clip, these also replace the NaN of a row that overflowed.
        return np.fmax(np.fmin(codes, 127), -127).astype(np.int8)
