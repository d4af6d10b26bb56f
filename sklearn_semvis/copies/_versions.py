"""Whether two pictures are versions of one, edited or marked, once they are aligned."""

from typing import NamedTuple

import numpy as np

from ._alignment import align, bands, distortion, zoom_of
from ._filters import blurred, warped
from ._survey import Survey, to_unit

# What thumbnails must reach, before and after alignment, for their images to be read again.
_MIN_FIRST_CORRELATION, _MIN_CORRELATION, _MAX_DISTORTION = 0.25, 0.35, 0.1
# In this share of their detail, the local correlation must be within so many levels of perfect.
_MIN_AGREEING, _THUMBNAIL_ERROR = 0.25, 4
# The shares of the larger and of the smaller picture that the two must have in common.
_MIN_OVERLAPS = 0.35, 0.75
_SIGMAS = 0.8, 1.3, 2.4  # Detail is what lies between the first blur and the last.
_MAX_UNEXPLAINED, _MAX_MISMATCH = 0.8, 1.5  # Edited versions agree fairly well everywhere.
_BEST_PART, _MAX_MARKED_MISMATCH = 0.4, 0.07  # Marked ones agree very well in their best part.
_ENOUGH_DETAIL = 200  # Pixels. With fewer, different pictures often agree by chance.
_FOR_DRAWINGS = 4  # Times as many, since a stroke that is moved about soon fits another.
_MIN_DETAILED = 0.02  # Of the pixels. A word on a wide ground is only a speck at this size.
_PULL = 0.03  # The share of a side by which a mark may pull an alignment out of place.
_GRID = 18, 18


class Match(NamedTuple):
    """Two images, and the map from the first to the second in unit coordinates."""

    first: int
    second: int
    warp: np.ndarray = np.eye(3)
    # For each of the two, the share of the detail that differs in each cell of a grid. It is None
    # for whole pictures that are alike, and have not been compared further.
    errors: np.ndarray | None = None

    @property
    def reversed(self) -> "Match":
        return Match(self.second, self.first, np.linalg.inv(self.warp))

    @property
    def orientation(self) -> np.ndarray:
        """The one of a square's eight symmetries that is nearest to the map."""
        linear = self.warp[:2, :2]
        keeps_axes = 2 * np.abs(linear).trace() >= np.abs(linear).sum()
        return np.sign(linear) * (np.eye(2) == keeps_axes)


def match(survey: Survey, rows: list[int], regions: np.ndarray) -> Match | None:
    """The alignment of two versions of a picture, or None if they are different pictures.

    ``regions`` are some pairs of their regions that may correspond.
    """
    records, (first, second) = survey.records[rows], map(survey.thumbnail, rows)
    frames = list(map(to_unit, records["shape"], records["box"]))
    stretch = records["aspect"][1] / records["aspect"][0]
    # A mark may mislead the regions, but leaves the picture in place, or adds a band at one end.
    ends = (1, 0), (stretch, 0), (stretch, 1 - stretch)
    in_place = np.array([[[1, 0, 0], [0, *end], [0, 0, 1]] for end in ends])
    ours, theirs = maps = np.full((2, len(regions), 3, 3), np.eye(3))
    maps[:, :, :2] = records["regions"][[[0], [1]], regions.T]
    guesses = np.r_[theirs @ np.linalg.inv(ours), np.linalg.solve(frames[1], in_place @ frames[0])]
    fixed, moving = bands(first, second, guesses[0])
    warp, correlation = align(fixed, moving, guesses, 2, _MIN_FIRST_CORRELATION)
    if correlation < _MIN_CORRELATION or distortion(warp, stretch) > _MAX_DISTORTION:
        return None
    if _agreeing_share(fixed, moving, warp, min(first.std(), second.std())) < _MIN_AGREEING:
        return None

    warp, pictures = frames[1] @ warp @ np.linalg.inv(frames[0]), list(map(survey.inner, rows))
    frames = [to_unit(p.shape[1:], box) for p, box in zip(pictures, records["box"], strict=True)]
    warp = np.linalg.solve(frames[1], warp @ frames[0])
    if zoom_of(warp) < 1:  # The one with fewer pixels sets the resolution.
        rows, pictures, frames = rows[::-1], pictures[::-1], frames[::-1]
        warp, in_place, stretch = np.linalg.inv(warp), np.linalg.inv(in_place), 1 / stretch
    stride = 1 + (pictures[0][0].size > 64**2)
    fixed, moving = bands(pictures[0].sum(axis=0), pictures[1].sum(axis=0), warp)
    best, _ = align(fixed, moving, warp[None], stride, -1.0)
    in_place = np.linalg.solve(frames[1], in_place @ frames[0])
    pulls = np.abs(frames[1] @ (in_place - best) @ np.linalg.inv(frames[0])).max(axis=(1, 2))
    caution = _FOR_DRAWINGS if records["is_plain"].all() and pulls.min() >= _PULL else 1
    for warp in best, *in_place[pulls < _PULL][:1]:
        errors = _errors(pictures[0], pictures[1], warp, distortion(warp, stretch), caution)
        if errors is not None:
            break
    else:
        return None
    grids = [np.linalg.solve(to_unit(picture.shape[1:]), to_unit(_GRID)) for picture in pictures]
    cells = [warped(errors, g, *_GRID)[0] for g in (grids[0], np.linalg.solve(warp, grids[1]))]
    warp = frames[1] @ warp @ np.linalg.inv(frames[0])
    return Match(rows[0], rows[1], warp, np.array(cells, np.float16))


