"""Exact search.

The quick kernels screen all rows, and the few that remain get their distance from the metric's
definition. So a query's result has the same bits in any batch, and in any other search.
"""

import numpy as np

from .._utils import read_only
from ..pairwise import (
    FEW_ROWS,
    METRICS,
    defined_distances_from,
    distances_from,
    listed_distances,
    tile_shape,
)
from ._rows import Rows
from ._tasks import Run, run_tasks
from ._top_k import TopK, distances_of, indices_of, pack

_SCREENING_ERROR = 2e-4  # Above the quick kernels' worst relative error.
_SCREENING_PAYS = {"cosine": 5}  # From this many rows for each that remains. Otherwise from two.


def exact_search(store: Rows, X: np.ndarray, count: int, run: Run) -> np.ndarray:
    """The sorted keys of each query's ``count`` nearest rows."""
    height = min(tile_shape(store.metric, X[0].nbytes)[0], 512)
    return run_tasks(
        _search_span, store, (X,), count, block_rows=height, cost_per_pair=X.shape[1], run=run
    )


def measured_keys(store: Rows, X: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Sorted keys of ``candidates[i]``, distinct rows of the store, at their distance from X[i]."""
    # Pairs are sorted by row, so that each row is fetched from memory once for all its queries.
    pairs = np.sort(candidates << 32 | np.arange(candidates.size).reshape(candidates.shape), None)
    rows, places = pairs >> 32, pairs & 0xFFFFFFFF
    queries, metric = places // candidates.shape[1], METRICS.index(store.metric)
    listed, distances = np.empty((2, len(pairs)), np.float32)
    for start, Y in store.read(range(rows[0], rows[-1] + 1)):
        here = slice(*rows.searchsorted([start, start + len(Y)]))
        listed_distances(
            metric, read_only(X), queries[here], read_only(Y), rows[here] - start, listed[here]
        )
    distances[places] = listed
    return np.sort(pack(distances.reshape(candidates.shape), candidates))


def _search_span(store: Rows, span: range, count: int, X: np.ndarray) -> np.ndarray:
    n_screened = count + count // 16 + 8
    # The definition alone is quicker for few queries, or where many rows would remain anyway.
    if len(X) < FEW_ROWS or _SCREENING_PAYS.get(store.metric, 2) * n_screened > len(span):
        return _stream(store, span, count, X, direct=True)
    screened = _stream(store, span, n_screened, X, direct=False)
    keys = measured_keys(store, X, indices_of(screened))[:, :count]
    # A row that was dropped may belong in the result only if the spare ones all but tie with it.
    dropped_from = distances_of(screened.max(axis=1)) * np.float32(1 - _SCREENING_ERROR)
    unsure = dropped_from < distances_of(keys[:, -1])
    if unsure.any():
        keys[unsure] = _stream(store, span, count, X[unsure], direct=True)
    return keys


def _stream(store: Rows, span: range, count: int, X: np.ndarray, *, direct: bool) -> np.ndarray:
    fill = (defined_distances_from if direct else distances_from)(X, store.metric)
    width = max(256, 2**14 // len(X)) if direct else tile_shape(store.metric, X[0].nbytes)[1]
    width = min(width, len(span))
    tile, best = np.empty((len(X), width), np.float32), TopK(len(X), count, width)
    for start, rows in store.read(span):
        for offset in range(0, len(rows), width):
            Y = rows[offset : offset + width]
            fill(Y, tile, 0, 0)
            best.add(tile, len(Y), start + offset)
    return best.result()
