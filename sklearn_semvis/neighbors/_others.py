"""Every row's neighbours among the other rows, without comparing all pairs."""

import numpy as np

from .._utils import group_sums, kernel, parallel_map, row_blocks, sample_rows, unit_rows
from ._kneighbors import kneighbors
from ._rows import MatrixRows

_MAX_EXHAUSTIVE = 6000


def neighbor_graph(
    X: np.ndarray,
    n_neighbors: int,
    *,
    metric: str = "cosine",
    groups: np.ndarray | None = None,
    n_probes: int = 16,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each row's nearest other rows, nearest first.

    Rows that share one of the integers ``groups`` are never neighbours. A missing neighbour is -1,
    at infinity.
    """
    owners = np.arange(len(X)) if groups is None else groups
    if metric == "cosine":
        return nearest_others(X, owners, n_neighbors, n_probes, n_jobs)
    depth = min(len(X), n_neighbors + np.unique(owners, return_counts=True)[1].max())
    distances, indices = kneighbors(MatrixRows(X, metric), X, depth, n_jobs=n_jobs)
    distances[owners[indices] == owners[:, None]] = np.inf
    distances, indices = (np.pad(a, [(0, 0), (0, n_neighbors)]) for a in (distances, indices))
    distances[:, depth:] = np.inf
    order = np.argsort(distances, axis=1, kind="stable")[:, :n_neighbors]
    distances, indices = (np.take_along_axis(a, order, 1) for a in (distances, indices))
    return distances, np.where(distances < np.inf, indices, -1).astype(np.int32)


def nearest_others(
    X: np.ndarray, owners: np.ndarray, n_neighbors: int, n_probes: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Cosine distances and indices of each row's nearest rows, but for those of its own owner.

    Many rows are divided into cells, as in an inverted file (Jégou et al., 2011), and a row is
    looked up in its ``n_probes`` nearest cells. A missing neighbour is -1, at infinity.
    """
    distances = np.full((len(X), n_neighbors), np.inf, np.float32)
    indices = np.full((len(X), n_neighbors), -1, np.int32)
    probes = _nearest_cells(X, n_probes, n_jobs)
    order = np.argsort(probes, axis=None, kind="stable")
    visitors = np.split(order, np.cumsum(np.bincount(probes.ravel()))[:-1])

    def search(visits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        queries, rank = np.divmod(visits, probes.shape[1])
        members = queries[rank == 0]
        if not len(members):
            return members, distances[members], indices[members]
        # Two more, since the row itself and another of its owner's often come first.
        near, found = _search(X[members], X[queries], min(n_neighbors + 2, len(members)))
        found = members[found]
        near[owners[found] == owners[queries, None]] = np.inf
        return queries, near, found

    def merge(result: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
        queries, near, found = result
        near, found = np.hstack([distances[queries], near]), np.hstack([indices[queries], found])
        best = np.argsort(near, axis=1, kind="stable")[:, :n_neighbors]
        distances[queries] = np.take_along_axis(near, best, axis=1)
        indices[queries] = np.take_along_axis(found, best, axis=1)

    parallel_map(search, visitors, n_jobs=n_jobs, consume=merge)
    return distances, indices


def _nearest_cells(X: np.ndarray, n_probes: int, n_jobs: int | None) -> np.ndarray:
    """Each row's nearest centres, which come from two rounds of k-means on a sample."""
    if len(X) <= _MAX_EXHAUSTIVE:
        return np.zeros((len(X), 1), np.int32)
    n_cells = int(np.sqrt(n_probes * len(X)) / 2)
    sample = unit_rows(X[sample_rows(len(X), 30 * n_cells)].astype(np.float32))
    centres = sample[sample_rows(len(sample), n_cells)]
    for _ in range(2):
        centres = centres + group_sums(sample, _search(centres, sample, 1)[1][:, 0], n_cells)
        centres = unit_rows(centres)

    def assign(block: slice) -> np.ndarray:
        return _search(centres, X[block], n_probes)[1]

    blocks = row_blocks(len(X), 4 * X.shape[1], max_rows=16384)
    return np.concatenate(parallel_map(assign, blocks, n_jobs=n_jobs))


def _search(rows: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For few neighbours among few, short rows, this takes under half of a pool's time."""
    columns, queries = unit_rows(rows.astype(np.float32)).T, unit_rows(queries.astype(np.float32))
    cosines = np.full((len(queries), k), -np.inf, np.float32)
    indices = np.empty((len(queries), k), np.int32)
    for block in row_blocks(len(queries), 4 * len(rows), max_rows=128):
        _keep_largest(queries[block] @ columns, cosines[block], indices[block])
    return np.maximum(1 - cosines, 0), indices


@kernel()
def _keep_largest(matrix: np.ndarray, largest: np.ndarray, columns: np.ndarray) -> None:
    """Insert each row's values into its sorted row of ``largest``, and note their ``columns``."""
    for row in range(len(matrix)):
        least = largest[row, -1]
        for column in range(matrix.shape[1]):
            value = matrix[row, column]
            if value > least:
                place = largest.shape[1] - 1
                while place > 0 and largest[row, place - 1] < value:
                    largest[row, place] = largest[row, place - 1]
                    columns[row, place] = columns[row, place - 1]
                    place -= 1
                largest[row, place], columns[row, place] = value, column
                least = largest[row, -1]
