"""Nearest neighbours in a store: the choice of algorithm, and batches of bounded size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._utils import check_choice, parallel_map, row_blocks
from ._exact import exact_search
from ._graph import nndescent_search
from ._ivf import has_cells, ivf_search, prepare_ivf
from ._measured import search_by
from ._rows import MatrixRows, Rows
from ._shortlist import shortlist_search
from ._tasks import Run
from ._top_k import distances_of, indices_of

SMALL_POOL = 50_000  # Below this, building an index takes longer than a typical exact search.
# For more neighbours the shortlist is quicker, since the queries of a batch share its rows.
FEW_NEIGHBORS = 100
_BATCH_BYTES = 2**28
_SEARCHES: dict[str, Callable[..., np.ndarray]] = {
    "exact": exact_search,
    "ivf": ivf_search,
    "shortlist": shortlist_search,
    "nndescent": nndescent_search,
}


def suits_ivf(store: Rows) -> bool:
    return len(store) >= SMALL_POOL and has_cells(store)


def prepare(store: Rows, *, n_jobs: int | None = None, verbose: bool = False) -> None:
    """Build now the index that ``"auto"`` would build in its first search, if it needs one."""
    if suits_ivf(store):
        prepare_ivf(store, Run(n_jobs, "Indexing" if verbose else None))


def kneighbors(
    store: Rows,
    X: np.ndarray,
    n_neighbors: int,
    *,
    algorithm: str = "auto",
    recall: float = 0.999,
    among: np.ndarray | None = None,
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each query's nearest rows, with ties broken by index."""
    check_choice(algorithm, "algorithm", ("auto", *_SEARCHES))
    if not 0.99 <= recall <= 1:
        raise ValueError(f"recall must be from 0.99 to 1, not {recall!r}.")
    if among is not None:
        kept = np.flatnonzero(among)
        view = MatrixRows(store.take(kept), store.metric)
        distances, found = kneighbors(view, X, n_neighbors, recall=1, measure=measure)
        return distances, kept[found]
    if measure is not None:
        return search_by(measure, store, X, n_neighbors, n_jobs)
    X, algorithm = np.ascontiguousarray(X, np.float32), "exact" if recall == 1 else algorithm
    # The choice never follows the number of queries, since a result must not depend on its batch.
    if algorithm == "auto":
        algorithm = "exact" if len(store) < SMALL_POOL else "shortlist"
        if n_neighbors <= FEW_NEIGHBORS and suits_ivf(store):
            algorithm = "ivf"
    aim: dict[str, Any] = {"recall": recall} if algorithm in ("ivf", "shortlist") else {}
    search = partial(_SEARCHES[algorithm], store, count=int(n_neighbors), **aim)
    title = "Searching the pool" if verbose else None
    query_bytes = 96 * n_neighbors + 32 * X.shape[1]  # Temporary memory at its peak.
    max_rows = min(4096, max(1, _BATCH_BYTES // query_bytes))
    # One bar: over the batches if there are several, else over the one batch's tasks.
    if len(X) == 1 or len(batches := row_blocks(len(X), query_bytes, max_rows=max_rows)) == 1:
        keys = search(X, run=Run(n_jobs, title))
        return distances_of(keys), indices_of(keys)
    distances = np.empty((len(X), n_neighbors), np.float32)
    indices = np.empty((len(X), n_neighbors), np.int64)

    def fill(batch: slice) -> None:
        keys = search(X[batch], run=Run(n_jobs))
        distances[batch], indices[batch] = distances_of(keys), indices_of(keys)

    parallel_map(fill, batches, n_jobs=1, progress=title)
    return distances, indices
