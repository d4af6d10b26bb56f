"""Nearest neighbours in a pool."""

from typing import Any

import numpy as np

from .._parallel import row_blocks
from ..pairwise import pairwise_distances

ALGORITHMS = ("auto", "exact", "shortlist", "nndescent")


def kneighbors(
    pool: Any,
    X: np.ndarray,
    n_neighbors: int,
    *,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each query's nearest rows, with ties broken by index."""
    if algorithm not in ALGORITHMS:
        raise ValueError(f"algorithm must be one of {ALGORITHMS}, not {algorithm!r}.")
    found = []
    for rows in row_blocks(len(X), 8 * len(pool), max_rows=256):
        parts = [
            pairwise_distances(X[rows], shard.read(), metric=pool.metric, n_jobs=n_jobs)
            for shard in pool.shards
        ]
        keys = np.hstack(parts).view(np.int32).astype(np.int64) << 32 | np.arange(len(pool))
        found.append(np.sort(np.partition(keys, n_neighbors - 1)[:, :n_neighbors]))
    keys = np.vstack(found)
    return (keys >> 32).astype(np.int32).view(np.float32), keys & 0xFFFFFFFF
