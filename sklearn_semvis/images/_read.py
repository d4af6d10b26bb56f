"""Reading one image: its content key, and its upright 8-bit pixels at the resolution needed."""

import hashlib
import io
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from .._utils import Stamp, file_stamp, is_settled, known_checksum, open_regular, remember_checksum
from ._colours import Conversion, on_a_ground, srgb_conversion
from ._formats import (
    JPEG_SIGNATURE,
    corrected,
    load_shared,
    repaired,
    stated_white,
    why_unidentified,
)
from ._samples import check_pixel_count, picture_from_array, to_eight_bits
from ._sources import (
    ArchiveMember,
    Crop,
    EncodedImage,
    ImageLike,
    Raster,
    UnreadableImageError,
    as_image,
    source_image,
)
from ._stacks import as_array
from ._tiff import TIFF_SIGNATURES, check_opened_tiff, read_tiff

Size = tuple[int, int]
Box = tuple[float, float, float, float]
_NO_SETTINGS = Raster("")
_FILES = str | os.PathLike | ArchiveMember | EncodedImage
_KEY_BYTES = 16
_PNG_BIT_DEPTH = 24  # Its offset in the file.
MAX_HELD_BYTES = 2**25  # A larger file, such as a stack of TIFF pages, is not read into memory.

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


class MissingImageError(UnreadableImageError, FileNotFoundError):
    """An image's file does not exist."""


@dataclass(frozen=True, slots=True)
class _LargeFile:
    """A path that may be decoded only while its file is as it was when its key was taken."""

    path: str
    stamp: Stamp
    key: bytes

    def __fspath__(self) -> str:
        return self.path

    def confirm(self, file: IO[bytes]) -> None:
        if file_stamp(self.path, file) != self.stamp or image_key(self.path) != self.key:
            raise UnreadableImageError("it changed while it was being read. Try again")


def read_once(image: ImageLike) -> tuple[bytes, ImageLike]:
    """An image's content key, and the image in a form that decodes to just what has that key.

    A file may be overwritten at any moment, so its bytes are held in memory. Whatever is stored
    under the key must be computed from this form, and not from the path.
    """
    image = as_image(image)
    if isinstance(image, Crop | Raster):
        key, held = read_once(image.image)
        return _key_of_view(image, key), replace(image, image=held)
    with _reading(image):
        if isinstance(image, str | os.PathLike):
            return _read_file(os.fspath(image))
        if isinstance(image, ArchiveMember):
            image = EncodedImage(image.read(), str(image))
        if isinstance(image, EncodedImage):
            return hashlib.sha256(image.content).digest()[:_KEY_BYTES], image
        if isinstance(image, Image.Image):
            load_shared(image)
            stated = [image.info.get(name) for name in ("transparency", "icc_profile")]
            appearance = image.format, image.getpalette(None), stated, _orientation(image)
            return _digest((image.mode, image.size, appearance), image.tobytes()), image
        array = np.ascontiguousarray(as_array(image))
        return _digest((array.shape, array.dtype.str), array), image


def held_bytes(image: ImageLike) -> int:
    """The size of the file that an image from `read_once` keeps in memory."""
    return source.nbytes if isinstance(source := source_image(image), EncodedImage) else 0


def known_key(image: ImageLike) -> bytes | None:
    """The content key of a file that has not changed since it was last read, or else None."""
    if isinstance(image, Crop | Raster):
        return (key := known_key(image.image)) and _key_of_view(image, key)
    if isinstance(image, str | os.PathLike):
        with suppress(OSError, ValueError):
            if is_settled(stamp := file_stamp(image)) and (checksum := known_checksum(stamp)):
                return bytes.fromhex(checksum)[:_KEY_BYTES]
    return None


def image_key(image: ImageLike) -> bytes:
    """The content key of an image: a digest of its file's bytes, or of its pixels in memory.

    A file keeps its key when it is renamed, copied or has its permissions changed.

    Examples
    --------
    >>> image_key(np.eye(4)) == image_key(np.asfortranarray(np.eye(4)))
    True
    """
    return known_key(image) or read_once(image)[0]


def _read_file(path: str) -> tuple[bytes, ImageLike]:
    with open_regular(path) as file:
        settled = is_settled(stamp := file_stamp(path, file))
        content = file.read() if stamp[1] <= MAX_HELD_BYTES else None
        digest = hashlib.file_digest(file, "sha256") if content is None else hashlib.sha256(content)
    if settled:
        remember_checksum(stamp, digest.hexdigest())
    key = digest.digest()[:_KEY_BYTES]
    return key, _LargeFile(path, stamp, key) if content is None else EncodedImage(content, path)


