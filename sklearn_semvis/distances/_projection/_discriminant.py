"""Linear discriminant analysis from running sums, so that rows can be added and removed."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ..._utils import Arrays, group_sums, leading_axes
from .._whitened import whitening_factor

_ROUNDING = 1e-4  # A float32 scatter matrix errs by less than this share of its mean eigenvalue.
_COLUMNS_PER_DIRECTION = 30  # Whitening shrinks one direction for this many columns.
_WHITENING_SHRINKAGE = 4  # Its ridge is this many times the mean eigenvalue.


class ClassSums:
    """Counts and sums by category, and the products of the columns within each of some blocks.

    Columns of different blocks are taken to be uncorrelated within a category, so that memory
    grows with the number of columns and not with its square.
    """

    def __init__(self, arrays: Arrays, blocks: Sequence[slice]) -> None:
        self.arrays, self.blocks = dict(arrays), blocks

    @classmethod
    def empty(cls, origin: np.ndarray, n_classes: int, blocks: Sequence[slice]) -> Self:
        """Sums about ``origin``, which should lie among the rows so that little cancels."""
        arrays: Arrays = {
            "origin": origin.astype(np.float32),
            "counts": np.zeros(n_classes, np.int64),
            "sums": np.zeros((n_classes, len(origin))),
        }
        for k, block in enumerate(blocks):
            arrays[f"products{k}"] = np.zeros(
                (block.stop - block.start,) * 2, np.float32, order="F"
            )
        return cls(arrays, blocks)

    def copy(self) -> "ClassSums":
        return ClassSums({k: np.array(v, order="F") for k, v in self.arrays.items()}, self.blocks)

    def add(self, rows: np.ndarray, codes: np.ndarray, sign: int) -> None:
        """Add rows of these categories (``sign`` is 1), or take them away (-1)."""
        rows = rows - self.arrays["origin"]
        present, position, counts = np.unique(codes, return_inverse=True, return_counts=True)
        self.arrays["counts"][present] += sign * counts
        self.arrays["sums"][present] += sign * group_sums(rows, position, len(present))
        for k, block in enumerate(self.blocks):  # In place, and the upper triangle alone.
            products = self.arrays[f"products{k}"]
            linalg.blas.ssyrk(sign, rows[:, block].T, beta=1, c=products, overwrite_c=True)

    def mean(self) -> np.ndarray:
        """The mean of all rows."""
        shift = self.arrays["sums"].sum(axis=0) / self.arrays["counts"].sum()
        return (self.arrays["origin"] + shift).astype(np.float32)

    def discriminant(
        self, n_components: int, shrinkage: float, power: float, ignored: ArrayLike = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """The directions that best separate the categories but those ``ignored``, and each ``λ``.

        They solve ``B v = λ (W + ridge) v``, and each is scaled by ``λ ** power``.
        """
        present = np.flatnonzero(self.arrays["counts"])
        counts = self.arrays["counts"][present, None]
        means = self.arrays["sums"][present, : self.blocks[-1].stop] / counts
        used = ~np.isin(present, ignored)
        shares = counts[used] / counts[used].sum()
        offsets = np.sqrt(shares) * (means[used] - np.sum(shares * means[used], axis=0))
        factors, whitened = [], []
        for k, block in enumerate(self.blocks):
            within, variance = self._within(k)
            ridge = shrinkage * variance / len(within) if variance else 1
            within[np.diag_indices(len(within))] += ridge
            factor = linalg.cholesky(within, overwrite_a=True, check_finite=False)
            spread = linalg.solve_triangular(factor, offsets[:, block].T.astype("f4"), trans="T")
            # Whitening would equalise the blocks, so each is weighted by its variance again.
            gain = np.float32(np.sqrt(variance / (np.sum(spread**2) or 1)))
            factors.append((factor, gain))
            whitened.append(spread * gain)
        strengths, axes = leading_axes(np.vstack(whitened), min(n_components, used.sum() - 1))
        strengths = strengths / strengths[:1]
        axes = (axes * strengths**power).astype(np.float32)
        total = np.sqrt(np.mean([gain**2 for _, gain in factors])) or 1
        parts = [
            linalg.solve_triangular(factor, axes[block]) * (gain / total)
            for block, (factor, gain) in zip(self.blocks, factors, strict=True)
        ]
        return np.ascontiguousarray(np.vstack(parts).T), strengths

    def within_factors(self) -> list[np.ndarray]:
        """For each block, the factor that whitens it within the categories."""
        found = []
        for k in range(len(self.blocks)):
            within, variance = self._within(k)
            size = len(within)
            rank = size // _COLUMNS_PER_DIRECTION
            basis = np.random.default_rng(0).standard_normal((size, rank + 1), np.float32)
            for _ in range(3):  # Subspace iteration (Halko et al., 2011).
                basis = linalg.qr(linalg.blas.ssymm(1, within, basis), mode="economic")[0]
            values, vectors = np.linalg.eigh(basis.T @ linalg.blas.ssymm(1, within, basis))
            ridge = _WHITENING_SHRINKAGE * variance / size or 1
            found.append(whitening_factor(values[1:].clip(0), basis @ vectors[:, 1:], ridge))
        return found

    def _within(self, k: int) -> tuple[np.ndarray, float]:
        """The upper triangle of a block's within-category covariance, and its trace."""
        counts, products = self.arrays["counts"], np.array(self.arrays[f"products{k}"], order="F")
        roots = self.arrays["sums"][:, self.blocks[k]] / np.sqrt(counts.clip(1))[:, None]
        scale = 1 / counts.sum()
        noise = _ROUNDING * scale * float(np.trace(products))
        within = linalg.blas.ssyrk(-scale, roots.T, beta=scale, c=products, overwrite_c=True)
        within[np.diag_indices(len(within))] += noise / len(within)
        return within, max(float(np.trace(within)), 0)
