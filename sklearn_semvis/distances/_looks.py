"""Ways in which a whole collection can look unlike the pool, whatever its images show."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage

from ..images import ImageLike, read_image

_SIZE = 96
_SUBJECT_SHARE = 0.4  # Of the pixels.
_OFF_CENTRE_COST = 4  # Of half the image's width, in standard deviations of colour difference.


def cut_out(image: ImageLike) -> np.ndarray:
    """The image's middle on white, as in a catalogue. The outline follows the middle's colour."""
    pixels = read_image(image, size=_SIZE)
    smooth = ndimage.gaussian_filter(pixels.astype(float), (2, 2, 0))
    middle = slice(3 * _SIZE // 8, 5 * _SIZE // 8)
    unlike = np.linalg.norm(smooth - smooth[middle, middle].mean(axis=(0, 1)), axis=2)
    offsets = np.linspace(-1, 1, _SIZE)
    cost = unlike / (unlike.std() + 1e-3) + _OFF_CENTRE_COST * np.hypot(offsets, offsets[:, None])
    return np.where(cost[..., None] < np.quantile(cost, _SUBJECT_SHARE), pixels, np.uint8(255))


LOOKS: tuple[Callable[[ImageLike], np.ndarray], ...] = (
    partial(read_image, size=32),
    partial(read_image, size=20),
    cut_out,
)