def _key_of_view(view: Crop | Raster, key: bytes) -> bytes:
    if isinstance(view, Crop):
        return _digest((key, tuple(map(float, view.box))))
    return _digest((key, view.value_range, view.bands))


def _digest(metadata: object, content: Any = b"") -> bytes:
    digest = hashlib.sha256(ascii(metadata).encode())
    digest.update(content)
    return digest.digest()[:_KEY_BYTES]


def read_image(
    image: ImageLike,
    *,
    size: int | None = None,
    max_side: int | None = None,
    grey: bool = False,
    resample: int = Image.Resampling.BICUBIC,
) -> np.ndarray:
    """Read one image as upright 8-bit sRGB pixels, with anything transparent put on a plain ground.

    Parameters
    ----------
    image : path, bytes, binary file object, record, Pillow image, array, Raster or Crop
        A record is Hugging Face's ``{"bytes": ..., "path": ...}``. An array is (height, width) or
        (height, width, channels), and holds uint8, uint16, bool, or floats in [0, 1]. Of an
        animation, the first frame is read.
    size : int, default=None
        Resize to a square of this side, whatever the image's shape.
    max_side : int, default=None
        Without ``size``: shrink until neither side is longer than this, keeping the shape.
    grey : bool, default=False
        Whether to return luma in place of RGB.
    resample : int, default=PIL.Image.Resampling.BICUBIC
        The Pillow filter to resize with.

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
            with _reading(image):
                check_pixel_count(*image.shape[:2])
        return np.ascontiguousarray(image)
    image = as_image(image)
    side = size or max_side
    coarse_side = max(MIN_COARSE_SIDE, MIN_COARSE_FACTOR * side) if side else None
    with _reading(image):
        picture, box, convert = _upright(image, _NO_SETTINGS, coarse_side, square=bool(size))
        if convert and picture.width * picture.height <= MAX_PIXELS_TO_CONVERT_FIRST:
            picture, convert = convert(picture), None
        if grey and not convert and picture.mode != "L":
            picture = picture.convert("L")
        shape = (size, size) if size else _fitted_size(box[2] - box[0], box[3] - box[1], max_side)
        if shape != picture.size:
            large = picture.width * picture.height >= MIN_PIXELS_TO_REDUCE
            reducing_gap = coarse_side / side if large and side and coarse_side else None
            picture = picture.resize(shape, resample, box, reducing_gap)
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

    if isinstance(image, Raster):
        return _upright(image.image, image, coarse_side, square=square)
    if isinstance(image, Crop):
        whole, _, convert = _upright(image.image, raster, None, square=False)
        picture = _cut(whole, image.box)
        return picture, (0, 0, *picture.size), convert
    if isinstance(image, _FILES):
        with open_file(image) as file:
            picture, source, size = _decode(file, raster, least_size)
            orientation = _orientation(source)
            if isinstance(image, _LargeFile):
                image.confirm(file)
    elif isinstance(image, Image.Image):
        if image.format == "TIFF":
            check_opened_tiff(image)
        load_shared(image)
        picture = to_eight_bits(image, raster.value_range, from_file=False)
        source, size, orientation = image, None, _orientation(image)
    else:
        picture = _flatten(picture_from_array(image, raster))
        return picture, (0, 0, *picture.size), None

    picture, convert = _flattened(picture, source.info.get("icc_profile"))
    width, height = size or picture.size
    box = upright_box((0, 0, width, height), picture.size, orientation)
    if orientation in ORIENTATIONS:
        picture = picture.transpose(ORIENTATIONS[orientation][0])
    return picture, box, convert


def open_file(image: str | os.PathLike[str] | ArchiveMember | EncodedImage) -> IO[bytes]:
    return open_regular(image) if isinstance(image, str | os.PathLike) else io.BytesIO(image.read())


def _decode(
    file: IO[bytes], raster: Raster, least_size: Callable[[Size], Size | None]
) -> tuple[Image.Image, Image.Image, tuple[float, float] | None]:
    """A file's 8-bit picture as it is stored, and the image that has its metadata.

    A JPEG may come out smaller, down to ``least_size`` of its own size. The third result is then
    the size that the image takes up in the picture.
    """
    start = file.read(32)
    file.seek(0)
    if start.startswith(TIFF_SIGNATURES) and (tiff := read_tiff(file, raster)):
        return tiff, tiff, None
    _load_plugins(rare_too=not start.startswith(JPEG_SIGNATURE))
    source: Image.Image | None
    try:
        source = Image.open(file)  # This refuses too many pixels, from the header alone.
        if source.format == "EPS":  # PostScript is a program, which Pillow would run.
            raise UnidentifiedImageError
        least = least_size(source.size)
        drafted = source.draft(None, least) if least else None
        white = stated_white(source) if source.format == "PPM" else None
        source.load()
    except UnidentifiedImageError as error:
        raise UnreadableImageError(why_unidentified(start)) from error
    except (OSError, ValueError, SyntaxError):
        file.seek(0)
        if (source := repaired(file.read())) is None:
            raise
        drafted = white = None
    is_deep_png = source.format == "PNG" and start[_PNG_BIT_DEPTH] == 16
    if is_deep_png or source.format == "AVIF" or source.mode.startswith(("I", "F")):
        return corrected(source, file, raster.value_range, white), source, None
    return source, source, drafted and drafted[1][2:]


@cache
def _load_plugins(*, rare_too: bool) -> None:
    # `Image.open` loads plug-ins lazily, and concurrent threads can then fail to find their format.
    Image.preinit()
    if rare_too:
        Image.init()
        with suppress(ImportError):
            import_module("pillow_heif").register_heif_opener()


def exif_tag(picture: Image.Image, tag: int, default: object = None) -> Any:
    """A tag's value. Like image viewers, this ignores a damaged EXIF block."""
    try:
        return picture.getexif().get(tag, default)
    except (SyntaxError, struct.error):
        return default


