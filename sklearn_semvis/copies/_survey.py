"""One pass over some images, which keeps a small record of each.

Maps between pictures are in unit coordinates, in which every whole picture is the square [0, 1]².
"""

import os
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from .._utils import MEMORY, MemoryCache, map_in_batches
from ..images import ImageLike, UnreadableImageError, known_key, read_image, read_once, source_image
from ._borders import MIN_SIDE, inner_box
from ._regions import MAX_REGIONS, N_TERMS, describe_regions

WHOLE = np.array([[0.0, 0.0], [1.0, 1.0]])
_READ_SIDE = 160
_THUMBNAIL_AREA = 56**2
_BLANK_RANGE = 2  # Levels between the darkest and the lightest pixel.
_PLAIN_SHARE = 0.45
_PICTURE_BYTES = 2**28
# A count sketch (Charikar et al., 2002) keeps the distance between whole pictures in few numbers,
# even if they differ in only a few pixels.
_SKETCH_SIDE, _SKETCH_SIZE = 120, 225
_SIGNS = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (64, _SKETCH_SIZE))

_RECORD = np.dtype(
    [
        ("key", "V16"),
        ("aspect", np.float32),
        ("is_plain", bool),  # Mostly a plain ground, as a document or a drawing is.
        ("quality", np.float32, 3),  # The lightest level, the depth of the shades, and sharpness.
        ("sketch", np.float16, _SKETCH_SIZE),
        ("box", np.float32, (2, 2)),  # The corners of the part inside any borders.
        ("shape", np.int16, 2),  # Of the thumbnail, which shows that part in grey.
        ("thumbnail", np.uint8, _THUMBNAIL_AREA),
        ("n_regions", np.int16),  # None in a blank or unreadable image.
        ("regions", np.float16, (MAX_REGIONS, 2, 3)),
        ("descriptors", np.int8, (MAX_REGIONS, N_TERMS)),
    ]
)


class Survey:
    """A record of each image, and the reason for each one that is unreadable.

    ``twins`` has, for each image, the first one with the same bytes. ``distinct`` lists those
    first ones, without the blank and the unreadable.
    """

    def __init__(self, images: Any, *, strict: bool, n_jobs: int | None, verbose: bool) -> None:
        self.images, self.n_jobs, self.verbose = images, n_jobs, verbose
        # The work on a tiny image is mostly Python's, where threads only hold each other up.
        self.image_jobs = 1 if _are_tiny(images) else n_jobs
        self.records = np.zeros(len(images), _RECORD)
        self.unreadable: dict[int, str] = {}
        self._pictures = MemoryCache(_PICTURE_BYTES)
        # Cross-validation surveys the same images for every fit.
        memory = MEMORY if self.records.nbytes < MEMORY.max_bytes / 2 else MemoryCache(0)

        def add(row: int) -> None:
            try:
                self.records[row] = _recorded(images[row], memory)
            except UnreadableImageError as error:
                if strict:
                    raise
                self.unreadable[row] = str(error)

        title = "Reading the images" if verbose else None
        map_in_batches(add, range(len(images)), n_jobs=self.image_jobs, progress=title)
        _, firsts, kinds = np.unique(self.records["key"], return_index=True, return_inverse=True)
        self.twins = firsts[kinds]
        self.twins[list(self.unreadable)] = list(self.unreadable)
        is_first = self.twins == np.arange(len(images))
        self.has_detail = self.records["n_regions"] > 0
        self.distinct = np.flatnonzero(is_first & self.has_detail)

    @cached_property
    def files(self) -> np.ndarray:
        """A number for each image, which links to one file and parts of it share."""
        numbers: dict[Hashable, int] = {}
        files = enumerate(map(_source_file, self.images))
        return np.array([numbers.setdefault(file or row, row) for row, file in files])

    def thumbnail(self, row: int) -> np.ndarray:
        height, width = self.records["shape"][row]
        pixels = self.records["thumbnail"][row, : height * width]
        return pixels.reshape(height, width).astype(np.float32)

    def inner(self, row: int) -> np.ndarray:
        """The small picture without its borders, channels first."""
        small = self.small(row)
        corners = np.rint(self.records["box"][row] * small.shape[1::-1]).astype(int)
        (left, top), (right, bottom) = corners
        return np.ascontiguousarray(small[top:bottom, left:right].transpose(2, 0, 1), np.float32)

    def small(self, row: int) -> np.ndarray:
        """The image at the size of its record. It is kept, since many pairs may ask for it."""
        return self._pictures.get(row, lambda: _read_small(self.images[row]))

    def full(self, row: int) -> np.ndarray:
        return self._pictures.get((row, "full"), lambda: read_image(self.images[row]))


