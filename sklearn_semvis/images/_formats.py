"""Where Pillow gives the wrong pixels or none: AVIF, 16-bit PNG and PGM, and unknown files."""

import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from PIL import Image

from ._samples import picture_from_samples, to_eight_bits
from ._sources import ValueRange
from ._tiff import RAW_FILE

HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# Olympus, Panasonic and Fujifilm. Canon's newer files have a brand, and all others are TIFF files.
_RAW_SIGNATURES = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILM")
_PNG_COLOUR_TYPE = 25  # Its offset in the file.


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
        item, count = (
            int.from_bytes(links[position : position + id_size]),
            links[position + id_size],
        )
        start = position + id_size + 1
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
