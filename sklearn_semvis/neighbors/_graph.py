"""The neighbour graph: every row's nearest rows among the others."""

import math

import numpy as np

from .._utils import parallel_map, row_blocks
from ..pairwise import check_features, pairwise_distances
from ._rows import MatrixRows
from ._search import EMPTY, keep_nearest, smallest, unpacked

_MAX_EXHAUSTIVE = 6000
_RECALL = 0.99  # A row's search ends sooner than ``n_probes`` once it expects this.


def neighbor_graph(
    X: np.ndarray,
    n_neighbors: int,
    *,
    metric: str = "cosine",
    groups: np.ndarray | None = None,
    n_probes: int = 128,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each row's nearest other rows, nearest first.

    Rows that share one of the integers ``groups`` are never neighbours. A missing neighbour is -1,
    at infinity. Up to 6,000 rows the graph is exact. Beyond, each row is looked up in at most about
    ``n_probes`` cells of an inverted file, which bounds its time.
    """
    rows, numbers = MatrixRows(X, metric), np.arange(len(X), dtype=np.int32)
    if len(X) and rows.X.dtype == np.float32:
        check_features(rows.X, metric)
    owners = numbers if groups is None else groups.astype(np.int32)
    distances = np.empty((len(X), n_neighbors), np.float32)
    indices = np.empty((len(X), n_neighbors), np.int32)

    def compare_all(block: slice) -> np.ndarray:
        tile = pairwise_distances(X[block], X, metric=metric)
        tile[owners[block, None] == owners] = np.inf
        return keep_nearest(np.full((len(tile), n_neighbors), EMPTY), tile, numbers)

    def look_up(block: slice) -> np.ndarray:
        queries, own = rows.take(numbers[block]), (owners, owners[block])
        room = 4 * n_neighbors + 32
        keys, _ = index.search(queries, n_neighbors, room, _RECALL, groups=own, max_cells=n_probes)
        return smallest(keys, n_neighbors)

    def fill(block: slice) -> None:
        near, found = unpacked(search(block))
        distances[block] = np.where(near < np.inf, near, np.inf)  # An empty key reads as NaN.
        indices[block] = np.where(near < np.inf, found, -1)

    if len(X) <= _MAX_EXHAUSTIVE:
        X, search = rows.take(numbers), compare_all
    else:
        from ._inverted_file import InvertedFile

        # With so many cells, finding the near ones takes about as long as scanning them.
        index = InvertedFile(rows, range(len(X)), n_jobs, math.isqrt(n_probes * len(X) // 2))
        search = look_up
    parallel_map(fill, row_blocks(len(X), 256 * n_neighbors, max_rows=512), n_jobs=n_jobs)
    return distances, indices
