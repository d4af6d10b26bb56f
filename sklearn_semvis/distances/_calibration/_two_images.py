"""The probability that two images show one category, from nothing but those two.

A cosine of 0.7 is high for two photos and low for two line drawings, since DINOv2 finds all images
of an unfamiliar kind alike. Opposite corners of the two images share their kind but seldom their
subject, so the cosine between those shows how much similarity is to be expected anyway.

A command that judges two images imports this module, so it needs neither scikit-learn nor SciPy.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._utils import check_number, row_blocks
from ...descriptors import StoredLayers
from ...images import ImageLike, Samples, check_images, read_image
from .._plain import check_paired

WEIGHTS = 4.2, 14.1, 7.2, 1.4  # Of `log_ratios`, from scripts/fit_constants.py.
_ONE_PHOTO = 0.035  # About the distance from a photo to its mirror image.
_ONE_DRAWING = 0.005  # Half the distance between the letters h and n.
_CORNER_PATCHES, _READ_SIDE, _TOKEN_WIDTH = 64, 400, 384


def two_image_probabilities(
    X: Samples, Y: Samples, prior: float, device: str | None, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The cosine distance between the class tokens of each pair, and the probability of "same"."""
    first, second = check_images(X), check_images(Y)
    check_paired(len(first), len(second))
    network = StoredLayers("facebook/dinov2-small", device=device, n_jobs=n_jobs)
    blocks = row_blocks(len(first), 6 * _READ_SIDE**2, max_rows=64)
    whole, corners = np.hstack([pair_distances(first[b], second[b], network) for b in blocks])
    ratios = log_ratios(whole, corners)
    for row in np.flatnonzero(whole < _ONE_PHOTO).tolist():  # One picture is of one category.
        if whole[row] < _ONE_DRAWING or not (_is_plain(first[row]) or _is_plain(second[row])):
            ratios[row] = log_ratios(np.zeros(1), np.ones(1))[0]
    return whole, with_prior(ratios, prior)


def log_ratios(
    whole: np.ndarray, corners: np.ndarray, weights: Sequence[float] = WEIGHTS
) -> np.ndarray:
    """The log-likelihood ratio of "same" to "different".

    It is linear in the two distances, and is damped as the corners grow alike. So it is bounded,
    and a small distance proves little where all are small.
    """
    offset, of_whole, of_corners, damping = weights
    return (offset - of_whole * whole + of_corners * corners) * corners**damping


def with_prior(log_ratios: np.ndarray, prior: float) -> np.ndarray:
    """The probability of "same", from log-likelihood ratios, by Bayes' rule."""
    check_number(prior, "prior", 1e-12, 1 - 1e-12)
    return 1 / (1 + np.exp(np.minimum(np.log(1 / prior - 1) - log_ratios, 700)))


def pair_distances(
    X: Sequence[ImageLike], Y: Sequence[ImageLike], network: StoredLayers
) -> np.ndarray:
    """For each pair, the distance between the images, and the mean one between opposite corners."""
    images = [*X, *Y]
    first, second = np.split(network.transform(images)[:, :_TOKEN_WIDTH], 2)
    quarters = [quarter for image in images for quarter in _opposite_quarters(image)]
    tokens = replace(network, n_patches=_CORNER_PATCHES).transform(quarters)[:, :_TOKEN_WIDTH]
    of_first, of_second = tokens.reshape(2, len(X), 2, -1)
    corners = np.square(of_first - of_second[:, ::-1]).sum(axis=2).mean(axis=1)
    return np.array([np.square(first - second).sum(axis=1), corners], np.float64) / 2


def _is_plain(image: ImageLike) -> bool:
    """Whether most of it has one shade."""
    grey = read_image(image, max_side=_READ_SIDE, grey=True)
    return bool(np.mean(np.abs(grey - np.median(grey)) <= 4) > 0.5)


def _opposite_quarters(image: ImageLike) -> tuple[np.ndarray, np.ndarray]:
    pixels = read_image(image, max_side=_READ_SIDE)
    height, width = (max(1, side // 2) for side in pixels.shape[:2])
    return pixels[:height, :width], pixels[-height:, -width:]
