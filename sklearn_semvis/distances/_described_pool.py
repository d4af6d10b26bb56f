"""A pool as a projection reads it: in batches, under any descriptor, without storing the rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from .._utils import row_blocks, sample_for_pairs, sample_per_class, signed_root
from ..descriptors import GISTTransformer, ImageTransformer, describe
from ..images import UnreadableImageError, are_images, image_key
from ..pool import BackgroundPool
from ..pool._build import Job
from ..pool._cache import Arrays
from ..pool._copies import find_copies
from ..pool._derive import Origin, shared_fit
from ..pool._extractors import is_same_extractor, thaw
from ._looks import LOOKS
from ._scatter import ClassSums

MAX_BLOCK_COLUMNS = 5000  # 100 MB of products.
MIN_PER_CATEGORY = 50  # In a sample of a large pool. With fewer, a category's mean is mostly noise.
MAX_CATEGORIES = 2000  # In such a sample, since each takes a row of sums.
HELD_OUT_CATEGORIES, HELD_OUT_IMAGES = 40, 800
_BATCH_ROWS, _PROBE_ROWS = 1024, 100


class DescribedPool:
    """Up to ``max_images`` of a pool, as ``extractor`` or else its own extractor describes them."""

    def __init__(
        self,
        pool: BackgroundPool,
        extractor: Any,
        max_images: int | None,
        n_jobs: int | None,
        verbose: bool,
    ) -> None:
        self.pool = pool
        self.extractor: Any = pool.extractor
        self._n_jobs, self._verbose = n_jobs, verbose
        self._stored = extractor is None or (
            pool.extractor is not None and is_same_extractor(pool.extractor, extractor)
        )
        name = "own"
        if not self._stored:
            if pool.images is None:
                raise ValueError(
                    "This pool holds features without their images, so no other extractor can "
                    "describe them. Set extractor=None, or make it with BackgroundPool.build."
                )
            with self._reading_images():
                self.extractor = shared_fit(pool, extractor, n_jobs)
                name = Origin.of(pool, self.extractor, True, "auto").key
        self.rows = _sample(pool, max_images)
        self.categories = np.unique(pool.codes[self.rows])
        self._probe = self.rows[:: -(-len(self.rows) // _PROBE_ROWS)]
        self.key = f"{name} {len(self.rows)} {max_images if len(self.rows) < len(pool) else ''}"

    @cached_property
    def rooted(self) -> bool:
        """Whether features are histograms, whose square roots suit a linear method better."""
        if self._stored:
            return self.pool.metric == "chi2"

        def check() -> Arrays:
            return {"rooted": np.array([all(rows.min() >= 0 for rows in self._read(self._probe))])}

        return bool(self.pool.cached(f"non-negative {self.key}", check)["rooted"][0])

    def batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """These rows, as square roots if ``rooted``, and their places in ``categories``."""
        done = 0
        for features in self._read(rows):
            codes = self.pool.codes[rows[done : done + len(features)]]
            yield signed_root(features) if self.rooted else features, self._places(codes)
            done += len(features)

    def learn(
        self, settings: tuple[int, float, float], without: np.ndarray, ignored: Any = ()
    ) -> Arrays:
        """The pool's mean row, and the ``discriminant`` and ``variations`` of its categories."""

        def solve() -> Arrays:
            sums = self._sums(without)
            return (
                sums.discriminant(*settings, self._places(ignored))
                | sums.variations()
                | {"mean": sums.mean()}
            )

        # Each training set has its own copies, so only the usual case, with none, is kept.
        if len(without) or len(ignored):
            return solve()
        return self.pool.cached(f"projection 2 {self.key} {settings}", solve)

    def _sums(self, without: np.ndarray) -> ClassSums:
        """The sums over all rows, which are cached, less those ``without``."""

        def compute() -> Arrays:
            first, _ = next(self.batches(self._probe))
            blocks = self._blocks(first.shape[1])
            empty = ClassSums.empty(first.mean(axis=0), len(self.categories), blocks)
            return empty.updated(self.batches(self.rows), 1).arrays

        arrays = self.pool.cached(f"class sums 1 {self.key}", compute)
        sums = ClassSums(arrays, self._blocks(len(arrays["origin"])))
        return sums.updated(self.batches(without), -1) if len(without) else sums

    def copies(self, X: Any) -> np.ndarray:
        """The rows that are copies of ``X``, going by the features that the pool stores."""
        pool = self.pool
        if are_images(X):
            if pool.extractor is None:  # It was a user's own, which a pool does not store.
                with self._reading_images():
                    pool = pool.with_extractor(GISTTransformer(), n_jobs=self._n_jobs)
            X = describe(pool.extractor, X, n_jobs=self._n_jobs)
        elif not self._stored:
            raise ValueError(
                "Copies are found by the pool's own features, which cannot be had from those of "
                "another extractor. Fit on images, or set exclude_copies=False."
            )
        found = find_copies(pool, np.asarray(X), n_jobs=self._n_jobs)[1]
        return np.intersect1d(found, self.rows)

    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Up to half of the categories, those with pairs first, and a sample of their rows."""
        codes = self.pool.codes[self.rows]
        present, sizes = np.unique(codes, return_counts=True)
        order = np.lexsort([np.random.default_rng(0).random(len(sizes)), sizes < 2])
        held = present[order[: min(HELD_OUT_CATEGORIES, max(2, len(present) // 2))]]
        members = self.rows[np.isin(codes, held)]
        return held, members[sample_for_pairs(self.pool.codes[members], HELD_OUT_IMAGES)]

    def look_shifts(self) -> np.ndarray | None:
        """How the mean row moves with each of the ``LOOKS``, if the images are described here."""
        # A user's own extractor may take only paths, or one size.
        if self._stored or not isinstance(thaw(self.extractor), ImageTransformer):
            return None

        def measure() -> Arrays:
            images: Any = self.pool.images
            originals = [images[row] for row in self._probe.tolist()]
            versions = [originals, *(list(map(look, originals)) for look in LOOKS)]
            rows = np.array([describe(self.extractor, v, n_jobs=self._n_jobs) for v in versions])
            means = (signed_root(rows) if self.rooted else rows).mean(axis=1)
            return {"shifts": means[1:] - means[0]}

        with self._reading_images():
            return self.pool.cached(f"looks 1 {self.key}", measure)["shifts"]

    @contextmanager
    def _reading_images(self) -> Iterator[None]:
        """Explain a failure if the images are gone. Until then, the cache may make up for them."""
        try:
            yield
        except ValueError as error:
            if has_images(self.pool):
                raise
            raise UnreadableImageError(
                f"The pool's images must be described, but they are not there. {error}\nPut them "
                "back, or set extractor=None to use the features that the pool stores."
            ) from error

    def _places(self, codes: Any) -> Any:
        return np.searchsorted(self.categories, codes)

    def _read(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        if self._stored:
            for block in row_blocks(len(rows), 16 * self.pool.n_features, max_rows=4 * _BATCH_ROWS):
                yield self.pool.take(rows[block])
            return
        images: Any = self.pool.images
        verbose = self._verbose and len(rows) > _BATCH_ROWS
        job = Job([images[row] for row in rows.tolist()], rows, _BATCH_ROWS, self._n_jobs, verbose)
        with self._reading_images():
            for chunk in job.chunks(self.extractor, recorded=images.checksums[rows]):
                yield chunk.rows

    def _blocks(self, n_columns: int) -> Sequence[slice]:
        # The pool's mirror images are as good examples as its own. With them, the columns that a
        # mirror negates average to zero in every category, and so separate none.
        known = getattr(thaw(self.extractor), "symmetric_blocks", lambda: [slice(0, n_columns)])
        blocks: list[slice] = []
        for block in known():
            n_parts = -(-(block.stop - block.start) // MAX_BLOCK_COLUMNS)
            edges = np.linspace(block.start, block.stop, n_parts + 1).astype(int).tolist()
            blocks += map(slice, edges, edges[1:])
        return blocks


def has_images(pool: BackgroundPool) -> bool:
    """Whether a pool's images can be described anew. A pool often travels without them."""
    if pool.images is None:
        return False
    try:
        image_key(pool.images[0])
    except UnreadableImageError:
        return False
    return True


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
