"""The local features of a bag of words. Each kind gives descriptors and their positions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from .._utils import import_extra
from ..images import ImageLike, read_image
from ._dense import orientation_maps, pool_cells, window_positions, windows

# Descriptors (n, d), and their (x, y) from 0 to 1 if those are known.
LocalFeatures = tuple[np.ndarray, np.ndarray | None]

DENSE_STEP = 2  # Pixels between descriptors. A cell is two steps wide.
CONTRAST_FLOOR = 0.02
MIN_KEYPOINT_SIDE = 16  # The keypoint detectors fail on smaller images.


def dense_features(image: ImageLike, size: int) -> LocalFeatures:
    """RootSIFT (Arandjelović and Zisserman, 2012) of 4 x 4 cells, upright and on a grid."""
    grey = read_image(image, size=size, grey=True)[None] * np.float32(1 / 255)
    n_cells = size // DENSE_STEP
    cells = np.sqrt(pool_cells(orientation_maps(grey), n_cells, 2))
    return windows(cells, 4, 2, CONTRAST_FLOOR), window_positions(n_cells, 4, 2)


def surf_features(image: ImageLike, size: int) -> LocalFeatures:
    """SURF descriptors at SURF interest points."""
    surf = import_extra("mahotas.features.surf", extra="surf", needed_for="local_features='surf'")
    grey = _scaled_grey(image, size)
    points = surf.surf(grey)
    points = points[np.isfinite(points).all(axis=1)]
    return points[:, 6:].astype(np.float32), points[:, 1::-1] / grey.shape[::-1]


def sift_features(image: ImageLike, size: int) -> LocalFeatures:
    """RootSIFT at difference-of-Gaussian keypoints."""
    from skimage.feature import SIFT

    grey, sift = _scaled_grey(image, size), SIFT(upsampling=1)
    try:
        sift.detect_and_extract(grey * np.float32(1 / 255))
    except RuntimeError:  # This is how it reports an image without keypoints.
        return np.empty((0, 128), np.float32), np.empty((0, 2))
    counts = sift.descriptors.astype(np.float32)
    roots = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    return roots, sift.keypoints[:, ::-1] / grey.shape[::-1]


def custom_features(function: Callable[..., Any], image: ImageLike, size: int) -> LocalFeatures:
    """Call a user's function on the RGB pixels, and check its result."""
    pixels = np.array(read_image(image, max_side=size))  # A copy, which the function may change.
    result = function(pixels)
    descriptors, positions = result if isinstance(result, tuple) else (result, None)
    if descriptors is None or len(descriptors) == 0:  # OpenCV gives None for no keypoints.
        return np.empty((0, 0), np.float32), np.empty((0, 2))
    descriptors = np.asarray(descriptors, np.float32)
    if descriptors.ndim != 2 or not descriptors.size or not np.isfinite(descriptors).all():
        raise ValueError(
            "local_features must return finite descriptors of shape (n_points, n_dimensions), but "
            f"gave shape {descriptors.shape} with {np.sum(~np.isfinite(descriptors))} NaN or inf."
        )
    if positions is None:
        return descriptors, None
    if np.shape(positions) != (len(descriptors), 2) or not np.isfinite(positions).all():
        raise ValueError(
            f"local_features gave {len(descriptors)} descriptors, so it must give as many finite "
            f"(x, y) positions, not an array of shape {np.shape(positions)}."
        )
    return descriptors, np.asarray(positions) / pixels.shape[1::-1]


def _scaled_grey(image: ImageLike, size: int) -> np.ndarray:
    """Luma with a longer side of ``size``. Small images are enlarged, or they have no keypoints."""
    grey = Image.fromarray(read_image(image, max_side=size, grey=True))
    width, height = (max(MIN_KEYPOINT_SIDE, side * size // max(grey.size)) for side in grey.size)
    return np.array(grey.resize((width, height), Image.Resampling.BICUBIC))


# Each kind's function, and its default image size.
KINDS = {"dense": (dense_features, 64), "surf": (surf_features, 192), "sift": (sift_features, 192)}
