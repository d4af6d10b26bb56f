"""Where Pillow alone gives the wrong pixels or none.

These are AVIF, 16-bit PNG and PGM, files that it refuses although every pixel is there, and images
that the caller has opened but not loaded.
"""

import io
import re
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
from PIL import Image

from ._samples import check_pixel_count, picture_from_samples, to_eight_bits
from ._sources import UnreadableImageError, ValueRange
from ._tiff import RAW_FILE

HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# Olympus, Panasonic and Fujifilm. Canon's newer files have a brand, and all others are TIFF files.
_RAW_SIGNATURES = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILM")
_PNG_COLOUR_TYPE = 25  # Its offset in the file.

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SIGNATURE = b"\xff\xd8\xff"

_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_MAX_PROFILE_BYTES = 2**25
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # Any but a stuffed byte or a restart marker.
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, b"\xff\xd9"

# An image's id() selects its lock. The count is a prime, because ids are multiples of 16.
_LOAD_LOCKS = [threading.Lock() for _ in range(61)]


def corrected(
    picture: Image.Image, file: IO[bytes], value_range: ValueRange | None, white: int | None
) -> Image.Image:
    """The 8-bit picture of an AVIF file or of a deeper one. ``white`` is from `stated_white`."""
    file.seek(0)
    if picture.format == "AVIF":
        return _clean_aperture(picture, file.read())
    if picture.format == "PNG":
        if picture.info.get("icc_profile"):  # A profile maps the whole range.
            value_range = value_range or (0, 65535)
        # Of a colour, Pillow keeps the upper 8 bits, where a 12-bit picture has almost nothing.
        if (start := file.read(32))[_PNG_COLOUR_TYPE]:
            import imagecodecs

            samples = imagecodecs.png_decode(start + file.read())
            return picture_from_samples(samples, value_range, from_file=True)
    if white:
        low, high = np.multiply(value_range or (0, white), 65535 / white)
        value_range = low, high
    return to_eight_bits(picture, value_range, from_file=True)


def stated_white(picture: Any) -> int | None:
    """The value that Pillow will stretch to 65,535 when it loads this PGM file, if any."""
    decoder, *_, arguments = picture.tile[0]
    is_stretched = picture.mode == "I" and decoder != "raw"
    return arguments[-1] if is_stretched and arguments[-1] < 65535 else None


def why_unidentified(start: bytes) -> str:
    if not start:
        return "the file is empty. Replace it or leave it out"
    if start.startswith(_RAW_SIGNATURES) or start[4:12] == b"ftypcrx ":
        return RAW_FILE
    if start[4:8] == b"ftyp" and start[8:12] in HEIF_BRANDS:
        return (
            "it is a HEIC image, for which Pillow needs a plug-in. "
            "Run `pip install pillow-heif`, or convert it to JPEG"
        )
    return (
        "the file is truncated, damaged, or not an image that Pillow reads. "
        "Replace it, convert it to JPEG or PNG, or leave it out"
    )


def _clean_aperture(picture: Image.Image, content: bytes) -> Image.Image:
    """The crop that an AVIF file states (ISO 14496-12) and Pillow ignores, before any rotation."""
    aperture = _primary_properties(content).get(b"clap")
    if aperture is None:
        return picture
    terms = struct.unpack_from(">IIIIiIiI", aperture)  # Four fractions.
    width, height, x, y = (terms[i] / terms[i + 1] for i in range(0, 8, 2))
    left, top = (picture.width - width) / 2 + x, (picture.height - height) / 2 + y
    box = round(left), round(top), round(left) + round(width), round(top) + round(height)
    if not (0 <= box[0] < box[2] <= picture.width and 0 <= box[1] < box[3] <= picture.height):
        raise ValueError(f"its crop {box} is not within its pixels")
    return picture.crop(box)


def _primary_properties(content: bytes) -> dict[bytes, bytes]:
    """The properties of the main image, as opposed to those of a thumbnail or a tile."""
    meta = dict(_boxes(dict(_boxes(content)).get(b"meta", b"")[4:]))
    if b"pitm" not in meta:  # An animation may have no still image.
        return {}
    primary, groups = int.from_bytes(meta[b"pitm"][4:]), dict(_boxes(meta[b"iprp"]))
    properties, links = list(_boxes(groups[b"ipco"])), groups[b"ipma"]
    id_size, index_size = 4 if links[0] else 2, 1 + (links[3] & 1)
    position = 8
    while position < len(links):
        start = position + id_size + 1
        item, count = int.from_bytes(links[position : start - 1]), links[start - 1]
        position = start + count * index_size
        if item == primary:
            mask = 2 ** (8 * index_size - 1) - 1  # The top bit marks a property as essential.
            offsets = range(start, position, index_size)
            numbers = (int.from_bytes(links[i : i + index_size]) & mask for i in offsets)
            return dict(properties[number - 1] for number in numbers if number)
    return {}