def _orientation(picture: Image.Image) -> Any:
    """The EXIF orientation of a loaded picture: 1 is upright."""
    return exif_tag(picture, ExifTags.Base.Orientation, 1)


def stored_shape(path: str) -> tuple[tuple[int, int], Any]:
    """A file's width and height before it is turned upright, and its EXIF orientation."""
    with open_regular(path) as file, Image.open(file) as picture:
        tags = getattr(picture, "tag_v2", None)  # Pillow gives a TIFF's size as turned already.
        size = (tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]) if tags else None
        return size or picture.size, _orientation(picture)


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


def _flatten(picture: Image.Image) -> Image.Image:
    """An 8-bit picture in mode L if it is grey, or else RGB."""
    mode = "L" if picture.mode in ("1", "L", "LA", "La") else "RGB"
    if picture.has_transparency_data:
        return on_a_ground(picture, mode)
    return picture if picture.mode == mode else picture.convert(mode)


def _flattened(picture: Image.Image, profile: object) -> tuple[Image.Image, Conversion | None]:
    """The picture in mode L or RGB, and any conversion to sRGB that it still needs."""
    if not (profile and isinstance(profile, bytes)):
        return _flatten(picture), None
    if picture.mode == "CMYK":
        return (srgb_conversion(profile, "CMYK") or _flatten)(picture), None
    picture = _flatten(picture)
    return picture, srgb_conversion(profile, picture.mode)


def _cut(whole: Image.Image, box: tuple[int, int, int, int]) -> Image.Image:
    left, top, right, bottom = np.clip(np.rint(box), 0, whole.size * 2).astype(int).tolist()
    if left >= right or top >= bottom:
        raise UnreadableImageError(
            f"the box {box} holds none of its {whole.width} x {whole.height} pixels. "
            "Give (left, top, right, bottom)"
        )
    return whole.crop((left, top, right, bottom))


@contextmanager
def _reading(image: ImageLike) -> Iterator[None]:
    """Turn a failure to read ``image`` into an error that names it, the cause and the remedy.

    The code inside gives its own reasons as an `UnreadableImageError` that names nothing yet.
    """
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except FileNotFoundError as error:
        message = f"Cannot read {_name(image)}: there is no such file. Check the path."
        raise MissingImageError(message) from error
    except Exception as error:  # Decoders raise errors of many kinds on damaged data.
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        is_explained = isinstance(error, UnreadableImageError) or getattr(error, "filename", None)
        if isinstance(error, IsADirectoryError):
            cause = "it is a folder. List its images with datasets.load_image_folder"
        elif isinstance(error, Image.DecompressionBombError):
            cause = (
                f"it is over the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels. Shrink "
                "it, or raise PIL.Image.MAX_IMAGE_PIXELS (half the limit) if you trust it"
            )
        elif not is_explained and isinstance(source_image(image), _FILES):
            cause = f"the file is truncated or damaged ({cause}). Replace it or leave it out"
        raise UnreadableImageError(f"Cannot read {_name(image)}: {cause}.") from error


def _name(image: ImageLike) -> str:
    image = source_image(image)
    if isinstance(image, Image.Image):
        filename = getattr(image, "filename", "")
        return _name(filename) if filename else f"a {image.width} x {image.height} Pillow image"
    if isinstance(image, np.ndarray):
        return f"a {image.dtype} array of shape {image.shape}"
    if isinstance(image, EncodedImage) and not image.name:
        return str(image)
    if isinstance(image, _FILES):
        return repr(os.fspath(image) if isinstance(image, os.PathLike) else str(image))
    return f"a {type(image).__name__}"
