"""The statistics of a pool's categories, gathered in one pass and kept in the pool's cache."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._utils import Arrays, content_key, sample_per_class, signed_root, unfreeze
from ...pool import BackgroundPool, PoolReader
from .._plain import Step, by_block, step
from ._discriminant import ClassSums

MAX_BLOCK_COLUMNS = 5000  # 100 MB of products.
MIN_PER_CATEGORY = 50  # In a sample of a large pool. With fewer, a category's mean is mostly noise.
MAX_CATEGORIES = 2000  # In such a sample, since each takes a row of sums.
_PROBE_ROWS = 100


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
        mean, components, strengths, *factors = map(
            np.array, self.reader.cached(key, solve).values()
        )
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
