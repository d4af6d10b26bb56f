"""Repeat shots and overlapping frames: photos whose backgrounds match geometrically.

Two photos of one product match on the product, and two shots of one scene match all over. So the
blobs that one affine map brings together must be spread widely. A caption on two different photos
can do that too, so the map must also bring their colours together.
"""

from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import Image

from .._utils import kernel, parallel_map, row_blocks
from ..images import read_image
from ._candidates import nearest_pairs
from ._regions import N_TERMS, find_regions
from ._survey import Survey

_READ_SIDE = 288
_BLOBS_BY_REDUCTION = {1: 250, 3: 50}
_BLOB = np.dtype([("place", np.float16, 3), ("descriptor", np.int8, N_TERMS)])  # x, y and size.
_N_CANDIDATES = 16
_SAME = 127**2  # The product of a descriptor with itself, but for rounding.
_MAX_RATIO = 0.9  # Of a blob's distance to its match and to the runner-up (Lowe, 2004).
_TOLERANCE = 0.018  # Of a side.
# A match counts by how far its ratio is below 1, and the spread is 1 if they fill the picture.
_MIN_SUPPORT, _MIN_SPREAD = 10, 0.2
# Colours are compared on a grid, and may differ more if the camera moves than if it is fixed.
_GRID, _COLOUR_ERRORS = 12, (2 / 3, 1 / 3)


