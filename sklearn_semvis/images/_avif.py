"""The crop that an AVIF file states and Pillow ignores: its clean aperture (ISO 14496-12)."""

import struct
from collections.abc import Iterator

from PIL import Image


def clean_aperture(picture: Image.Image, content: bytes) -> Image.Image:
    """The part of the decoded picture that is meant to be seen, before any rotation."""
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
