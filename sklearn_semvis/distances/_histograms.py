"""A query's neighbours in the pool, and the histogram of their categories."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils import row_blocks
from ..copies import MAX_COPIES
from ..pool import BackgroundPool, cached_neighbors, count_copies


class Neighbors(NamedTuple):
    """Each query's nearest pool rows. ``counted`` marks those that vote, which are not copies."""

    distances: np.ndarray
    indices: np.ndarray
    counted: np.ndarray


def suitable_n_neighbors(pool: BackgroundPool) -> int:
    """A k that grows slowly with the pool, and is smaller where a few categories share the votes.

    It passes through 10 for 2,700 images in 10 categories, 100 for 20,000 in 200, and stops at the
    400 that Deselaers and Ferrari chose for millions.
    """
    k = 100 * (len(pool) / 20_000) ** 0.25 * (min(len(pool.classes), 200) / 200) ** 0.6
    return max(1, min(round(k), 400, len(pool) // 4))


def counted_neighbors(
    pool: BackgroundPool, X: np.ndarray, k: int, copy_ratio: float | None, **options: Any
) -> Neighbors:
    """The neighbours of features. The first k count, after any copies by ``copy_ratio``."""
    distances, indices = cached_neighbors(pool, X, k + MAX_COPIES, **options)
    first = np.zeros(len(distances), int)
    if copy_ratio is not None:
        first = count_copies(pool, distances, indices, ratio=copy_ratio)
    first = np.minimum(first, distances.shape[1] - 1)  # At least one neighbour must count.
    place = np.arange(distances.shape[1]) - first[:, None]
    return Neighbors(distances, indices, (place >= 0) & (place < k))


def category_counts(
    X: np.ndarray, pool: BackgroundPool, k: int, copy_ratio: float | None, **options: Any
) -> sparse.csr_array:
    """The number of each query's neighbours in each category (``h`` in eq. 6)."""
    blocks = []
    for block in row_blocks(len(X), 256 * max(k, 400)):
        _, indices, counted = counted_neighbors(pool, X[block], k, copy_ratio, **options)
        query, rank = np.nonzero(counted)
        votes = np.ones(len(query), np.float32), (query, pool.codes[indices[query, rank]])
        blocks.append(counts := sparse.csr_array(votes, shape=(len(indices), len(pool.classes))))
        # Leaving copies out of a small pool can leave fewer than k. Every row still sums to k.
        counts.data *= np.repeat(k / counted.sum(axis=1), np.diff(counts.indptr))
    return sparse.vstack(blocks, format="csr")
