"""Within-class whitening (Hatch et al., 2006), at low rank so that it suits wide rows.

With ``W`` the within-class covariance, rows are multiplied by ``(I + W / ridge) ** -0.5``. That
matrix is ``I - DᵀD``, where ``D`` has a row for each leading eigenvector of ``W``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._utils import group_sums, unit_rows
from ._plain import Step, step


@dataclass(frozen=True)
class Whitening:
    """Centres rows, whitens them, and scales them to unit length."""

    mean: np.ndarray
    factors: Sequence[np.ndarray] = ()

    @classmethod
    def fit(
        cls, X: np.ndarray, codes: np.ndarray, mean: np.ndarray, shrinkage: float, max_rank: int
    ) -> Self:
        """Learn from rows and their classes.

        The ridge is ``shrinkage`` times one row's mean squared residual, and the scatter is summed
        over the rows. So the more rows there are, the stronger the whitening is.
        """
        rows = unit_rows(X - mean)
        residuals = rows - class_means(rows, codes)[codes]
        ridge = shrinkage * float(np.vdot(residuals, residuals)) / len(X)
        return cls(mean, [whitening_factor(*leading_axes(residuals.T, max_rank), ridge)])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return unit_rows(whiten_in_place(X - self.mean, self.factors))

    def plain_steps(self) -> list[Step]:
        centring = step("add", values=-self.mean)
        return [centring, whitening_step(self.factors, len(self.mean)), step("unit")]


def whitening_factor(variances: np.ndarray, axes: np.ndarray, ridge: float) -> np.ndarray:
    """The matrix ``D``, from eigenvalues of the within-class covariance and their vectors."""
    removed = 1 - np.sqrt(ridge / (ridge + variances))
    return np.ascontiguousarray((axes * np.sqrt(removed)).T, np.float32)


def whiten_in_place(X: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply consecutive blocks of columns by ``I - DᵀD``, with one factor ``D`` for each."""
    start = 0
    for factor in factors:
        block = X[:, start : start + factor.shape[1]]
        block -= (block @ factor.T) @ factor
        start += factor.shape[1]
    return X


def whitening_step(factors: Sequence[np.ndarray], n_columns: int) -> Step:
    """The plain form of `whiten_in_place`."""
    branches, start = [], 0
    for factor in factors:
        columns = step("columns", start=start, stop=(start := start + factor.shape[1]))
        branches.append([columns, step("stretch", axes=factor, gain=-1)])
    return step("join", branches=[*branches, [step("columns", start=start, stop=n_columns)]])


def class_means(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return group_sums(X, codes, codes.max() + 1) / np.bincount(codes)[:, None].astype(X.dtype)


def leading_axes(columns: np.ndarray, at_most: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of ``columns @ columns.T`` that are not zero, and their vectors."""
    tall = columns.shape[0] > columns.shape[1]
    gram = columns.T @ columns if tall else columns @ columns.T
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    kept = np.flatnonzero(values > max(1e-6 * values[-1], 0))[::-1][:at_most]
    values, vectors = values[kept], vectors[:, kept]
    vectors = columns @ (vectors / np.sqrt(values)).astype(columns.dtype) if tall else vectors
    # An eigenvector's sign is arbitrary, and would otherwise vary with rounding.
    return values, vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(kept))])