def to_unit(shape: tuple[int, ...], box: np.ndarray = WHOLE) -> np.ndarray:
    """The map to unit coordinates from the pixels of a picture that shows this box."""
    (across, down), (left, top) = (box[1] - box[0]) / [shape[1], shape[0]], box[0]
    return np.array([[across, 0, left + across / 2], [0, down, top + down / 2], [0, 0, 1]])


def _source_file(image: ImageLike) -> Hashable:
    if isinstance(source := source_image(image), str | os.PathLike):
        with suppress(OSError, ValueError):
            status = os.stat(source)
            return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(source)
    return None


def _read_small(image: ImageLike) -> np.ndarray:
    pixels = read_image(image, max_side=_READ_SIDE)
    if min(pixels.shape[:2]) < MIN_SIDE:
        size = np.maximum(pixels.shape[1::-1], MIN_SIDE)
        return np.asarray(Image.fromarray(pixels).resize(tuple(size.tolist())))
    return pixels


def _are_tiny(images: Any) -> bool:
    """Whether a sample of many images is all smaller than the size at which they are read."""
    sample = (images[row] for row in range(0, len(images), len(images) // 8 + 1))
    with suppress(UnreadableImageError):
        return len(images) > 200 and all(max(_read_small(i).shape) < _READ_SIDE for i in sample)
    return False


def _recorded(image: ImageLike, memory: MemoryCache) -> np.ndarray:
    if (record := memory.find((Survey, known_key(image)))) is None:
        key, held = read_once(image)
        record = memory.get((Survey, key), lambda: _record(key, _read_small(held)))
    return record


def _record(key: bytes, pixels: np.ndarray) -> np.ndarray:
    record = np.zeros((), _RECORD)
    record["key"], record["aspect"] = key, pixels.shape[1] / pixels.shape[0]
    if np.max(pixels.max(axis=0).max(axis=0) - pixels.min(axis=0).min(axis=0)) <= _BLANK_RANGE:
        return record
    # The channels count alike, so that it does not matter in which order they were saved.
    picture = Image.fromarray(pixels).convert("L", (1 / 3, 1 / 3, 1 / 3, 0))
    grey = np.asarray(picture, np.float32)
    slopes = np.abs(grey[1:, 1:] - grey[:-1, :-1]) + np.abs(grey[1:, :-1] - grey[:-1, 1:])
    record["is_plain"] = np.mean(slopes <= _BLANK_RANGE) > _PLAIN_SHARE
    record["quality"] = grey.max(), _depth(grey), min(_sharpness(grey), _sharpness(grey.T))
    luma = Image.fromarray(pixels).convert("L")  # It is what compression changes least.
    square = np.asarray(luma.resize((_SKETCH_SIDE, _SKETCH_SIDE)), np.float32)
    record["sketch"] = np.sum((square - square.mean()).reshape(_SIGNS.shape) * _SIGNS, axis=0)

    top, bottom, left, right = inner_box(pixels, bool(record["is_plain"]))
    record["box"] = np.divide([[left, top], [right, bottom]], picture.size)
    width = round(np.sqrt(_THUMBNAIL_AREA * (right - left) / (bottom - top)))
    record["shape"] = height, width = _THUMBNAIL_AREA // width, width
    thumbnail = np.asarray(picture.crop((left, top, right, bottom)).resize((width, height)))
    record["thumbnail"][: height * width] = thumbnail.ravel()
    regions, descriptors = describe_regions(thumbnail.astype(np.float32))
    record["n_regions"] = count = len(regions)
    record["regions"][:count], record["descriptors"][:count] = regions, descriptors
    return record


def _depth(grey: np.ndarray) -> float:
    """How far the picture lies below white. Its centre counts more, as a ground may be white."""
    down, across = len(grey) // 4, grey.shape[1] // 4
    return np.sqrt((256 - grey.mean()) * (256 - grey[down:-down, across:-across].mean()))


def _sharpness(grey: np.ndarray) -> float:
    """How abrupt the strongest edges are from row to row. A blurred background hardly lowers it."""
    bends, slopes = np.diff(grey, 2, axis=0) ** 2, (grey[2:] - grey[:-2]) ** 2
    return ((np.mean(bends**2) + 1) / (np.mean(slopes**2) + 1)) ** 0.25
