"""Describing images through the cache, so that folds and pipelines share each image's row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._utils import MEMORY, content_key, parallel_map, row_blocks, unfreeze, with_options
from ..images import ImageLike, check_images, image_key
from ._base import ImageTransformer


def describe(
    extractor: Any, X: Any, *, n_jobs: int | None = None, verbose: bool = False
) -> np.ndarray:
    """``extractor.transform(X)`` as a float32 matrix.

    An `ImageTransformer` describes each image by itself, so its rows are cached by image. Any
    other transformer's rows may depend on their batch, and are computed every time.
    """
    descriptor = unfreeze(extractor)
    key = content_key(descriptor) if isinstance(descriptor, ImageTransformer) else None
    if key is None:
        return as_rows(extractor.transform(X), len(X))
    descriptor = with_options(
        descriptor, n_jobs=n_jobs or descriptor.n_jobs, verbose=verbose or descriptor.verbose
    )
    images = check_images(X, descriptor.image_shape)
    return MEMORY.rows(
        key,
        image_keys(images, descriptor.n_jobs),
        lambda missing: np.asarray(descriptor.transform([images[i] for i in missing])),
    )


def as_rows(output: Any, n_rows: int) -> np.ndarray:
    """A transformer's output as a float32 matrix."""
    rows = np.asarray(output.toarray() if issparse(output) else output, dtype=np.float32)
    if rows.ndim != 2 or len(rows) != n_rows:
        raise ValueError(
            f"The transformer gave an array of shape {rows.shape} for {n_rows} images. It must "
            "give one row of features for each."
        )
    return rows


def image_keys(images: Sequence[ImageLike], n_jobs: int | None) -> list[bytes]:
    def keys_of(block: slice) -> list[bytes]:
        return [image_key(images[i]) for i in range(block.start, block.stop)]

    blocks = row_blocks(len(images), 1, max_rows=64)
    return [key for keys in parallel_map(keys_of, blocks, n_jobs=n_jobs) for key in keys]
