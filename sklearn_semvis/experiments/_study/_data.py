"""A study's input: checked, sampled down to the size limits, and cropped to its boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._utils import parallel_map, row_blocks, sample_per_class
from ...datasets import clip_boxes
from ...images import Crop, ImageLike, are_images, check_images, image_name, read_image
from ...pool import BackgroundPool
from .._hierarchy import LabelledRows, encode_labels

MIN_CLASSES = 3
SMALL_SIDE = 256
MAX_PRELOADED_BYTES = 2**29


@dataclass(frozen=True)
class StudyData:
    """Images, features or a pool, with each row's position in the sorted ``classes``."""

    classes: np.ndarray
    codes: np.ndarray
    images: Sequence[ImageLike] | None = None
    features: LabelledRows | None = None
    sources: Sequence[ImageLike] | None = None  # The images as given, before any were decoded.

    @property
    def pool(self) -> BackgroundPool | None:
        source = self.features and self.features.source
        return source if isinstance(source, BackgroundPool) else None

    def images_at(self, rows: np.ndarray) -> Any:
        assert self.images is not None
        if isinstance(self.images, np.ndarray):
            return self.images[rows]
        return [self.images[row] for row in rows.tolist()]

    def file_at(self, row: int) -> str:
        """An image's path, or else its position."""
        return f"row {row}" if self.sources is None else image_name(self.sources[row], row)

    def features_at(self, rows: np.ndarray) -> np.ndarray:
        assert self.features is not None
        return self.features.take(rows)


def check_data(X: Any, y: Any) -> StudyData:
    """Refuse data that cannot be studied, without reading an image."""
    if not isinstance(X, BackgroundPool) and are_images(X):
        images = check_images(X)
        data = StudyData(*encode_labels(y, len(images)), images=images, sources=images)
    else:
        features = LabelledRows.of(X, y)
        data = StudyData(features.classes, features.codes, features=features)
    if len(data.classes) < MIN_CLASSES:
        raise ValueError(
            f"A study compares pairs of classes, so it needs at least {MIN_CLASSES} classes, and "
            f"the data has only {data.classes.tolist()}. Add classes, or check the labels."
        )
    return data


def sample_classes(codes: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """The rows of at most ``limit`` random classes."""
    return np.flatnonzero(rng.permutation(codes.max() + 1)[codes] < limit)


def class_cap(sizes: np.ndarray, limit: int) -> int:
    """The most images that a class may keep, if all together may keep ``limit``."""
    # n_larger[i] is the number of classes with more than i images.
    n_larger = np.bincount(sizes)[:0:-1].cumsum()[::-1]
    return int(np.searchsorted(n_larger.cumsum(), limit, side="right"))


def sample_evenly(codes: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """At most ``limit`` rows. Only the largest classes are cut."""
    return sample_per_class(codes, class_cap(np.bincount(codes), limit), rng)


def preload_small_images(data: StudyData, rows: np.ndarray, n_jobs: int | None) -> StudyData:
    """Decode the small images among ``rows`` once, since a study reads each eight times."""
    if data.images is None or getattr(data.images, "ndim", 1) > 1:
        return data
    allowed = MAX_PRELOADED_BYTES // len(rows)

    def decode(image: ImageLike) -> ImageLike:
        pixels = read_image(image, max_side=SMALL_SIDE)
        return pixels if max(pixels.shape) < SMALL_SIDE and pixels.nbytes <= allowed else image

    probe = data.images_at(rows[:: -(-len(rows) // 8)])
    if all(decode(image) is image for image in probe):
        return data
    images = list(data.images)
    for row, image in zip(rows, map_images(decode, data.images_at(rows), n_jobs), strict=True):
        images[row] = image
    return replace(data, images=images)


def check_boxes(boxes: Any, data: StudyData) -> np.ndarray | None:
    """One row of four for each image, with NaN where it has no box."""
    if boxes is None:
        return None
    if data.images is None:
        raise ValueError("Boxes are cut out of images, and X holds features. Pass the images.")
    if isinstance(boxes, list | tuple):
        boxes = [[np.nan] * 4 if box is None else box for box in boxes]
    array = np.asarray(boxes, dtype=np.float64)
    if array.shape != (len(data.codes), 4):
        raise ValueError(
            f"boxes must have shape {(len(data.codes), 4)}, not {array.shape}: (left, top, right, "
            "bottom) in pixels for each image, or NaN for one without a box."
        )
    if 0 < np.nan_to_num(array).max() <= 1:
        raise ValueError("boxes look like fractions of the image's size. Give them in pixels.")
    return array


def crop_to_boxes(
    data: StudyData, boxes: np.ndarray, rows: np.ndarray, n_jobs: int | None
) -> tuple[dict[int, Crop], str]:
    """The crop of each of ``rows`` that has a usable box, and a note on the others."""
    boxed = rows[~np.isnan(boxes[rows]).all(axis=1)]
    images = data.images_at(boxed)
    sizes = map_images(lambda image: read_image(image).shape[1::-1], images, n_jobs)
    clipped = clip_boxes(boxes[boxed], np.reshape(sizes, (-1, 2)), [f"row {row}" for row in boxed])
    usable = ~np.isnan(clipped).any(axis=1)
    crops = {
        boxed.item(i): Crop(images[i], tuple(clipped[i].astype(int).tolist()))
        for i in np.flatnonzero(usable)
    }
    note = f"{len(crops):,} of {len(rows):,} images have a usable box."
    if n_clipped := (clipped != np.rint(boxes[boxed]))[usable].any(axis=1).sum():
        note += f" Boxes clipped to their image: {n_clipped:,}."
    if not usable.all():
        lost = boxed[~usable]
        note += f" Left out as empty or outside their image: {len(lost):,}, such as row {lost[0]}."
    if len(np.unique(data.codes[boxed[usable]])) < MIN_CLASSES:
        return {}, f"{note} They cover under {MIN_CLASSES} classes, so crops were not analysed."
    return crops, note


def map_images(
    function: Callable[[ImageLike], Any], images: Sequence[ImageLike], n_jobs: int | None
) -> list[Any]:
    """``function`` of each image, with batches on threads."""
    batches = [images[rows] for rows in row_blocks(len(images), 1, max_rows=64)]
    results = parallel_map(lambda batch: list(map(function, batch)), batches, n_jobs=n_jobs)
    return [result for batch in results for result in batch]
