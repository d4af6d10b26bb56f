"""Descriptors and neighbours, computed once however many folds and values of k ask for them."""

import hashlib

import numpy as np

from .._utils import MEMORY
from ._handle import BackgroundPool

# Every search goes this deep, or a multiple: the paper's k = 400, with room for copies.
_BASE_DEPTH = 432


def remembered_neighbors(
    pool: BackgroundPool,
    X: np.ndarray,
    at_least: int,
    *,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices of ``at_least`` neighbours of each row, or of the whole pool.

    The depth follows from ``at_least`` alone, never from what is remembered already, so that an
    approximate search gives the same answer whatever ran before it.
    """
    depth = _BASE_DEPTH
    while depth < at_least:
        depth *= 4
    depth = min(depth, len(pool))
    X = np.ascontiguousarray(X, dtype=np.float32)

    def search(missing: list[int]) -> np.ndarray:
        found = np.empty((len(missing), depth), [("distance", np.float32), ("index", np.int64)])
        found["distance"], found["index"] = pool.kneighbors(
            X[missing], depth, algorithm=algorithm, n_jobs=n_jobs, verbose=verbose, check=False
        )
        return found

    keys = [hashlib.sha256(row).digest() for row in X]
    found = MEMORY.rows((pool.fingerprint, pool.metric, algorithm, depth), keys, search)
    return found["distance"], found["index"]
