"""Whether two pictures are one, once they lie on each other."""

import numpy as np

from ._alignment import align, distortion, zoom_of
from ._filters import blurred, warped
from ._survey import Survey

_TURNS = np.array([[[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]] for a in (0, 0.09, -0.09)])
# What thumbnails must reach, before and after alignment, for their images to be read again.
_MIN_FIRST_CORRELATION, _MIN_CORRELATION, _MAX_DISTORTION = 0.25, 0.7, 0.1
# The shares of the larger and of the smaller picture that the two must have in common.
_MIN_OVERLAPS = 0.35, 0.75
_SIGMAS = 0.8, 1.3, 2.4  # Detail is what lies between the first blur and the last.
_MAX_UNEXPLAINED = 0.8
_MAX_MISMATCH = 1.5
_ENOUGH_DETAIL = 200  # Pixels. With fewer, different pictures often agree by chance.


def copy_orientation(
    survey: Survey, first: int, second: int, regions: np.ndarray
) -> np.ndarray | None:
    """The mirror or quarter turn that takes one image to its copy, or None if it is no copy.

    ``regions`` are some pairs of their regions that may correspond.
    """
    thumbnails = survey.thumbnail(first), survey.thumbnail(second)
    guesses = _guesses(survey.regions[first, regions[:, 0]], survey.regions[second, regions[:, 1]])
    warp, correlation = align(*thumbnails, guesses, 2, _MIN_FIRST_CORRELATION)
    stretch = survey.aspects[second] / survey.aspects[first]
    if correlation < _MIN_CORRELATION or distortion(warp, stretch) > _MAX_DISTORTION:
        return None
    orientation = _nearest_orientation(warp[:, :2])
    pictures = [survey.picture(first), survey.picture(second)]
    into_first, into_second = map(_enlargement, thumbnails, pictures)
    warp = into_second @ np.r_[warp, [[0, 0, 1]]] @ np.linalg.inv(into_first)
    if zoom_of(warp) < 1:  # The one with fewer pixels sets the resolution.
        pictures, warp, stretch = pictures[::-1], np.linalg.inv(warp), 1 / stretch
    coarse, fine = (np.ascontiguousarray(p.transpose(2, 0, 1), np.float32) for p in pictures)
    return orientation if _mismatch(coarse, fine, warp[:2], stretch) < _MAX_MISMATCH else None


def _nearest_orientation(linear: np.ndarray) -> np.ndarray:
    """The one of a square's eight symmetries that is nearest to a linear map."""
    keeps_axes = 2 * np.abs(linear).trace() >= np.abs(linear).sum()
    return (np.sign(linear) * (np.eye(2) == keeps_axes)).astype(np.int8)


def _guesses(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The affine maps that take each region to its partner, as it is and slightly turned."""
    linear = targets[:, None, :, :2] @ _TURNS @ np.linalg.inv(sources[:, None, :, :2])
    shifts = targets[:, None, :, 2:] - linear @ sources[:, None, :, 2:]
    return np.concatenate([linear, shifts], axis=-1).reshape(-1, 2, 3)


def _enlargement(thumbnail: np.ndarray, picture: np.ndarray) -> np.ndarray:
    down, across = np.divide(picture.shape[:2], thumbnail.shape)
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def _mismatch(coarse: np.ndarray, fine: np.ndarray, warp: np.ndarray, stretch: float) -> float:
    """How badly two pictures, channels first, agree where they agree least."""
    stride = 1 + (coarse[0].size > 64**2)
    warp, _ = align(coarse.sum(axis=0), fine.sum(axis=0), warp[None], stride, -1.0)
    zoom, shape = zoom_of(warp), coarse.shape[1:]
    antialiasing = 0.45 * np.sqrt(max(zoom**2 - 1, 0.1))
    laid, masks = zip(*(warped(blurred(c, antialiasing), warp, *shape) for c in fine), strict=True)
    mask, inside = masks[0], masks[0] > 0
    areas = np.prod(np.subtract([shape, fine.shape[1:]], 2), axis=1) / [1, zoom**2]
    if (np.sort(mask.sum() / areas) < _MIN_OVERLAPS).any():
        return np.inf

    # Dividing by the blurred mask keeps what lies outside the overlap out of the detail.
    weights = np.array([blurred(mask, sigma)[inside] for sigma in _SIGMAS])
    levels = [[blurred(c * mask, sigma)[inside] for sigma in _SIGMAS] for c in (*coarse, *laid)]
    one, other = np.split(np.array(levels) / weights, 2)
    detail, residual = min(_explain(one, other), _explain(other, one), key=_unexplained)

    def local_mean(values: np.ndarray) -> np.ndarray:
        plane = np.zeros(shape, np.float32)
        plane[inside] = values
        return blurred(plane, max(2.0, np.sqrt(len(values)) / 16))[inside]

    energy = detail**2 + 1e-6
    worst = np.max(local_mean(residual**2) / (local_mean(energy) + energy.mean() / 2))
    if worst > _MAX_UNEXPLAINED:
        return np.inf
    # The powers are those of a logistic regression, fitted to edited copies and look-alikes.
    # Compression takes a larger share of faint detail, and only look-alikes need distorting.
    contrast, n_detailed = np.sqrt(energy.mean()), energy.sum() ** 2 / np.sum(energy**2)
    mismatch = (worst + 0.002) * (contrast + 1) ** 1.5 * (distortion(warp, stretch) + 0.01) ** 0.5
    return float(mismatch * max(1, _ENOUGH_DETAIL / n_detailed))


def _explain(target: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One picture's grey detail, and what is left of it after a regression on the other's.

    Both hold (channel, blur, pixel). The other's three channels account for a change of colour,
    and its finest detail for a change of sharpness.
    """
    detail = (target[:, 0] - target[:, 2]).mean(axis=0, dtype=float)
    finest = (source[:, 0] - source[:, 1]).mean(axis=0, dtype=float)
    terms = np.vstack([source[:, 0] - source[:, 2], finest])
    gram = terms @ terms.T
    ridge = 1e-5 * (np.trace(gram) + 1) * np.eye(len(gram))
    return detail, detail - np.linalg.solve(gram + ridge, terms @ detail) @ terms


def _unexplained(fit: tuple[np.ndarray, np.ndarray]) -> float:
    detail, residual = fit
    return float((residual @ residual + 1e-6) / (detail @ detail + 1e-6))
