"""Clipping bounding boxes to their images."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def clip_boxes(boxes: np.ndarray, sizes: ArrayLike, images: Sequence[str]) -> np.ndarray:
    """Round and clip each box to its image's (width, height). An empty box becomes NaN.

    ``boxes`` holds (left, top, right, bottom), the last two exclusive, or NaN for no box.
    """
    clipped = np.clip(np.rint(boxes), 0, np.tile(sizes, 2))
    usable = (clipped[:, 2:] > clipped[:, :2]).all(axis=1)
    lost = np.flatnonzero(~usable & ~np.isnan(boxes).all(axis=1))
    if len(lost):
        warnings.warn(
            f"{len(lost)} box(es) are empty or outside their image, such as that of "
            f"{images[lost[0]]}. These images count as having no box.",
            stacklevel=3,
        )
    return np.where(usable[:, None], clipped, np.nan)
