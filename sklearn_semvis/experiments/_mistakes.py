"""The pairs of images that a distance gets most wrong."""

from typing import Any, NamedTuple

import numpy as np

from ..images import read_image

_N_PAIRS = 4
_THUMBNAIL_SIDE = 160


class Mistake(NamedTuple):
    """A near pair of images from different classes, or a distant pair from the same class."""

    labels: tuple[Any, Any]
    images: tuple[np.ndarray, np.ndarray]
    distance: float


def worst_mistakes(distances: np.ndarray, images: np.ndarray, y: np.ndarray) -> list[Mistake]:
    """The nearest pairs from two classes, then the farthest from one. No class is used twice."""
    codes = np.unique(y, return_inverse=True)[1]
    same = codes[:, None] == codes
    mistakes = []
    for allowed, sign in ((~same, 1), (np.triu(same, 1), -1)):
        costs = np.where(allowed, sign * distances, np.inf)
        for _ in range(_N_PAIRS):
            i, j = np.unravel_index(costs.argmin(), costs.shape)
            if not np.isfinite(costs[i, j]):
                break
            first, second = (read_image(images[k], max_side=_THUMBNAIL_SIDE) for k in (i, j))
            mistakes.append(Mistake((y[i], y[j]), (first, second), float(distances[i, j])))
            used = same[i] | same[j]
            costs[used] = costs[:, used] = np.inf
    return mistakes