def _agreeing_share(
    fixed: np.ndarray, moving: np.ndarray, warp: np.ndarray, contrast: float
) -> float:
    """How much of the detail correlates well locally. In faint pictures, noise lowers that."""
    laid, mask = warped(moving, warp, *fixed.shape)
    both, ours, theirs = (blurred(p, 3.0) for p in (fixed * laid, mask * fixed**2, laid**2))
    agrees = (1 - both / np.sqrt(ours * theirs + 1e-9)) * contrast < _THUMBNAIL_ERROR
    shared = np.minimum(ours, theirs) * mask
    return float(shared[agrees].sum() / (shared.sum() + 1e-9))


def _errors(
    coarse: np.ndarray, fine: np.ndarray, warp: np.ndarray, distorted: float, caution: int
) -> np.ndarray | None:
    """The share of the detail that differs around each pixel, or None if too much of it does."""
    zoom, shape = zoom_of(warp), coarse.shape[1:]
    antialiasing = 0.45 * np.sqrt(max(zoom**2 - 1, 0.1))
    laid, masks = zip(*(warped(blurred(c, antialiasing), warp, *shape) for c in fine), strict=True)
    mask, inside = masks[0], masks[0] > 0
    areas = np.prod(np.subtract([shape, fine.shape[1:]], 2), axis=1) / [1, zoom**2]
    if (np.sort(mask.sum() / areas) < _MIN_OVERLAPS).any():
        return None
    # Dividing by the blurred mask keeps what lies outside the overlap out of the detail.
    weights = np.array([blurred(mask, sigma)[inside] for sigma in _SIGMAS])
    levels = [[blurred(c * mask, sigma)[inside] for sigma in _SIGMAS] for c in (*coarse, *laid)]
    one, other = np.split(np.array(levels) / weights, 2)

    def local_mean(values: np.ndarray, n_spans: int) -> np.ndarray:
        plane = np.zeros(shape, np.float32)
        plane[inside] = values
        return blurred(plane, max(2.0, np.sqrt(len(values)) / n_spans))

    energy, unexplained = _compare(one, other)
    if energy.sum() ** 2 < _MIN_DETAILED * len(energy) * np.sum(energy**2):
        return None
    worst = np.max(local_mean(unexplained, 16) / (local_mean(energy, 16) + energy.mean() / 2))
    errors = local_mean(unexplained, 32) / (local_mean(energy, 32) + energy.mean() / 2)
    if worst < _MAX_UNEXPLAINED and _mismatch(worst + 0.002, energy, distorted) < _MAX_MISMATCH:
        return errors
    # A bold mark has most of its picture's detail, and would mislead a regression. So the best
    # part is chosen by the plain difference, relative to the detail that both pictures have.
    ours, theirs = ((side[:, 0] - side[:, 2]).mean(axis=0) for side in (one, other))
    shared = np.minimum(local_mean(ours**2, 32), local_mean(theirs**2, 32))[inside] + 1e-6
    changes = local_mean((ours - theirs) ** 2, 32)[inside] / (shared + shared.mean() / 2)
    has_detail = shared / (shared + shared.mean() / 8)
    part = changes <= np.quantile(changes, _BEST_PART, weights=has_detail, method="inverted_cdf")
    energy, unexplained = _compare(one[..., part], other[..., part])
    mismatch = _mismatch(unexplained.sum() / energy.sum() + 0.001, energy, distorted, caution)
    return errors if mismatch < _MAX_MARKED_MISMATCH else None


def _mismatch(share: float, energy: np.ndarray, distorted: float, caution: int = 1) -> float:
    """How much it speaks against a pair that this share of the detail differs.

    The powers are those of a logistic regression, fitted to edited copies and look-alikes.
    Compression takes a larger share of faint detail, and only look-alikes need distorting.
    """
    contrast, n_detailed = np.sqrt(energy.mean()), energy.sum() ** 2 / np.sum(energy**2)
    chance = max(1, caution * _ENOUGH_DETAIL / n_detailed)
    return float(share * (contrast + 1) ** 1.5 * (distorted + 0.01) ** 0.5 * chance)


def _compare(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared detail and residual of whichever picture the other one explains better."""
    fits = _explain(one, other), _explain(other, one)
    return min(fits, key=lambda fit: fit[1].sum() / fit[0].sum())


def _explain(target: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A regression of one picture's grey detail on the other's. Both hold (channel, blur, pixel).

    The three channels account for a change of colour, and the finest detail for one of sharpness.
    """
    detail = (target[:, 0] - target[:, 2]).mean(axis=0, dtype=float)
    finest = (source[:, 0] - source[:, 1]).mean(axis=0, dtype=float)
    terms = np.vstack([source[:, 0] - source[:, 2], finest])
    gram = terms @ terms.T
    ridge = 1e-5 * (np.trace(gram) + 1) * np.eye(len(gram))
    residual = detail - np.linalg.solve(gram + ridge, terms @ detail) @ terms
    return detail**2 + 1e-6, residual**2 + 1e-6
