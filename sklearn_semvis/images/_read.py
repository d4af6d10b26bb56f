"""Decoding one image to upright 8-bit pixels, at a reduced resolution where that is enough."""

import io
import os

import numpy as np
from PIL import Image

from ._decode import Decoded, Size, decode_file, decode_opened
from ._errors import reading
from ._pillow import check_pixel_count
from ._pixels import flatten, picture_from_array
from ._profiles import Conversion, srgb_conversion
from ._sources import ArchiveMember, Crop, EncodedImage, ImageLike, Raster, as_image

Box = tuple[float, float, float, float]
_NO_SETTINGS = Raster("")

# Fast downsampling (in the JPEG decoder, or by averaging blocks) stops at this many pixels a side,
# and at this multiple of the wanted size. Beyond that, aliasing would change the descriptors.
MIN_COARSE_SIDE = 256
MIN_COARSE_FACTOR = 4
# Smaller images get a plain bicubic resize, because averaging blocks would save little time.
MIN_PIXELS_TO_REDUCE = 4_000_000
# A larger image is shrunk before its colours are converted, which takes longer than decoding it.
MAX_PIXELS_TO_CONVERT_FIRST = 2**18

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


def read_image(
    image: ImageLike, *, size: int | None = None, max_side: int | None = None, grey: bool = False
) -> np.ndarray:
    """Read one image as upright 8-bit sRGB pixels, with anything transparent put on a plain ground.

    Parameters
    ----------
    image : path, bytes, binary file object, record, Pillow image, array, Raster or Crop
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

    Notes
    -----
    A JPEG file is decoded at a half, a quarter or an eighth of its size, but at no less than 256
    pixels a side, or four times the size asked for if that is more. Other images of 4 megapixels or
    more are first averaged in blocks to the same size. Over 512 x 512, colours are converted after
    shrinking.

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
        picture, box, convert = _upright(image, _NO_SETTINGS, coarse_side, square=bool(size))
        if convert and picture.width * picture.height <= MAX_PIXELS_TO_CONVERT_FIRST:
            picture, convert = convert(picture), None
        if grey and not convert and picture.mode != "L":
            picture = picture.convert("L")
        shape = (size, size) if size else _fitted_size(box[2] - box[0], box[3] - box[1], max_side)
        if shape != picture.size:
            large = picture.width * picture.height >= MIN_PIXELS_TO_REDUCE
            reducing_gap = coarse_side / side if large and side and coarse_side else None
            picture = picture.resize(shape, Image.Resampling.BICUBIC, box, reducing_gap)
        picture, mode = convert(picture) if convert else picture, "L" if grey else "RGB"
        content = (picture if picture.mode == mode else picture.convert(mode)).tobytes()
        return np.ndarray(shape[::-1] if grey else (*shape[::-1], 3), np.uint8, content)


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


def _upright(
    image: ImageLike, raster: Raster, coarse_side: int | None, *, square: bool
) -> tuple[Image.Image, Box, Conversion | None]:
    """The picture in mode L or RGB, the part of it that the image covers, and its way to sRGB.

    The box is the whole picture, except for a JPEG that was decoded at a reduced scale, whose last
    row and column may be only partly covered.
    """

    def least_size(size: Size) -> Size | None:
        if not coarse_side or max(size) < 2 * coarse_side:
            return None
        return (coarse_side, coarse_side) if square else _fitted_size(*size, coarse_side)

    if isinstance(image, str | os.PathLike):
        with open(image, "rb") as file:
            decoded = decode_file(file, raster, least_size)
    elif isinstance(image, ArchiveMember | EncodedImage):
        decoded = decode_file(io.BytesIO(image.read()), raster, least_size)
    elif isinstance(image, Image.Image):
        decoded = decode_opened(image, raster)
    elif isinstance(image, Raster):
        return _upright(image.image, image, coarse_side, square=square)
    elif isinstance(image, Crop):
        whole, _, convert = _upright(image.image, raster, None, square=False)
        picture = _cut(whole, image.box)
        return picture, (0, 0, *picture.size), convert
    else:
        picture = flatten(picture_from_array(image, raster))
        return picture, (0, 0, *picture.size), None

    picture, convert = _flattened(decoded)
    box: Box = (0, 0, *decoded.size)
    if correction := ORIENTATIONS.get(decoded.orientation):
        box = upright_box(box, picture.size, decoded.orientation)
        picture = picture.transpose(correction[0])
    return picture, box, convert


def upright_box(box: Box, stored_size: tuple[float, float], exif_orientation: int) -> Box:
    """Where a box on an image's stored pixels lies once the image is upright."""
    if exif_orientation not in ORIENTATIONS:
        return box
    transpose, mirror_x, mirror_y = ORIENTATIONS[exif_orientation][1]
    (left, top, right, bottom), (width, height) = box, stored_size
    if transpose:
        left, top, right, bottom, width, height = top, left, bottom, right, height, width
    if mirror_x:
        left, right = width - right, width - left
    if mirror_y:
        top, bottom = height - bottom, height - top
    return left, top, right, bottom


def _flattened(decoded: Decoded) -> tuple[Image.Image, Conversion | None]:
    """The picture in mode L or RGB, and any conversion to sRGB that it still needs."""
    picture, profile = decoded.picture, decoded.profile
    if not (profile and isinstance(profile, bytes)):
        return flatten(picture), None
    if picture.mode == "CMYK":
        return (srgb_conversion(profile, "CMYK") or flatten)(picture), None
    picture = flatten(picture)
    return picture, srgb_conversion(profile, picture.mode)


def _cut(whole: Image.Image, box: tuple[int, int, int, int]) -> Image.Image:
    left, top, right, bottom = np.clip(np.rint(box), 0, whole.size * 2).astype(int).tolist()
    if left >= right or top >= bottom:
        raise ValueError(
            f"the box {box} holds none of its {whole.width} x {whole.height} pixels. "
            "Give (left, top, right, bottom)"
        )
    return whole.crop((left, top, right, bottom))
