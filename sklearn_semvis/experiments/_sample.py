"""Labelled images or features: checked, sampled down to the size limits, and cropped to boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._utils import check_labels, map_in_batches, sample_per_class
from ..datasets import clip_boxes
from ..images import Crop, ImageLike, are_images, check_images, image_name, read_image
from ..pairwise import check_features
from ..pool import BackgroundPool

Data: TypeAlias = ArrayLike | Sequence[ImageLike] | BackgroundPool

MIN_CLASSES = 3
SMALL_SIDE = 256
THUMBNAIL_SIDE = 96
MAX_PRELOADED_BYTES = 2**29
_BATCH_ROWS = 4096


@dataclass(frozen=True)
class Sample:
    """Some ``rows`` of the data, with each one's position in the sorted ``classes``."""

    classes: np.ndarray
    codes: np.ndarray
    rows: np.ndarray
    source: Any  # All of the data: images, a dense or sparse matrix of features, or a pool.
    files: Sequence[ImageLike] | None = None  # The images as they were given, if they are images.

    @classmethod
    def of(cls, X: Data, y: ArrayLike | None) -> Self:
        """All the data. No image is read, and features keep their precision."""
        if isinstance(X, BackgroundPool):
            if y is not None:
                raise ValueError("A pool has its own labels. Leave y out, or use mapping.")
            return cls(X.classes, X.codes, np.arange(len(X)), X)
        files = check_images(X) if are_images(X) else None
        source: Any = check_features(X, "l2") if files is None else files
        labels = check_labels(y, source.shape[0] if files is None else len(files))
        if labels.dtype.kind == "f" and (labels % 1 == 0).all():  # CSV loads integers as floats.
            labels = labels.astype(np.int64)
        classes, codes = np.unique(labels, return_inverse=True)
        return cls(classes, codes.astype(np.int32), np.arange(len(codes)), source, files)

    @property
    def has_images(self) -> bool:
        return self.files is not None

    @property
    def is_pool(self) -> bool:
        return isinstance(self.source, BackgroundPool)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: np.ndarray) -> Self:
        kept, codes = np.unique(self.codes[index], return_inverse=True)
        return replace(self, classes=self.classes[kept], codes=codes, rows=self.rows[index])

    def items(self) -> Any:
        """The sample's own features or images."""
        return self.source.take(self.rows) if self.is_pool else at(self.source, self.rows)

    def batches(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Of all the data: each batch's first index, its features, and its class codes."""
        parts = (shard.read() for shard in self.source.shards) if self.is_pool else [self.source]
        start = 0
        for part in parts:
            for first in range(0, part.shape[0], _BATCH_ROWS):
                rows = part[first : first + _BATCH_ROWS]
                rows = rows.toarray() if sparse.issparse(rows) else rows
                yield start, rows, self.codes[start : start + len(rows)]
                start += len(rows)

    def file_at(self, row: int) -> str:
        """The path of one of the data's images, or else its position."""
        return f"row {row}" if self.files is None else image_name(self.files[row], row)

    def thumbnail_at(self, row: int) -> np.ndarray:
        return read_image(self.source[row], max_side=THUMBNAIL_SIDE).copy()


def at(items: Any, rows: np.ndarray) -> Any:
    """These rows of a matrix, made dense, or these items of a sequence."""
    if sparse.issparse(items):
        return items[rows].toarray()
    return items[rows] if isinstance(items, np.ndarray) else [items[row] for row in rows.tolist()]


def data_to_study(X: Data, y: ArrayLike | None) -> Sample:
    """All the data, unless it has too few classes."""
    if len((data := Sample.of(X, y)).classes) < MIN_CLASSES:
        raise ValueError(
            f"A study compares pairs of classes, so it needs at least {MIN_CLASSES} classes, "
            f"and the data has only {data.classes.tolist()}. Add classes, or check the labels."
        )
    return data


def shuffled_by_class(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows class by class, in random order within each."""
    return np.lexsort((rng.random(len(codes)), codes))


def class_cap(sizes: np.ndarray, limit: int) -> int:
    """The most images that a class may keep, if all together may keep ``limit``."""
    # n_larger[i] is the number of classes with more than i images.
    n_larger = np.bincount(sizes)[:0:-1].cumsum()[::-1]
    return int(np.searchsorted(n_larger.cumsum(), limit, side="right"))


def sample_evenly(codes: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """At most ``limit`` rows. Only the largest classes are cut."""
    return sample_per_class(codes, class_cap(np.bincount(codes), limit), rng)


def preload_small_images(sample: Sample, n_jobs: int | None) -> Sample:
    """Decode the small images once, since a study reads each eight times."""
    if not sample.has_images or getattr(sample.source, "ndim", 1) > 1:
        return sample
    allowed = MAX_PRELOADED_BYTES // len(sample)

    def decode(image: ImageLike) -> ImageLike:
        pixels = read_image(image, max_side=SMALL_SIDE)
        return pixels if max(pixels.shape) < SMALL_SIDE and pixels.nbytes <= allowed else image

    own = sample.items()
    if all(decode(image) is image for image in own[:: -(-len(own) // 8)]):
        return sample
    images = list(sample.source)
    for row, image in zip(sample.rows, map_in_batches(decode, own, n_jobs=n_jobs), strict=True):
        images[row] = image
    return replace(sample, source=images)


def check_boxes(boxes: ArrayLike | None, data: Sample) -> np.ndarray | None:
    """One row of four for each image, with NaN where it has no box."""
    if boxes is None:
        return None
    if not data.has_images:
        raise ValueError("Boxes are cut out of images, and X holds features. Pass the images.")
    if isinstance(boxes, list | tuple):
        boxes = [[np.nan] * 4 if box is None else box for box in boxes]
    array = np.asarray(boxes, dtype=np.float64)
    if array.shape != (len(data), 4):
        raise ValueError(
            f"boxes must have shape {(len(data), 4)}, not {array.shape}: (left, top, right, "
            "bottom) in pixels for each image, or NaN for one without a box."
        )
    if 0 < np.nan_to_num(array).max() <= 1:
        raise ValueError("boxes look like fractions of the image's size. Give them in pixels.")
    return array


def crop_to_boxes(
    sample: Sample, boxes: np.ndarray, n_jobs: int | None
) -> tuple[Sample | None, str]:
    """The sample of the crops of those images that have a usable box, and a note on the others."""
    boxed = sample[~np.isnan(boxes[sample.rows]).all(axis=1)]
    rows = boxed.rows
    sizes = map_in_batches(lambda each: read_image(each).shape[1::-1], boxed.items(), n_jobs=n_jobs)
    clipped = clip_boxes(boxes[rows], np.reshape(sizes, (-1, 2)), [f"row {row}" for row in rows])
    usable = ~np.isnan(clipped).any(axis=1)
    note = f"{usable.sum():,} of {len(sample):,} images have a usable box."
    if n_clipped := (clipped != np.rint(boxes[rows]))[usable].any(axis=1).sum():
        note += f" Boxes clipped to their image: {n_clipped:,}."
    if len(lost := rows[~usable]):
        note += f" Left out as empty or outside their image: {len(lost):,}, such as row {lost[0]}."
    if len(boxed[usable].classes) < MIN_CLASSES:
        return None, f"{note} They cover under {MIN_CLASSES} classes, so crops were not analysed."
    images = list(sample.source)
    for row, box in zip(rows[usable], clipped[usable].astype(int).tolist(), strict=True):
        images[row] = Crop(images[row], tuple(box))
    return replace(boxed[usable], source=images), note
