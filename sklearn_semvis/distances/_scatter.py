"""Linear discriminant analysis from sums, to which rows can be added and from which taken away."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import linalg, sparse

from ..pool._cache import Arrays

Batches = Iterable[tuple[np.ndarray, np.ndarray]]  # Rows, and the category code of each.

_ROUNDING = 1e-4  # Of a float32 scatter matrix's mean eigenvalue, a safe bound on its errors.
_COLUMNS_PER_VARIATION, _VARIATION_SHRINKAGE = 30, 4


class ClassSums:
    """Counts and sums by category, and the products of the columns within each of some blocks.

    Columns of different blocks are taken to be uncorrelated within a category, so that memory
    grows with the number of columns and not with its square.
    """

    def __init__(self, arrays: Arrays, blocks: Sequence[slice]) -> None:
        self.arrays, self.blocks = dict(arrays), blocks

    @classmethod
    def empty(cls, origin: np.ndarray, n_classes: int, blocks: Sequence[slice]) -> "ClassSums":
        """Sums about ``origin``, which should lie among the rows so that little cancels."""
        arrays: Arrays = {
            "origin": origin.astype(np.float32),
            "counts": np.zeros(n_classes, np.int64),
            "sums": np.zeros((n_classes, len(origin))),
        }
        for k, block in enumerate(blocks):
            arrays[f"products{k}"] = np.zeros((block.stop - block.start,) * 2, np.float32)
        return cls(arrays, blocks)

    def updated(self, batches: Batches, sign: int) -> "ClassSums":
        """A copy with these rows added (1) or taken away (-1)."""
        arrays = {name: np.array(array, order="F") for name, array in self.arrays.items()}
        for rows, codes in batches:
            rows = rows - arrays["origin"]
            present, position, counts = np.unique(codes, return_inverse=True, return_counts=True)
            members = sparse.csr_array((np.ones_like(rows[:, 0]), (position, np.arange(len(rows)))))
            arrays["counts"][present] += sign * counts
            arrays["sums"][present] += sign * (members @ rows)
            for k, block in enumerate(self.blocks):  # In place, and the upper triangle alone.
                products = arrays[f"products{k}"]
                linalg.blas.ssyrk(sign, rows[:, block].T, beta=1, c=products, overwrite_c=True)
        return ClassSums(arrays, self.blocks)

    def mean(self) -> np.ndarray:
        """The mean of all rows."""
        shift = self.arrays["sums"].sum(axis=0) / self.arrays["counts"].sum()
        return (self.arrays["origin"] + shift).astype(np.float32)

    def discriminant(
        self, n_components: int, shrinkage: float, power: float, ignored: Sequence[int] = ()
    ) -> Arrays:
        """The directions that best separate the categories but those ``ignored``, as rows.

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
            within[np.diag_indices(len(within))] += shrinkage * variance / len(within) + (
                not variance
            )
            factor = linalg.cholesky(within, overwrite_a=True, check_finite=False)
            spread = linalg.solve_triangular(factor, offsets[:, block].T.astype("f4"), trans="T")
            # Each block keeps the weight that its variance gave it.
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
        return {"components": np.ascontiguousarray(np.vstack(parts).T), "strengths": strengths}

    def variations(self) -> Arrays:
        """For each block, the ``damping`` of the directions in which one category varies most."""
        found = {}
        for k in range(len(self.blocks)):
            within, variance = self._within(k)
            size = len(within)
            rank = size // _COLUMNS_PER_VARIATION
            basis = np.random.default_rng(0).standard_normal((size, rank + 1), np.float32)
            for _ in range(3):  # Subspace iteration (Halko et al., 2011).
                basis = linalg.qr(linalg.blas.ssymm(1, within, basis), mode="economic")[0]
            values, vectors = np.linalg.eigh(basis.T @ linalg.blas.ssymm(1, within, basis))
            ridge = _VARIATION_SHRINKAGE * variance / size or 1
            found[f"variations{k}"] = damping(values[1:].clip(0), basis @ vectors[:, 1:], ridge)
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


def damping(variances: np.ndarray, axes: np.ndarray, ridge: float) -> np.ndarray:
    """Rows ``D`` for which ``I - DᵀD`` is ``(I + covariance / ridge) ** -0.5``."""
    removed = 1 - np.sqrt(ridge / (ridge + variances))
    return np.ascontiguousarray((axes * np.sqrt(removed)).T, np.float32)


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
