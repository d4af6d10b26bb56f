"""Short int8 codes whose Euclidean distance ranks rows nearly as the pool's metric does."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.stats import ortho_group
from sklearn.utils.extmath import randomized_svd

from .._utils import CODE_STEP

CODE_BYTES = 128


def euclidean_form(X: np.ndarray, metric: str) -> np.ndarray:
    """A new array whose rows' Euclidean distances follow ``metric``."""
    if metric == "chi2":
        return np.sqrt(X)  # H² ≤ χ² ≤ 2 H², where H² = Σ (√x - √y)².
    if metric == "cosine":
        lengths = np.sqrt(np.einsum("ij,ij->i", X, X, dtype=np.float64))
        return X / np.maximum(lengths, 1e-37).astype(X.dtype)[:, None]
    return X.copy()


class Codes(NamedTuple):
    """Each row's int8 values, and half the sum of their squares and its squared residual."""

    values: np.ndarray
    norms: np.ndarray

    def take(self, rows: np.ndarray) -> "Codes":
        return Codes(self.values[rows], self.norms[rows])

    @classmethod
    def joined(cls, blocks: Iterable["Codes"]) -> "Codes":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))


class Encoder(NamedTuple):
    """The principal components, rotated and rounded to int8.

    A random rotation evens out their variances, so that one step size suits them all. The
    residuals of two rows are nearly orthogonal, so each adds its square to their squared distance.
    """

    mean: np.ndarray
    scale: np.ndarray  # From the features' unit to the codes'.
    basis: np.ndarray
    largest_residual: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray, metric: str) -> "Encoder":
        rows = euclidean_form(sample, metric)
        mean = rows.mean(axis=0, dtype=np.float64)
        rows -= mean.astype(rows.dtype)
        largest = max(float(np.abs(rows).max()), 1e-30)
        rows /= largest
        rank = min(CODE_BYTES, *rows.shape)
        components = randomized_svd(rows, rank, n_oversamples=32, n_iter=1, random_state=0)[2]
        basis = components.T @ ortho_group.rvs(rank + -rank % CODE_STEP, random_state=0)[:rank]
        inside = rows @ basis.astype(rows.dtype)
        # Rare outliers are clipped rather than allowed to coarsen every other code.
        gain = 127 / max(1.5 * float(np.quantile(np.abs(inside).max(axis=1), 0.99)), 1e-6)
        residual = np.quantile(_squares(rows) - _squares(inside), [0.99]) * gain**2
        return cls(mean, np.array([gain / largest]), basis, residual.clip(0, 2**28))

    def encode(self, X: np.ndarray, metric: str) -> Codes:
        """The codes of X, computed in its precision."""
        with np.errstate(over="ignore", invalid="ignore"):
            mean, scale, basis, largest = (array.astype(X.dtype, copy=False) for array in self)
            rows = euclidean_form(X, metric)
            rows -= mean
            rows *= scale
            inside = rows @ basis
            residuals = _squares(rows) - _squares(inside)
        # Unlike clip, fmin and fmax also replace the NaN of a row that overflowed.
        values = np.fmax(np.fmin(np.rint(inside), 127), -127)
        norms = (_squares(values) + np.fmax(np.fmin(residuals, largest), 0)) / 2
        return Codes(values.astype(np.int8), norms.astype(np.int32))


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
