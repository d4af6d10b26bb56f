"""The probability that two images show one category, from nothing but those two.

A cosine of 0.7 is high for two photos and low for two line drawings, since DINOv2 finds all images
of an unfamiliar kind alike. Opposite corners of the two images share their kind but seldom their
subject, so the cosine between those shows how much similarity is to be expected anyway.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from ..._utils import row_blocks, with_options
from ...descriptors import LayerTransformer
from ...images import ImageLike, Samples, check_images, read_image
from .._plain import check_paired
from ._threshold import with_prior

# At these cosines between corners, the cosines between whole images at which "same" has a
# probability of 0.5 and of 0.9. They are set by the kinds of image that are hardest to judge.
_CORNERS = 0.22, 0.38, 0.5, 0.77
_EVEN = 0.22, 0.35, 0.5, 0.85
_LIKELY = 0.45, 0.76, 0.95, 0.99
_UNLIKELY = 0.09  # Here the probability is 0.1, whatever the corners.
_CORNER_PATCHES, _READ_SIDE = 64, 400


def two_image_probabilities(
    X: Samples, Y: Samples, prior: float, network: LayerTransformer
) -> tuple[np.ndarray, np.ndarray]:
    """The cosine distance between the class tokens of each pair, and the probability of "same"."""
    first, second = check_images(X), check_images(Y)
    check_paired(len(first), len(second))
    blocks = row_blocks(len(first), 6 * _READ_SIDE**2, max_rows=64)
    whole, corners = np.hstack([_cosines(first[b], second[b], network) for b in blocks])
    even, likely = np.interp(corners, _CORNERS, _EVEN), np.interp(corners, _CORNERS, _LIKELY)
    steps = (whole - even) / np.where(whole < even, even - _UNLIKELY, likely - even)
    return np.maximum(1 - whole, 0), with_prior(logit(0.9) * steps, prior)


def _cosines(
    X: Sequence[ImageLike], Y: Sequence[ImageLike], network: LayerTransformer
) -> np.ndarray:
    """For each pair, the cosine between the images, and the mean one between opposite corners."""
    images = [*X, *Y]
    first, second = np.split(_class_tokens(network, images), 2)
    quarters = [quarter for image in images for quarter in _opposite_quarters(image)]
    tokens = _class_tokens(with_options(network, n_patches=_CORNER_PATCHES), quarters)
    of_first, of_second = tokens.reshape(2, len(X), 2, -1)
    corners = np.sum(of_first * of_second[:, ::-1], axis=2).mean(axis=1)
    return np.array([np.sum(first * second, axis=1), corners], np.float64)


def _class_tokens(descriptor: LayerTransformer, images: Sequence[ImageLike]) -> np.ndarray:
    return np.asarray(descriptor.transform(images))[:, : descriptor.block_sizes()[0]]


def _opposite_quarters(image: ImageLike) -> tuple[np.ndarray, np.ndarray]:
    pixels = read_image(image, max_side=_READ_SIDE)
    height, width = (max(1, side // 2) for side in pixels.shape[:2])
    return pixels[:height, :width], pixels[-height:, -width:]
