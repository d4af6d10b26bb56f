"""Search by pynndescent's neighbour graph over the shortlist codes, then by exact distance."""

from typing import Any

import numpy as np

from ._exact import exact_search, measured_keys
from ._index import codes_at, open_index
from ._rows import Rows, memory_of
from ._shortlist import MIN_DEPTH
from ._tasks import Run

_GRAPH_DEGREE = 30


def _build_graph(store: Rows) -> Any:
    from pynndescent import NNDescent  # Importing it takes many seconds.

    codes = codes_at(store, np.arange(len(store))).values.astype(np.float32)
    # It is built on one thread, because the graph changes with the number of threads.
    graph = NNDescent(codes, n_neighbors=_GRAPH_DEGREE, random_state=0, n_jobs=1)
    graph.prepare()
    return graph


def nndescent_search(store: Rows, X: np.ndarray, count: int, run: Run) -> np.ndarray:
    """The sorted keys of about each query's ``count`` nearest rows."""
    index = open_index(store, run)
    # The list is longer than a shortlist, since the graph ignores residuals and is asked only once.
    length = max(int(1.5 * index.length_for(max(count, MIN_DEPTH))), count)
    if length >= len(store):
        return exact_search(store, X, count, run)
    # A graph can be saved only by pickling, which a pool never reads, so it stays in memory.
    graph = memory_of(store).get("graph", lambda: _build_graph(store))
    keys, short = np.empty((len(X), count), np.int64), np.zeros(len(X), bool)
    # Queries go one at a time, because those of a batch would share random numbers.
    for i, code in enumerate(index.encode(X, store.metric, run.n_jobs).values.astype(np.float32)):
        rows, distances = graph.query(code[None], k=length)
        # A missing neighbour is at infinity. Its index is -1, or -1 mapped to some real row.
        rows = np.unique(rows[(rows >= 0) & np.isfinite(distances)]).astype(np.int64)
        short[i] = len(rows) < count
        if not short[i]:
            keys[i] = measured_keys(store, X[i, None], rows[None])[0, :count]
    if short.any():
        keys[short] = exact_search(store, X[short], count, run)
    return keys
