"""Repeat shots and overlapping frames: photos whose backgrounds match geometrically.

Two photos of one product match on the product, and two shots of one scene match all over. So the
blobs that one affine map brings together must be spread widely.
"""

from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import Image

from .._utils import parallel_map, row_blocks, unit_rows
from ..images import read_image
from ._candidates import nearest_pairs
from ._regions import N_TERMS, find_regions
from ._survey import Survey

_READ_SIDE = 288
_BLOBS_BY_REDUCTION = {1: 250, 3: 50}
_BLOB = np.dtype([("place", np.float16, 3), ("descriptor", np.int8, N_TERMS)])  # x, y and size.
_N_CANDIDATES = 16
_MAX_RATIO = 0.9  # Of a blob's distance to its match and to the runner-up (Lowe, 2004).
_TOLERANCE = 0.018  # Of a side.
# A match counts by how far its ratio is below 1, and the spread is 1 if they fill the picture.
_MIN_SUPPORT, _MIN_SPREAD = 10, 0.2


class Scenes:
    """The blobs (keypoints) of some images. They are kept in ``file``, at 16 KB a photo."""

    def __init__(self, survey: Survey, rows: np.ndarray, file: IO[bytes]) -> None:
        self._file, self._n_jobs, self._verbose = file, survey.n_jobs, survey.verbose
        self._spans: dict[int, tuple[int, int]] = {}
        histograms: list[np.ndarray] = []

        def store(described: tuple[int, np.ndarray, np.ndarray]) -> None:
            row, blobs, histogram = described
            if len(blobs) >= _MIN_SUPPORT:
                self._spans[row] = file.tell(), file.write(blobs.tobytes())
                histograms.append(histogram)

        parallel_map(
            lambda row: (row, *_describe(read_image(survey.images[row], max_side=_READ_SIDE))),
            rows.tolist(),
            n_jobs=self._n_jobs,
            progress="Reading the backgrounds" if self._verbose else None,
            consume=store,
        )
        # The shots of one occasion have the same colours.
        colours = np.array(histograms, np.int8).reshape(-1, 512)
        pairs = nearest_pairs(colours, [1] * _N_CANDIDATES, self._n_jobs)
        self.candidates = np.array(list(self._spans), int)[pairs]

    def match(self, pairs: np.ndarray, *, in_place: bool = False) -> np.ndarray:
        """Which pairs show one scene. Unless ``in_place``, blobs that stay put are an overlay."""

        def blocks() -> Iterator[list[list[np.ndarray]]]:
            for block in row_blocks(len(pairs), 1, max_rows=64):
                yield [list(map(self._blobs, pair)) for pair in pairs[block].tolist()]

        def compare(block: list[list[np.ndarray]]) -> list[bool]:
            return [_show_one_scene(first, second, in_place) for first, second in block]

        return np.concatenate([[], *parallel_map(compare, blocks(), n_jobs=self._n_jobs)]) > 0

    def _blobs(self, row: int) -> np.ndarray:
        start, n_bytes = self._spans.get(row, (0, 0))
        self._file.seek(start)
        return np.frombuffer(self._file.read(n_bytes), _BLOB)


def _describe(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A picture's blobs, and the square root of its histogram of colours."""
    grey, parts = Image.fromarray(pixels).convert("L"), []
    for reduction, count in _BLOBS_BY_REDUCTION.items():
        regions, descriptors = find_regions(np.asarray(grey.reduce(reduction), np.float32), count)
        parts.append(blobs := np.empty(len(regions), _BLOB))
        places = np.c_[regions[:, :, 2] + 0.5, regions[:, 0, 0]] * reduction
        blobs["place"] = places / [*grey.size, np.sqrt(grey.width * grey.height)]
        blobs["descriptor"] = descriptors
    bins = (pixels[::4, ::4] // 32).reshape(-1, 3) @ [64, 8, 1]
    histogram = np.sqrt(np.bincount(bins, minlength=512) / len(bins))
    return np.concatenate(parts), np.rint(127 * histogram).astype(np.int8)


def _show_one_scene(first: np.ndarray, second: np.ndarray, in_place: bool) -> bool:
    if min(len(first), len(second)) < _MIN_SUPPORT:
        return False
    ours, theirs = (unit_rows(blobs["descriptor"].astype(np.float32)) for blobs in (first, second))
    cosines = ours @ theirs.T
    rows, nearest, highest = np.arange(len(first)), cosines.argmax(axis=1), cosines.max(axis=0)
    best, cosines[rows, nearest] = cosines[rows, nearest], -1
    ratios = np.sqrt(np.maximum(1 - best, 0) / (1 + 1e-4 - cosines.max(axis=1)))
    is_clear = (best >= highest[nearest]) & (ratios < _MAX_RATIO)
    places = np.array([first["place"], second["place"][nearest]], float)
    if not in_place:
        is_clear &= np.abs(places[0] - places[1])[:, :2].max(axis=1) > _TOLERANCE / 4
    while np.sum(1 - ratios[is_clear]) >= _MIN_SUPPORT:
        inliers = rows[is_clear][_inliers(*places[:, is_clear])]
        if np.sum(1 - ratios[inliers]) < _MIN_SUPPORT:
            break
        areas = [np.linalg.det(np.cov(side[inliers, :2].T)) for side in places]
        if 12**2 * max(areas) > _MIN_SPREAD**2:
            return True
        is_clear[inliers] = False  # That was one object, and the background may move otherwise.
    return False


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
