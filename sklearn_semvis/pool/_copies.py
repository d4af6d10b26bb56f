"""Which of a query's neighbours are copies of it: rescaled, recompressed or the same file."""

import numpy as np

from .._sampling import sample_for_pairs
from ..pairwise import paired_distances
from ._handle import BackgroundPool
from ._remembered import remembered_neighbors

MAX_COPIES = 32
_LOOK_AHEAD = 9  # The nearest neighbour is judged against the tenth.
COPY_DEPTH = MAX_COPIES + _LOOK_AHEAD

# On GIST under χ², copies lie below 0.3 of the tenth neighbour's distance and other images above
# 0.45. χ² and cosine grow with the square of a difference, and L1 and L2 in proportion to it.
_RATIOS = {"chi2": 0.3, "cosine": 0.3, "l1": 0.3**0.5, "l2": 0.3**0.5}
# A projection rounds differently in each batch, so a row is not at exactly zero from itself.
_ROUNDING = 1e-3


def count_copies(
    pool: BackgroundPool, distances: np.ndarray, *, identical: bool = False
) -> np.ndarray:
    """How many of each query's leading neighbours are its copies, from their sorted distances.

    A copy is much nearer than the neighbour nine places on, and also than the images of one pool
    category are to each other. The second test keeps small, tight categories from counting.
    With ``identical``, only rows that are equal but for rounding count.
    """
    candidates = distances[:, :MAX_COPIES]
    ranks = np.arange(candidates.shape[1])
    further = distances[:, np.minimum(ranks + _LOOK_AHEAD, distances.shape[1] - 1)]
    ratio = _ROUNDING if identical else _RATIOS[pool.metric]
    limit = ratio * np.minimum(further, _category_spread(pool))
    return np.max((candidates <= limit) * (ranks + 1), axis=1)


def find_copies(
    pool: BackgroundPool, X: np.ndarray, *, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the features ``X``, and the rows of the pool that are their copies."""
    distances, indices = remembered_neighbors(pool, X, COPY_DEPTH, n_jobs=n_jobs)
    is_copy = np.arange(indices.shape[1]) < count_copies(pool, distances)[:, None]
    return np.nonzero(is_copy)[0], indices[is_copy]


def _category_spread(pool: BackgroundPool) -> float:
    """The median distance between two images of one category."""

    def measure() -> dict[str, np.ndarray]:
        chosen = sample_for_pairs(pool.codes, 1000)
        chosen = chosen[np.argsort(pool.codes[chosen], kind="stable")]
        same = np.diff(pool.codes[chosen]) == 0
        if not same.any():
            return {"spread": np.array([np.inf])}
        rows = pool.take(chosen)
        distances = paired_distances(rows[:-1][same], rows[1:][same], metric=pool.metric)
        return {"spread": np.array([np.median(distances)])}

    return float(pool.cached("category-spread", measure)["spread"][0])
