"""One pass over some images, which keeps what is needed to look for copies among them."""

import hashlib
from typing import Any

import numpy as np
from PIL import Image

from .._utils import MemoryCache, parallel_map, row_blocks
from ..images import UnreadableImageError, read_image
from ._borders import MIN_SIDE, without_borders
from ._regions import MAX_REGIONS, N_TERMS, describe_regions

_READ_SIDE = 160
_THUMBNAIL_AREA = 56**2
_BLANK_RANGE = 2  # Levels between a channel's darkest and lightest pixel.
_PICTURE_BYTES = 2**27


def _read_small(image: Any) -> np.ndarray:
    """RGB pixels, at the size at which copies are compared."""
    pixels = read_image(image, max_side=_READ_SIDE)
    if min(pixels.shape[:2]) < MIN_SIDE:
        size = np.maximum(pixels.shape[1::-1], MIN_SIDE)
        return np.asarray(Image.fromarray(pixels).resize(tuple(size.tolist())))
    return pixels


class Survey:
    """Each image's checksum, grey thumbnail and regions, and which are blank or unreadable."""

    def __init__(self, images: Any, *, strict: bool, n_jobs: int | None, verbose: bool) -> None:
        n_images = len(images)
        self.images = images
        self.unreadable: dict[int, str] = {}
        self.is_blank = np.zeros(n_images, bool)
        self.checksums = np.zeros(n_images, "V16")
        self.aspects = np.ones(n_images)
        self.n_regions = np.zeros(n_images, int)
        self.regions = np.empty((n_images, MAX_REGIONS, 2, 3), np.float32)
        self.descriptors = np.empty((n_images, MAX_REGIONS, N_TERMS), np.int8)
        self._thumbnails = np.empty((n_images, _THUMBNAIL_AREA), np.uint8)
        self._shapes = np.zeros((n_images, 2), int)
        self._pictures = MemoryCache(_PICTURE_BYTES)

        def add(block: slice) -> None:
            for row in range(block.start, block.stop):
                try:
                    self._add(row, _read_small(images[row]))
                except UnreadableImageError as error:
                    if strict:
                        raise
                    self.unreadable[row] = str(error)

        title = "Reading the images" if verbose else None
        parallel_map(add, row_blocks(n_images, 1, max_rows=16), n_jobs=n_jobs, progress=title)

    def thumbnail(self, row: int) -> np.ndarray:
        height, width = self._shapes[row]
        return self._thumbnails[row, : height * width].reshape(height, width).astype(np.float32)

    def picture(self, row: int) -> np.ndarray:
        """The image read again, without its borders. One with look-alikes is asked for often."""
        return self._pictures.get(
            row, lambda: without_borders(_read_small(self.images[row])).copy()
        )

    def _add(self, row: int, pixels: np.ndarray) -> None:
        content = repr(pixels.shape).encode() + pixels.tobytes()
        self.checksums[row] = hashlib.sha256(content).digest()[:16]
        self.aspects[row] = pixels.shape[1] / pixels.shape[0]
        ranges = pixels.max(axis=0).max(axis=0) - pixels.min(axis=0).min(axis=0)
        if ranges.max() <= _BLANK_RANGE:
            self.is_blank[row] = True
            return
        # The channels count alike, so that it does not matter in which order they were saved.
        grey = Image.fromarray(without_borders(pixels)).convert("L", (1 / 3, 1 / 3, 1 / 3, 0))
        width = round(np.sqrt(_THUMBNAIL_AREA * grey.width / grey.height))
        self._shapes[row] = height, width = _THUMBNAIL_AREA // width, width
        small = grey.resize((width, height), Image.Resampling.BICUBIC)
        self._thumbnails[row, : height * width] = np.frombuffer(small.tobytes(), np.uint8)
        regions, descriptors = describe_regions(self.thumbnail(row))
        self.n_regions[row] = count = len(regions)
        self.regions[row, :count], self.descriptors[row, :count] = regions, descriptors