def _boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The type and the body of each box."""
    start = 0
    while start + 8 <= len(content):
        (size, kind), header = struct.unpack_from(">I4s", content, start), 8
        if size == 1:
            size, header = struct.unpack_from(">Q", content, start + 8)[0], 16
        end = start + max(size, header) if size else len(content)
        yield kind, content[start + header : end]
        start = end


def repaired(content: bytes) -> Image.Image | None:
    """The loaded picture of a file that failed to decode, or None if it is really damaged."""
    try:
        if content.startswith(PNG_SIGNATURE):
            return _png_without_metadata(content)
        return _jpeg_with_its_end(content) if content.startswith(JPEG_SIGNATURE) else None
    except (OSError, ValueError, SyntaxError, IndexError, struct.error, zlib.error):
        return None


def _loaded(content: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(content))
    picture.load()
    return picture


def _png_without_metadata(content: bytes) -> Image.Image:
    """Pillow refuses text or a profile that unpacks to over 1 MB, as editors' histories do."""
    kept, start, profile = [PNG_SIGNATURE], len(PNG_SIGNATURE), None
    while start + 8 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, start)
        chunk = content[start : start + size + 12]
        if kind == b"iCCP":
            packed = chunk[8:-4].partition(b"\0")[2][1:]  # It follows a name and a method.
            profile = zlib.decompressobj().decompress(packed, _MAX_PROFILE_BYTES)
        elif kind not in _TEXT_CHUNKS:
            kept.append(chunk)
        start += size + 12
    picture = _loaded(b"".join(kept))
    picture.info["icc_profile"] = profile
    return picture


def _jpeg_with_its_end(content: bytes) -> Image.Image | None:
    """Given an end marker, the decoder would also make up the rest of a truncated file.

    So the file is decoded with two different paddings, which must not change a pixel.
    """
    n_components = len(Image.open(io.BytesIO(content)).getbands())
    end = _end_of_last_scan(content, n_components)
    if end is None:
        return None
    whole = content[: min(end, len(content.rstrip(b"\0")) + 2)]  # Zeros may fill a failed download.
    whole += b"\0" * whole.endswith(b"\xff")  # The padding must not be taken for a marker.
    # The restart markers let the padding count even in a file that was cut just before one.
    paddings = [
        b"".join(filler * 64 + bytes([0xFF, 0xD0 + number]) for number in range(8))
        for filler in (b"\0", b"\xb5")
    ]
    first, second = (_loaded(whole + padding + _END_OF_IMAGE) for padding in paddings)
    return first if first.tobytes() == second.tobytes() else None


def _end_of_last_scan(content: bytes, n_components: int) -> int | None:
    """Where the scan ends that completes all 64 coefficients of each component (ITU T.81, B.2)."""
    position, n_missing = 2, 64 * n_components
    while (marker := _MARKER.search(content, position)) and n_missing > 0:
        position = marker.end() + struct.unpack_from(">H", content, marker.end())[0]
        if marker[0][1] == _START_OF_SCAN:
            first, last, precision = content[position - 3 : position]
            if precision & 0x0F == 0:  # No later scan refines these coefficients.
                n_missing -= content[marker.end() + 2] * (last - first + 1)
    return None if n_missing > 0 else marker.start() if marker else len(content)


def load_shared(picture: Image.Image) -> None:
    """Decode a caller's Pillow image, which two threads may reach at once."""
    check_pixel_count(picture.width, picture.height)
    with _LOAD_LOCKS[id(picture) % len(_LOAD_LOCKS)]:
        # Pillow memory-maps a raw TIFF that has a name, and then decodes a rotated one wrongly.
        name = getattr(picture, "filename", None) if picture.format == "TIFF" else None
        try:
            if name:
                vars(picture)["filename"] = ""
            picture.load()
        except (AssertionError, AttributeError) as error:
            cause = "its file was closed before it was loaded. Pass the path"
            raise UnreadableImageError(cause) from error
        finally:
            if name:
                vars(picture)["filename"] = name
        with suppress(SyntaxError, struct.error):
            picture.getexif()  # It is parsed lazily too, so it also needs the lock.
