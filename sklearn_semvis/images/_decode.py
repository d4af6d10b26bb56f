"""From an image file of any format to an 8-bit Pillow image, as its header describes it."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from ._avif import clean_aperture
from ._errors import as_damage
from ._pillow import load_shared, orientation
from ._pixels import picture_from_samples, to_eight_bits
from ._repairs import PNG_SIGNATURE, repaired
from ._sources import Raster, ValueRange
from ._tiff import RAW_FILE, TIFF_SIGNATURES, check_opened_tiff, read_tiff

HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# Olympus, Panasonic and Fujifilm. Canon's newer files have a brand, and all others are TIFF files.
_RAW_SIGNATURES = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILM")
_PNG_BIT_DEPTH, _PNG_COLOUR_TYPE = 24, 25  # Offsets in the file.

Size = tuple[int, int]


class Decoded(NamedTuple):
    """An 8-bit picture as it is stored, and what its file says about showing it."""

    picture: Image.Image
    size: tuple[float, float]  # Less than the picture's, where a JPEG was decoded at a small scale.
    orientation: Any = 1
    profile: Any = None

    @classmethod
    def of(cls, picture: Image.Image, source: Image.Image, size: Any = None) -> "Decoded":
        """A picture, with the metadata of the image that it was made from."""
        metadata = orientation(source), source.info.get("icc_profile")
        return cls(picture, size or picture.size, *metadata)


def decode_opened(picture: Image.Image, raster: Raster) -> Decoded:
    """The same for an image that the caller opened or made."""
    if picture.format == "TIFF":
        check_opened_tiff(picture)
    load_shared(picture)
    value_range = raster.value_range
    return Decoded.of(to_eight_bits(picture, value_range, from_file=False), picture)


def decode_file(
    file: IO[bytes], raster: Raster, least_size: Callable[[Size], Size | None]
) -> Decoded:
    """Decode a file. A JPEG may come out smaller, down to ``least_size`` of its own size."""
    start = file.read(32)
    file.seek(0)
    if start.startswith(TIFF_SIGNATURES) and (tiff := read_tiff(file, raster)):
        return Decoded.of(tiff, tiff)
    source, size, white = _load(file, start, least_size)
    value_range = raster.value_range
    if source.format == "AVIF":
        with as_damage():
            return Decoded.of(clean_aperture(source, _content(file)), source)
    if start.startswith(PNG_SIGNATURE) and start[_PNG_BIT_DEPTH] == 16:
        if source.info.get("icc_profile"):  # A profile maps the whole range.
            value_range = value_range or (0, 65535)
        if start[_PNG_COLOUR_TYPE]:
            return Decoded.of(_deep_colour_png(file, value_range), source)
    if white:  # Pillow has stretched the samples of a PGM file from this value to 65,535.
        low, high = np.multiply(value_range or (0, white), 65535 / white)
        value_range = low, high
    return Decoded.of(to_eight_bits(source, value_range, from_file=True), source, size)


def _load(
    file: IO[bytes], start: bytes, least_size: Callable[[Size], Size | None]
) -> tuple[Image.Image, Any, int | None]:
    """The loaded picture, the size that the image takes up in it, and a PGM file's stated white."""
    _load_plugins()
    try:
        with as_damage():
            picture = Image.open(file)  # This refuses too many pixels, from the header alone.
            if picture.format == "EPS":  # PostScript is a program, which Pillow would run.
                raise UnidentifiedImageError
            least = least_size(picture.size)
            drafted = picture.draft(None, least) if least else None
            white = _stated_white(picture) if picture.format == "PPM" else None
            picture.load()
            return picture, drafted and drafted[1][2:], white
    except ValueError as error:
        if isinstance(error.__cause__, UnidentifiedImageError):
            raise ValueError(_why_unidentified(start[:12])) from error
        if (whole := repaired(_content(file))) is None:
            raise
        return whole, None, None


def _stated_white(picture: Any) -> int | None:
    decoder, *_, arguments = picture.tile[0]
    is_stretched = picture.mode == "I" and decoder != "raw"
    return arguments[-1] if is_stretched and arguments[-1] < 65535 else None


def _deep_colour_png(file: IO[bytes], value_range: ValueRange | None) -> Image.Image:
    """Pillow keeps only the upper 8 of 16 bits, where a 12-bit picture has almost nothing."""
    import imagecodecs

    with as_damage():
        samples = imagecodecs.png_decode(_content(file))
    return picture_from_samples(samples, value_range, from_file=True)


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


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
    if start.startswith(_RAW_SIGNATURES) or start[4:] == b"ftypcrx ":
        return RAW_FILE
    if start[4:8] == b"ftyp" and start[8:] in HEIF_BRANDS:
        return (
            "it is a HEIC image, for which Pillow needs a plug-in. "
            "Run `pip install pillow-heif`, or convert it to JPEG"
        )
    return (
        "the file is truncated, damaged, or not an image that Pillow reads. "
        "Replace it, convert it to JPEG or PNG, or leave it out"
    )
