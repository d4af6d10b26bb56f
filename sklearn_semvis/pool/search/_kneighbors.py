"""Nearest neighbours in a pool: the choice of algorithm, and batches of bounded size."""

from collections.abc import Callable

import numpy as np

from ..._utils import check_choice, parallel_map, row_blocks
from ..storage import Store
from ._exact import exact_search
from ._graph import nndescent_search
from ._shortlist import shortlist_search
from ._tasks import Run
from ._top_k import distances_of, indices_of
from ._trial import RECALL

_SEARCHES: dict[str, Callable[..., np.ndarray]] = {
    "exact": exact_search,
    "shortlist": shortlist_search,
    "nndescent": nndescent_search,
}
ALGORITHMS = ("auto", *_SEARCHES)
SMALL_POOL = 50_000  # Below this, building an index takes longer than a typical exact search.
_BATCH_BYTES = 2**28


def kneighbors(
    store: Store,
    X: np.ndarray,
    n_neighbors: int,
    algorithm: str = "auto",
    recall: float = RECALL,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each query's nearest rows, with ties broken by index."""
    check_choice(algorithm, "algorithm", ALGORITHMS)
    if not 0.99 <= recall < 1:
        raise ValueError(
            f"recall must be at least 0.99 and below 1, not {recall!r}. "
            "For every neighbour, pass algorithm='exact'."
        )
    if algorithm == "auto":
        # Never by the number of queries, so that a result does not depend on its batch.
        algorithm = "exact" if len(store) < SMALL_POOL else "shortlist"
    options = {"recall": recall} if algorithm == "shortlist" else {}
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
        keys = _SEARCHES[algorithm](
            store, X[batch], int(n_neighbors), Run(n_jobs, inner), **options
        )
        distances[batch], indices[batch] = distances_of(keys), indices_of(keys)

    parallel_map(search, batches, n_jobs=1, progress=outer)
    return distances, indices
