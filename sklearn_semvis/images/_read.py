"""Decoding one image to upright 8-bit pixels, at a reduced resolution where that is enough."""

import io
import os
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import IO

import numpy as np
from PIL import Image, UnidentifiedImageError

from ._errors import reading
from ._pillow import check_pixel_count, load_shared, orientation
from ._pixels import flatten, picture_from_array
from ._sources import ArchiveMember, Crop, EncodedImage, ImageLike, as_image

Box = tuple[float, float, float, float]

# Fast downsampling (in the JPEG decoder, or by averaging blocks) stops at this many pixels a side,
# and at this multiple of the wanted size. Beyond that, aliasing would change the descriptors.
MIN_COARSE_SIDE = 256
MIN_COARSE_FACTOR = 4
# Smaller images get a plain bicubic resize, because averaging blocks would save little time.
MIN_PIXELS_TO_REDUCE = 4_000_000

# For each EXIF orientation, the Pillow operation that makes the image upright, and the same
# operation as three flags: transpose, then mirror x, then mirror y.
ORIENTATIONS = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, (False, True, False)),
    3: (Image.Transpose.ROTATE_180, (False, True, True)),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, (False, False, True)),
    5: (Image.Transpose.TRANSPOSE, (True, False, False)),
    6: (Image.Transpose.ROTATE_270, (True, True, False)),
    7: (Image.Transpose.TRANSVERSE, (True, True, True)),
    8: (Image.Transpose.ROTATE_90, (True, False, True)),
}
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def read_image(
    image: ImageLike, *, size: int | None = None, max_side: int | None = None, grey: bool = False
) -> np.ndarray:
    """Read one image as upright 8-bit pixels, with anything transparent put on white.

    Parameters
    ----------
    image : path, bytes, binary file object, record, Pillow image, array, ArchiveMember or Crop
        A record is Hugging Face's ``{"bytes": ..., "path": ...}``. An array is (height, width) or
        (height, width, channels), and holds uint8, uint16, bool, or floats in [0, 1]. Of an
        animation, the first frame is read.
    size : int, default=None
        Resize to a square of this side with the bicubic filter, whatever the image's shape.
    max_side : int, default=None
        Without ``size``: shrink until neither side is longer than this, keeping the shape.
    grey : bool, default=False
        Whether to return luma in place of RGB.

    Returns
    -------
    pixels : ndarray of uint8, of shape (height, width, 3), or (height, width) if ``grey``
        It may be read-only, and is the caller's own array if that needed no change.

    Raises
    ------
    UnreadableImageError
        If the image is missing, damaged, too large or ambiguous.

    Examples
    --------
    >>> read_image(np.ones((30, 40)), max_side=8).shape
    (6, 8, 3)
    """
    if isinstance(image, np.ndarray) and _is_ready(image, size, max_side, grey):
        if not size:
            with reading(image):
                check_pixel_count(*image.shape[:2])
        return np.ascontiguousarray(image)
    image = as_image(image)
    side = size or max_side
    coarse_side = max(MIN_COARSE_SIDE, MIN_COARSE_FACTOR * side) if side else None
    with reading(image):
        picture, box = _upright(image, coarse_side, square=bool(size))
        if grey and picture.mode != "L":
            picture = picture.convert("L")
        shape = (size, size) if size else _fitted_size(box[2] - box[0], box[3] - box[1], max_side)
        if shape != picture.size:
            large = picture.width * picture.height >= MIN_PIXELS_TO_REDUCE
            reducing_gap = coarse_side / side if large and side and coarse_side else None
            picture = picture.resize(shape, Image.Resampling.BICUBIC, box, reducing_gap)
        return np.asarray(picture if grey or picture.mode == "RGB" else picture.convert("RGB"))


def _is_ready(array: np.ndarray, size: int | None, max_side: int | None, grey: bool) -> bool:
    """Whether an array is already what was asked for."""
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] != (() if grey else (3,)):
        return False
    height, width = array.shape[:2]
    if size:
        return height == width == size
    return max_side is None or max(height, width) <= max_side


