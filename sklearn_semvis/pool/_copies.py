"""A query's neighbours, and which are copies of it: rescaled, recompressed or the same file."""

from typing import Any

import numpy as np

from .._utils import row_blocks, sample_for_pairs, sample_per_class
from ..copies import CLEAR, COPY_DEPTH, IDENTICAL, LIKELY, MAX_COPIES, beyond_chance, leading_copies
from ..descriptors import cached_rows
from ..pairwise import paired_distances
from ._handle import BackgroundPool

# Every search goes this deep, or a multiple: the paper's k = 400, with room for copies.
_BASE_DEPTH = 432


def cached_neighbors(
    pool: BackgroundPool,
    X: np.ndarray,
    at_least: int,
    algorithm: str = "auto",
    **options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices of ``at_least`` neighbours of each row, or of the whole pool.

    Each row is searched once, however many folds and values of k ask for it.
    The depth follows from ``at_least`` alone, never from what is cached already, so that an
    approximate search gives the same answer whatever ran before it.
    """
    depth = _BASE_DEPTH
    while depth < at_least:
        depth *= 4
    depth = min(depth, len(pool))
    X = np.ascontiguousarray(X, dtype=np.float32)

    def search(missing: list[Any]) -> np.ndarray:
        found = np.empty((len(missing), depth), [("distance", np.float32), ("index", np.int64)])
        found["distance"], found["index"] = pool.kneighbors(
            np.array(missing), depth, algorithm=algorithm, check=False, **options
        )
        return found

    job = pool.fingerprint, pool.metric, algorithm, depth
    found = cached_rows(job, list(X), search, batch_size=len(X), on_disk=False)
    return found["distance"], found["index"]


def count_copies(
    pool: BackgroundPool, distances: np.ndarray, indices: np.ndarray, *, ratio: float = LIKELY
) -> np.ndarray:
    """How many of each query's leading neighbours in the pool are its copies."""
    if pool.metric in ("l1", "l2") and ratio != IDENTICAL:
        ratio **= 0.5  # These grow in proportion to a difference, and the others with its square.
    measured = pool.cached("spreads of categories", lambda: _category_spreads(pool))
    spreads = measured["spreads"][pool.codes[indices[:, :MAX_COPIES]]]
    return leading_copies(distances, spreads, measured["usual"].item(), ratio)


def find_copies(
    pool: BackgroundPool, X: np.ndarray, *, clear_only: bool = False, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the features ``X``, and the rows of the pool that are their copies."""
    distances, indices = cached_neighbors(pool, X, COPY_DEPTH, n_jobs=n_jobs)
    ratio = beyond_chance(CLEAR, pool.n_features) if clear_only else LIKELY
    counts = count_copies(pool, distances, indices, ratio=ratio)
    is_copy = np.arange(indices.shape[1]) < counts[:, None]
    return np.nonzero(is_copy)[0], indices[is_copy]


def _category_spreads(pool: BackgroundPool) -> dict[str, np.ndarray]:
    """The distance between two images of one category: in a typical one, and in each."""
    distances, _ = _within_categories(pool, sample_for_pairs(pool.codes, 1000))
    usual = np.median(distances) if len(distances) else np.inf
    spreads = np.full(len(pool.classes), usual)
    # In a larger category, the neighbour nine places on is itself a member, and sets the scale.
    small = np.flatnonzero((pool.class_counts <= COPY_DEPTH)[pool.codes])
    chosen = small[sample_per_class(pool.codes[small], 6, np.random.default_rng(0))]
    distances, codes = _within_categories(pool, chosen)
    present, starts = np.unique(codes, return_index=True)
    spreads[present] = [np.median(group) for group in np.split(distances, starts)[1:]]
    return {"usual": np.array([usual]), "spreads": spreads}


def _within_categories(pool: BackgroundPool, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance from each of these rows to the next of its category, and that category."""
    rows = rows[np.argsort(pool.codes[rows], kind="stable")]
    same = np.diff(pool.codes[rows]) == 0
    first, second = rows[:-1][same], rows[1:][same]
    distances = np.empty(len(first))
    for block in row_blocks(len(first), 8 * pool.n_features, max_rows=2048):
        pair = pool.take(first[block]), pool.take(second[block])
        distances[block] = paired_distances(*pair, metric=pool.metric)
    return distances, pool.codes[first]
