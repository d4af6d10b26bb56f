"""What is looked up in a pool: images, flattened images, or the features of either."""

import os
from numbers import Number
from typing import Any

import numpy as np

from ..images import IMAGE_TYPES, are_images
from ..pool import BackgroundPool


def opened(background: Any) -> BackgroundPool:
    """The pool, or the pool at this path."""
    if isinstance(background, BackgroundPool):
        return background
    if not isinstance(background, str | os.PathLike):
        raise TypeError(
            f"background must be a BackgroundPool or its path, not {type(background).__name__}. "
            "Make one with BackgroundPool.build or BackgroundPool.from_features."
        )
    return BackgroundPool.open(background)


def flattened_shape(X: Any, pool: BackgroundPool | None, extractor: Any = None) -> Any:
    """The ``image_shape`` by which the rows of ``X`` are images, or None.

    Rows as wide as the pool's are its features, unless an ``extractor`` given here says otherwise.
    """
    describer = extractor if extractor is not None or pool is None else pool.extractor
    shape = getattr(describer, "image_shape", None)
    if shape is None or pool is None or are_images(X):
        return shape
    width = np.shape(X)[1:]
    is_ambiguous = extractor is None and width == (pool.n_features,)
    return shape if width == (np.prod(shape),) and not is_ambiguous else None


def one_query(query: Any) -> Any:
    """One image or row, which may come as a batch of one."""
    if isinstance(query, IMAGE_TYPES) or len(query) != 1:
        return query
    inner = getattr(query, "iloc", query)[0]
    return query if isinstance(inner, Number) else inner