def _fitted_size(width: float, height: float, max_side: int | None) -> tuple[int, int]:
    scale = min(1, max_side / max(width, height)) if max_side else 1
    return max(1, round(width * scale)), max(1, round(height * scale))


def _upright(image: ImageLike, coarse_side: int | None, *, square: bool) -> tuple[Image.Image, Box]:
    """The picture in mode L or RGB, and the part of it that the image covers.

    The box is the whole picture, except for a JPEG that was decoded at a reduced scale, whose last
    row and column may be only partly covered.
    """
    if isinstance(image, str | os.PathLike):
        with open(image, "rb") as file:
            picture, (width, height) = _decode(file, coarse_side, square)
    elif isinstance(image, ArchiveMember | EncodedImage):
        picture, (width, height) = _decode(io.BytesIO(image.read()), coarse_side, square)
    elif isinstance(image, Image.Image):
        load_shared(image)
        picture, (width, height) = image, image.size
    else:
        picture = flatten(
            _read_crop(image) if isinstance(image, Crop) else picture_from_array(image)
        )
        return picture, (0, 0, *picture.size)

    correction = ORIENTATIONS.get(orientation(picture))
    picture = flatten(picture)
    if correction is None:
        return picture, (0, 0, width, height)
    operation, (transpose, mirror_x, mirror_y) = correction
    picture = picture.transpose(operation)
    if transpose:
        width, height = height, width
    left = picture.width - width if mirror_x else 0
    top = picture.height - height if mirror_y else 0
    return picture, (left, top, left + width, top + height)


def _read_crop(crop: Crop) -> Image.Image:
    whole, _ = _upright(crop.image, None, square=False)
    left, top, right, bottom = np.clip(np.rint(crop.box), 0, whole.size * 2).astype(int).tolist()
    if left >= right or top >= bottom:
        raise ValueError(
            f"the box {crop.box} holds none of its {whole.width} x {whole.height} pixels. "
            "Give (left, top, right, bottom)"
        )
    return whole.crop((left, top, right, bottom))


def _decode(
    file: IO[bytes], coarse_side: int | None, square: bool
) -> tuple[Image.Image, tuple[float, float]]:
    """The loaded picture, and the width and height that the image takes up in it."""
    _load_plugins()
    try:
        picture = Image.open(file)  # This refuses too many pixels, from the header alone.
        if picture.format == "EPS":  # PostScript is a program, which Pillow would run.
            raise UnidentifiedImageError
        drafted = None
        if coarse_side and max(picture.size) >= 2 * coarse_side:
            least = (
                (coarse_side, coarse_side) if square else _fitted_size(*picture.size, coarse_side)
            )
            drafted = picture.draft(None, least)
        picture.load()
        orientation(picture)  # The EXIF block must be parsed while the file is open.
    except UnidentifiedImageError as error:
        file.seek(0)
        raise ValueError(_why_unidentified(file.read(12))) from error
    except (Image.DecompressionBombError, MemoryError):
        raise
    except Exception as error:
        cause = f"the file is truncated or damaged ({error}). Replace it or leave it out"
        raise ValueError(cause) from error
    return picture, drafted[1][2:] if drafted else picture.size


@cache
def _load_plugins() -> None:
    # `Image.open` loads plug-ins lazily, and concurrent threads can then fail to find their format.
    Image.preinit()
    Image.init()
    with suppress(ImportError):
        import_module("pillow_heif").register_heif_opener()


def _why_unidentified(start: bytes) -> str:
    if not start:
        return "the file is empty. Replace it or leave it out"
    if start[4:8] == b"ftyp" and start[8:] in HEIF_BRANDS:
        return (
            "it is a HEIC image, for which Pillow needs a plug-in. "
            "Run `pip install pillow-heif`, or convert it to JPEG"
        )
    return (
        "the file is truncated, damaged, or not an image that Pillow reads. "
        "Replace it, convert it to JPEG or PNG, or leave it out"
    )
