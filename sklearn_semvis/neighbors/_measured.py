"""Exact search under any function of two blocks of rows, for distances that are no one metric."""

from collections.abc import Callable

import numpy as np

from .._utils import parallel_map, row_blocks
from ._rows import Rows

_TILE_BYTES = 2**24


def search_by(
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray],
    store: Rows,
    X: np.ndarray,
    count: int,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each query's nearest rows. Ties break by index, and any sign will do."""
    width = int(np.clip(_TILE_BYTES // X[0].nbytes, 16, 8192))

    def search(block: slice) -> tuple[np.ndarray, np.ndarray]:
        best: np.ndarray = np.empty((len(X[block]), 0))
        indices: np.ndarray = np.empty(best.shape, np.int64)
        for start in range(0, len(store), width):
            rows = np.arange(start, min(start + width, len(store)))
            best = np.hstack([best, measure(X[block], store.take(rows))])
            indices = np.hstack([indices, np.tile(rows, (len(best), 1))])
            kept = np.argsort(best, kind="stable")[:, :count]
            best, indices = (np.take_along_axis(a, kept, 1) for a in (best, indices))
        return best.astype(np.float32), indices

    found = parallel_map(search, row_blocks(len(X), 0, max_rows=128), n_jobs=n_jobs)
    return np.vstack([pair[0] for pair in found]), np.vstack([pair[1] for pair in found])