class Scenes:
    """The blobs (keypoints) of some images. They are kept in ``file``, at 16 KB a photo."""

    def __init__(self, survey: Survey, rows: np.ndarray, file: IO[bytes]) -> None:
        self._file, self._n_jobs = file, survey.n_jobs
        self._spans: dict[int, tuple[int, int]] = {}
        self._colours = np.zeros((len(survey.images), _GRID, _GRID, 3), np.uint8)
        histograms: list[np.ndarray] = []

        def store(described: tuple[int, np.ndarray, np.ndarray, np.ndarray]) -> None:
            row, blobs, histogram, self._colours[row] = described
            if len(blobs) >= _MIN_SUPPORT:
                self._spans[row] = file.tell(), file.write(blobs.tobytes())
                histograms.append(histogram)

        parallel_map(
            lambda row: (row, *_describe(read_image(survey.images[row], max_side=_READ_SIDE))),
            rows.tolist(),
            n_jobs=survey.image_jobs,
            progress="Reading the backgrounds" if survey.verbose else None,
            consume=store,
        )
        # The shots of one occasion have the same colours.
        colours = np.array(histograms, np.int8).reshape(-1, 512)
        pairs = nearest_pairs(colours, [1] * _N_CANDIDATES, self._n_jobs)
        self.candidates = np.array(list(self._spans), int)[pairs]

    def match(self, pairs: np.ndarray, *, in_place: bool = False) -> np.ndarray:
        """Which pairs show one scene. Unless ``in_place``, blobs that stay put are an overlay."""

        def blocks() -> Iterator[list[tuple[np.ndarray, np.ndarray, np.ndarray]]]:
            for block in row_blocks(len(pairs), 1, max_rows=64):
                some = pairs[block].tolist()
                yield [(self._blobs(a), self._blobs(b), self._colours[[a, b]]) for a, b in some]

        def compare(block: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> list[bool]:
            return [_show_one_scene(*pair, in_place) for pair in block]

        return np.concatenate([[], *parallel_map(compare, blocks(), n_jobs=self._n_jobs)]) > 0

    def _blobs(self, row: int) -> np.ndarray:
        start, n_bytes = self._spans.get(row, (0, 0))
        self._file.seek(start)
        return np.frombuffer(self._file.read(n_bytes), _BLOB)


def _describe(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A picture's blobs, the square root of its histogram of colours, and its grid of colours."""
    grey, parts = Image.fromarray(pixels).convert("L"), []
    for reduction, count in _BLOBS_BY_REDUCTION.items():
        regions, descriptors = find_regions(np.asarray(grey.reduce(reduction), np.float32), count)
        parts.append(blobs := np.empty(len(regions), _BLOB))
        places = np.c_[regions[:, :, 2] + 0.5, regions[:, 0, 0]] * reduction
        blobs["place"] = places / [*grey.size, np.sqrt(grey.width * grey.height)]
        blobs["descriptor"] = descriptors
    bins = (pixels[::4, ::4] // 32).reshape(-1, 3) @ [64, 8, 1]
    histogram = np.sqrt(np.bincount(bins, minlength=512) / len(bins))
    colours = np.asarray(Image.fromarray(pixels).resize((_GRID, _GRID), Image.Resampling.BOX))
    return np.concatenate(parts), np.rint(127 * histogram).astype(np.int8), colours


def _show_one_scene(
    first: np.ndarray, second: np.ndarray, colours: np.ndarray, in_place: bool
) -> bool:
    if min(len(first), len(second)) < _MIN_SUPPORT:
        return False
    nearest, support = _mutual_matches(first["descriptor"], second["descriptor"])
    if support.sum() < _MIN_SUPPORT:
        return False
    places = np.array([first["place"], second["place"][nearest]], float)
    if not in_place:
        support *= np.abs(places[0] - places[1])[:, :2].max(axis=1) > _TOLERANCE / 4
    while support.sum() >= _MIN_SUPPORT:
        inliers = np.flatnonzero(support)[_inliers(*places[:, support > 0])]
        if support[inliers].sum() < _MIN_SUPPORT:
            break
        areas = [np.linalg.det(np.cov(side[inliers, :2].T)) for side in places]
        is_wide = 12**2 * max(areas) > _MIN_SPREAD**2
        if is_wide and _colour_error(colours, places[:, inliers, :2]) <= _COLOUR_ERRORS[in_place]:
            return True
        support[inliers] = 0  # That was one object, and the background may move otherwise.
    return False


@kernel(fastmath=True)
def _mutual_matches(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest of their descriptors to each of ours, and how much the match counts."""
    products = np.dot(ours.astype(np.float32), theirs.astype(np.float32).T)
    highest, nearest = products[0].copy(), np.zeros(len(ours), np.intp)
    for row in products:
        for j in range(len(row)):
            highest[j] = max(highest[j], row[j])
    support = np.zeros(len(ours))
    for i, row in enumerate(products):
        best = runner_up = np.float32(-_SAME)
        for j in range(len(row)):
            if row[j] > runner_up:
                nearest[i] = j if row[j] > best else nearest[i]
                best, runner_up = max(best, row[j]), min(best, row[j])
        ratio = np.sqrt(max(_SAME - float(best), 1.0) / max(_SAME - float(runner_up), 1.0))
        support[i] = (1 - ratio) * (ratio < _MAX_RATIO and best >= highest[nearest[i]])
    return nearest, support


def _colour_error(colours: np.ndarray, places: np.ndarray) -> float:
    """How the cells that the map between these places aligns differ, relative to any two cells."""
    warp = np.linalg.lstsq(np.c_[places[0], np.ones(places.shape[1])], places[1])[0]
    y, x = (np.indices((_GRID, _GRID)).reshape(2, -1) + 0.5) / _GRID
    cells = np.floor(np.c_[x, y, np.ones(len(x))] @ warp * _GRID).astype(int)
    inside = ((cells >= 0) & (cells < _GRID)).all(axis=1)
    colours = colours / (colours.mean(axis=(1, 2, 3), keepdims=True) + 1)  # Exposures may differ.
    ours, theirs = colours[0].reshape(-1, 3)[inside], colours[1][*cells[inside].T[::-1]]
    errors = np.abs(ours[:, None] - theirs).sum(axis=2)
    return np.median(errors.diagonal()) / (np.median(errors) + 1e-6) if inside.any() else np.inf


def _inliers(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The matches that one affine map explains, starting from the match that predicts most."""
    before, after = (side[:, :2] @ [1, 1j] for side in (sources, targets))
    zooms, steps = targets[:, 2:] / sources[:, 2:], after[:, None] - after
    agree = np.abs(steps - zooms * (before[:, None] - before)) < np.abs(steps) / 4 + _TOLERANCE / 2
    inliers, terms = agree[agree.sum(axis=1).argmax()], np.c_[sources[:, :2], np.ones(len(sources))]
    for tolerance in 3 * _TOLERANCE, 1.5 * _TOLERANCE, _TOLERANCE:
        if inliers.sum() > 3:
            predicted = terms @ np.linalg.lstsq(terms[inliers], after[inliers])[0]
            inliers = np.abs(predicted - after) < tolerance
    return inliers
