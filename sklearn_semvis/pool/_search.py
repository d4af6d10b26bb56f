"""Nearest neighbours in a pool: the choice of algorithm, and batches of bounded size."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._utils import parallel_map, row_blocks
from ._nndescent import nndescent_search
from ._search_exact import exact_search
from ._search_keys import distances_of, indices_of
from ._search_tasks import Run
from ._shortlist import shortlist_search
from ._shortlist_trial import RECALL

if TYPE_CHECKING:
    from ._handle import BackgroundPool

_SEARCHES: dict[str, Callable[..., np.ndarray]] = {
    "exact": exact_search,
    "shortlist": shortlist_search,
    "nndescent": nndescent_search,
}
ALGORITHMS = ("auto", *_SEARCHES)
SMALL_POOL = 50_000  # Below this, building an index takes longer than a typical exact search.
_BATCH_BYTES = 2**28


def kneighbors(
    pool: "BackgroundPool",
    X: np.ndarray,
    n_neighbors: int,
    *,
    algorithm: str = "auto",
    recall: float = RECALL,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each query's nearest rows, with ties broken by index."""
    if algorithm not in ALGORITHMS:
        raise ValueError(f"algorithm must be one of {ALGORITHMS}, not {algorithm!r}.")
    if not 0.99 <= recall < 1:
        raise ValueError(
            f"recall must be at least 0.99 and below 1, not {recall!r}. "
            "For every neighbour, pass algorithm='exact'."
        )
    if algorithm == "auto":
        # Never by the number of queries, so that a result does not depend on its batch.
        algorithm = "exact" if len(pool) < SMALL_POOL else "shortlist"
    options = {"recall": recall} if algorithm == "shortlist" else {}
    query_bytes = 96 * n_neighbors + 32 * pool.n_features  # Temporary memory at its peak.
    batches = row_blocks(
        len(X), query_bytes, max_rows=min(4096, max(1, _BATCH_BYTES // query_bytes))
    )
    # One bar: over the batches if there are several, else over the one batch's tasks.
    title = "Searching the pool" if verbose else None
    outer, inner = (title, None) if len(batches) > 1 else (None, title)
    distances = np.empty((len(X), n_neighbors), np.float32)
    indices = np.empty((len(X), n_neighbors), np.int64)

    def search(batch: slice) -> None:
        keys = _SEARCHES[algorithm](pool, X[batch], int(n_neighbors), Run(n_jobs, inner), **options)
        distances[batch], indices[batch] = distances_of(keys), indices_of(keys)

    parallel_map(search, batches, n_jobs=1, progress=outer)
    return distances, indices
