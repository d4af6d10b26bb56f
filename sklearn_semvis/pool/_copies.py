"""A query's neighbours, and which are copies of it: rescaled, recompressed or the same file."""

import hashlib
from typing import Any

import numpy as np

from .._utils import MEMORY, row_blocks, sample_for_pairs, sample_per_class, standardised
from ..pairwise import paired_distances, pairwise_distances
from ._handle import BackgroundPool

# Every search goes this deep, or a multiple: the paper's k = 400, with room for copies.
_BASE_DEPTH = 432
MAX_COPIES = 32
_LOOK_AHEAD = 9  # The nearest neighbour is judged against the tenth.
COPY_DEPTH = MAX_COPIES + _LOOK_AHEAD

# How much nearer than other images a copy is. On GIST under χ², copies lie below 0.3 of the tenth
# neighbour's distance and most other images above 0.45. Where a false alarm costs more than a vote,
# the ratio is lower. A projection rounds differently in each batch, so even an identical row is not
# at exactly zero.
LIKELY, CLEAR, CERTAIN, IDENTICAL = 0.3, 0.2, 0.07, 1e-3
_MAX_GROUP = 1024
# The smallest spread of a category, relative to the usual one. Tighter ones may be all copies.
_TIGHTEST = 0.3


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

    def search(missing: list[int]) -> np.ndarray:
        found = np.empty((len(missing), depth), [("distance", np.float32), ("index", np.int64)])
        found["distance"], found["index"] = pool.kneighbors(
            X[missing], depth, algorithm=algorithm, check=False, **options
        )
        return found

    keys = [hashlib.sha256(row).digest() for row in X]
    found = MEMORY.rows((pool.fingerprint, pool.metric, algorithm, depth), keys, search)
    return found["distance"], found["index"]


def count_copies(
    pool: BackgroundPool, distances: np.ndarray, indices: np.ndarray, *, ratio: float = LIKELY
) -> np.ndarray:
    """How many of each query's leading neighbours are its copies, from their sorted distances.

    A copy is much nearer than the neighbour nine places on, and also than the images of its
    category are to each other. The second test keeps small, tight categories from counting.
    """
    candidates = distances[:, :MAX_COPIES]
    ranks = np.arange(candidates.shape[1])
    further = distances[:, np.minimum(ranks + _LOOK_AHEAD, distances.shape[1] - 1)]
    if pool.metric in ("l1", "l2") and ratio != IDENTICAL:
        ratio **= 0.5  # These grow in proportion to a difference, and the others with its square.
    spread = _category_spreads(pool)[pool.codes[indices[:, :MAX_COPIES]]]
    limit = ratio * np.minimum(further, spread)
    return np.max((candidates <= limit) * (ranks + 1), axis=1)


def find_copies(
    pool: BackgroundPool, X: np.ndarray, *, clear_only: bool = False, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the features ``X``, and the rows of the pool that are their copies."""
    distances, indices = cached_neighbors(pool, X, COPY_DEPTH, n_jobs=n_jobs)
    ratio = _beyond_chance(CLEAR, pool.n_features) if clear_only else LIKELY
    counts = count_copies(pool, distances, indices, ratio=ratio)
    is_copy = np.arange(indices.shape[1]) < counts[:, None]
    return np.nonzero(is_copy)[0], indices[is_copy]


def repeated_rows(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Which rows are copies of another in their class, by the same two tests. One of each stays."""
    repeated, original = np.zeros(len(X), bool), X
    X = standardised(X)  # So that no feature's unit or offset matters.
    if X.shape[1] < 4:  # Equal rows are no coincidence only if they hold several values.
        return repeated
    # A large class is cut along a direction, which keeps a row and its copies in one group.
    direction = np.random.default_rng(0).standard_normal((X.shape[1],), np.float32)
    order = np.lexsort([X @ direction, codes])
    classes = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    groups = [g for rows in classes for g in np.array_split(rows, len(rows) // _MAX_GROUP + 1)]
    found = []
    for rows in (np.sort(group) for group in groups if len(group) > 1):
        matrix = pairwise_distances(X[rows], metric="l2") ** 2
        ranked = np.sort(matrix, axis=1)
        further = ranked[:, _LOOK_AHEAD + 1] if len(rows) > _LOOK_AHEAD + 1 else np.inf
        to_earlier = np.where(np.tri(len(rows), k=-1, dtype=bool), matrix, np.inf).min(axis=1)
        # The upper quartile, since many of a class's pairs may be copies.
        spread = np.median(ranked[:, -(-3 * (len(rows) - 1) // 4)])
        found.append((rows, to_earlier, further, spread))
    usual = np.median([spread for *_, spread in found]) if found else 0
    for rows, to_earlier, further, spread in found:
        scale = np.minimum(further, np.clip(spread, _TIGHTEST * usual, usual))
        repeated[rows] = to_earlier <= _beyond_chance(CERTAIN, X.shape[1]) * scale
    for row in np.flatnonzero(repeated):
        repeated[row] = len(np.unique(original[row])) > 2  # Not a blank or a one-hot row.
    return repeated


def _beyond_chance(ratio: float, n_features: int) -> float:
    """With few features, a neighbour is often that near by chance, so the ratio must be lower."""
    return min(ratio, 1e-5 ** (2 / n_features))


def _category_spreads(pool: BackgroundPool) -> np.ndarray:
    """The usual distance between two images of one category, lowered for small, tight ones."""

    def measure() -> dict[str, np.ndarray]:
        distances, _ = _within_categories(pool, sample_for_pairs(pool.codes, 1000))
        usual = np.median(distances) if len(distances) else np.inf
        spreads = np.full(len(pool.classes), usual)
        # In a larger category, the neighbour nine places on is itself a member, and sets the scale.
        small = np.flatnonzero((pool.class_counts <= COPY_DEPTH)[pool.codes])
        chosen = small[sample_per_class(pool.codes[small], 6, np.random.default_rng(0))]
        distances, codes = _within_categories(pool, chosen)
        present, starts = np.unique(codes, return_index=True)
        own = [np.median(group) for group in np.split(distances, starts)[1:]]
        spreads[present] = np.clip(own, _TIGHTEST * usual, usual)
        return {"spreads": spreads}

    return pool.cached("category spreads", measure)["spreads"]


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
