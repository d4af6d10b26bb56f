"""Descriptors and neighbours, computed once however many folds and values of k ask for them."""

import hashlib
from typing import Any

import numpy as np

from .._memo import MEMO
from ..descriptors._base import ImageTransformer
from ..images import check_images, image_key
from ._describe import as_rows, with_options
from ._extractors import thaw
from ._handle import BackgroundPool
from ._identity import identity, is_ours, parameters

# Every search goes this deep, or a multiple: the paper's k = 400, with room for copies.
_BASE_DEPTH = 432


def describe(
    extractor: Any, X: Any, *, n_jobs: int | None = None, verbose: bool = False
) -> np.ndarray:
    """``extractor.transform(X)`` in float32, remembered image by image where that is safe."""
    descriptor = thaw(extractor)
    # A user's own code can change under the same name, so its results are never remembered.
    built_in = is_ours(descriptor) and isinstance(descriptor, ImageTransformer)
    if not built_in or any(map(callable, parameters(descriptor).values())):
        return as_rows(extractor.transform(X), len(X))
    descriptor = with_options(
        descriptor, n_jobs=n_jobs or descriptor.n_jobs, verbose=verbose or descriptor.verbose
    )
    images = check_images(X, descriptor.image_shape)
    return MEMO.rows(
        identity(descriptor),
        [image_key(image) for image in images],
        lambda missing: np.asarray(descriptor.transform([images[i] for i in missing])),
    )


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
    found = MEMO.rows((pool.fingerprint, pool.metric, algorithm, depth), keys, search)
    return found["distance"], found["index"]
