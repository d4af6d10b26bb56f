"""Linear discriminant analysis of a pool, from sums that are gathered once and kept in its cache.

Rows can be added to the sums and removed from them, so leaving some out needs no second pass.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ..._utils import (
    Arrays,
    content_key,
    group_sums,
    leading_axes,
    sample_per_class,
    signed_root,
    unfreeze,
)
from ...pool import BackgroundPool, PoolReader
from .._plain import Step, by_block, step
from .._whitened import whitening_factor

MAX_BLOCK_COLUMNS = 5000  # 100 MB of products.
MIN_PER_CATEGORY = 50  # In a sample of a large pool. With fewer, a category's mean is mostly noise.
MAX_CATEGORIES = 2000  # In such a sample, since each takes a row of sums.
_PROBE_ROWS = 100
_ROUNDING = 1e-4  # A float32 scatter matrix errs by less than this share of its mean eigenvalue.
_COLUMNS_PER_DIRECTION = 30  # Whitening shrinks one direction for this many columns.
_WHITENING_SHRINKAGE = 4  # Its ridge is this many times the mean eigenvalue.


class Discriminant(NamedTuple):
    """What a pool's categories teach: see the attributes of `PoolProjection`."""

    mean: np.ndarray
    components: np.ndarray
    strengths: np.ndarray
    within_factors: list[np.ndarray]

    def projecting(self) -> list[Step]:
        columns = step("columns", start=0, stop=self.components.shape[1])
        return [columns, step("project", axes=self.components)]

    def whitening(self) -> list[Step]:
        sizes = [factor.shape[1] for factor in self.within_factors]
        branches = [[step("stretch", axes=factor, gain=-1)] for factor in self.within_factors]
        return [by_block([*sizes, len(self.mean) - sum(sizes)], [*branches, []])]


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
            size = block.stop - block.start
            arrays[f"products{k}"] = np.zeros((size, size), np.float32, order="F")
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


class PoolStatistics:
    """Up to ``max_images`` of the rows that ``reader`` gives, and their discriminant."""

    def __init__(
        self, reader: PoolReader, max_images: int | None, settings: tuple[int, float, float]
    ) -> None:
        self.reader, self.pool, self.settings = reader, reader.pool, settings
        self.rows = _sample(self.pool, max_images)
        self.categories = np.unique(self.pool.codes[self.rows])
        self.probe = self.rows[:: -(-len(self.rows) // _PROBE_ROWS)]  # A few, evenly spread.
        self.key = len(self.rows), max_images if len(self.rows) < len(self.pool) else "all"

    @cached_property
    def square_root(self) -> bool:
        """Whether features are histograms, whose square roots suit a linear method better."""
        if self.reader.is_stored:
            return self.pool.metric == "chi2"

        def lowest() -> Arrays:
            return {"lowest": self.reader.take(self.probe).min(keepdims=True)}

        return bool(self.reader.cached(("lowest value", *self.key), lowest)["lowest"].item() >= 0)

    def normalised(self, features: np.ndarray) -> np.ndarray:
        return signed_root(features) if self.square_root else features

    def discriminant(self, without: np.ndarray, ignored: ArrayLike = ()) -> Discriminant:
        """Learn without these rows, and separate all but the ``ignored`` categories."""

        def solve() -> Arrays:
            sums = self.sums()
            if len(without):
                self._add(sums := sums.copy(), without, -1)
            ignored_places = np.searchsorted(self.categories, ignored)
            found = sums.mean(), *sums.discriminant(*self.settings, ignored_places)
            return {str(n): array for n, array in enumerate([*found, *sums.within_factors()])}

        key = "discriminant", *self.key, self.settings, content_key(without, ignored)
        arrays = self.reader.cached(key, solve)
        mean, components, strengths, *factors = map(np.array, arrays.values())
        return Discriminant(mean, components, strengths, factors)

    def sums(self) -> ClassSums:
        """The sums over all rows."""

        def compute() -> Arrays:
            origin = self.normalised(self.reader.take(self.probe)).mean(axis=0)
            sums = ClassSums.empty(origin, len(self.categories), self._blocks(len(origin)))
            self._add(sums, self.rows, 1)
            return sums.arrays

        arrays = self.reader.cached(("class sums", *self.key), compute)
        return ClassSums(arrays, self._blocks(len(arrays["origin"])))

    def _add(self, sums: ClassSums, rows: np.ndarray, sign: int) -> None:
        def add_batch(features: np.ndarray, batch: np.ndarray) -> None:
            places = np.searchsorted(self.categories, self.pool.codes[batch])
            sums.add(self.normalised(features), places, sign)

        self.reader.read(rows, add_batch)

    def _blocks(self, n_columns: int) -> list[slice]:
        # The pool's mirror images are as good examples as its own. With them, the columns that a
        # mirror negates average to zero in every category, and so separate none.
        symmetric = getattr(unfreeze(self.reader.extractor), "symmetric_blocks", None)
        blocks: list[slice] = []
        for block in symmetric() if symmetric else [slice(0, n_columns)]:
            n_parts = -(-(block.stop - block.start) // MAX_BLOCK_COLUMNS)
            edges = np.linspace(block.start, block.stop, n_parts + 1).astype(int).tolist()
            blocks += map(slice, edges, edges[1:])
        return blocks


def _sample(pool: BackgroundPool, max_images: int | None) -> np.ndarray:
    """Sorted rows: equally many from each category, or from some of the larger categories."""
    if max_images is None or (len(pool) <= max_images and len(pool.classes) <= MAX_CATEGORIES):
        return np.arange(len(pool))
    rng = np.random.default_rng(0)
    sizes = np.minimum(pool.class_counts, MIN_PER_CATEGORY)
    order = np.lexsort([rng.random(len(sizes)), -sizes])
    chosen = order[: np.clip(np.sum(np.cumsum(sizes[order]) <= max_images), 2, MAX_CATEGORIES)]
    members = np.flatnonzero(np.isin(pool.codes, chosen))
    per_class = max(max_images // len(chosen), min(MIN_PER_CATEGORY, max_images // 2))
    return members[sample_per_class(pool.codes[members], per_class, rng)]
