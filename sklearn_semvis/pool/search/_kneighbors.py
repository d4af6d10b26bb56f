"""Nearest neighbours in a pool: the choice of algorithm, and batches of bounded size."""

from functools import partial
from typing import Any

import numpy as np

from ..._utils import check_choice, parallel_map, row_blocks
from ..storage import Store
from ._exact import exact_search
from ._graph import nndescent_search
from ._shortlist import shortlist_search
from ._tasks import Run
from ._top_k import distances_of, indices_of

SMALL_POOL = 50_000  # Below this, building an index takes longer than a typical exact search.
_BATCH_BYTES = 2**28


def kneighbors(
    store: Store,
    X: np.ndarray,
    n_neighbors: int,
    algorithm: str,
    recall: float,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each query's nearest rows, with ties broken by index."""
    shortlist = partial(shortlist_search, recall=recall)
    # The choice never follows the number of queries, since a result must not depend on its batch.
    searches: dict[str, Any] = {
        "auto": exact_search if len(store) < SMALL_POOL else shortlist,
        "exact": exact_search,
        "shortlist": shortlist,
        "nndescent": nndescent_search,
    }
    check_choice(algorithm, "algorithm", searches)
    if not 0.99 <= recall < 1:
        raise ValueError(
            f"recall must be at least 0.99 and below 1, not {recall!r}. "
            "For every neighbour, pass algorithm='exact'."
        )
    query_bytes = 96 * n_neighbors + 32 * store.n_features  # Temporary memory at its peak.
    batches = row_blocks(
        len(X), query_bytes, max_rows=min(4096, max(1, _BATCH_BYTES // query_bytes))
    )
    # One bar: over the batches if there are several, else over the one batch's tasks.
    title = "Searching the pool" if verbose else None
    outer, inner = (title, None) if len(batches) > 1 else (None, title)
    distances = np.empty((len(X), n_neighbors), np.float32)
    indices = np.empty((len(X), n_neighbors), np.int64)

    def search(batch: slice) -> None:
        keys = searches[algorithm](store, X[batch], int(n_neighbors), Run(n_jobs, inner))
        distances[batch], indices[batch] = distances_of(keys), indices_of(keys)

    parallel_map(search, batches, n_jobs=1, progress=outer)
    return distances, indices
