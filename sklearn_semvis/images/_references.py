"""Referring to an image from elsewhere: from a cache, a worker, a stored record or a message."""

import hashlib
import os
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL.Image import Image

from .._utils import file_checksum
from ._errors import UnreadableImageError, reading
from ._pillow import load_shared, orientation
from ._read import read_image
from ._sources import (
    ArchiveMember,
    Crop,
    EncodedImage,
    ImageLike,
    Raster,
    as_array,
    as_image,
    source_image,
)


def image_key(image: ImageLike) -> bytes:
    """The content key of an image: a digest of its file's bytes, or of its pixels in memory.

    A file keeps its key when it is renamed, copied or has its permissions changed.

    Examples
    --------
    >>> image_key(np.eye(4)) == image_key(np.asfortranarray(np.eye(4)))
    True
    """
    image = as_image(image)
    metadata: tuple[Any, ...]
    content: Any = b""
    if isinstance(image, str | os.PathLike):
        with reading(image):
            return bytes.fromhex(file_checksum(image))[:16]
    if isinstance(image, ArchiveMember | EncodedImage):
        with reading(image):
            return hashlib.sha256(image.read()).digest()[:16]
    if isinstance(image, Crop):
        metadata = image_key(image.image), tuple(map(float, image.box))
    elif isinstance(image, Raster):
        metadata = image_key(image.image), image.value_range, image.bands
    elif isinstance(image, Image):
        with reading(image):
            load_shared(image)
            stated = [image.info.get(name) for name in ("transparency", "icc_profile")]
            appearance = image.format, image.getpalette(None), stated, orientation(image)
            metadata, content = (image.mode, image.size, appearance), image.tobytes()
    else:
        content = np.ascontiguousarray(as_array(image))
        metadata = content.shape, content.dtype.str
    digest = hashlib.sha256(ascii(metadata).encode())
    digest.update(content)
    return digest.digest()[:16]


def absolute_image(image: Any) -> Any:
    """The same image, with any path in it made independent of the working directory."""
    image = as_image(image)
    if isinstance(image, str | os.PathLike):
        path = os.fspath(image)
        return str(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    if isinstance(image, ArchiveMember):
        return ArchiveMember(absolute_image(image.archive), image.offset, image.size, image.name)
    if isinstance(image, Crop | Raster):
        return replace(image, image=absolute_image(image.image))
    return image


def stable_image(image: Any) -> Any:
    """The same, with a read-only copy of any pixels in memory, which the caller may change."""
    image = as_image(image)
    if isinstance(source_image(image), Image):
        image = read_image(image)
    if isinstance(image, Crop | Raster):
        return replace(image, image=stable_image(image.image))
    if isinstance(image, str | os.PathLike | ArchiveMember | EncodedImage):
        return absolute_image(image)
    pixels = np.array(image, order="C")
    if pixels.dtype.hasobject:
        pixels = np.array(pixels.tolist())
    pixels.flags.writeable = False
    return pixels


def image_name(image: Any, position: int) -> str:
    """What to call an image in a message."""
    image = source_image(image)
    if isinstance(image, EncodedImage) and image.name:
        return image.name
    is_file = isinstance(image, str | os.PathLike | ArchiveMember)
    return str(absolute_image(image)) if is_file else f"image {position}"


def image_reference(image: Any) -> str:
    """Text that tells images apart without reading any file: a name, or else the content key."""
    image = as_image(image)
    if isinstance(image, Crop):
        return f"{image_reference(image.image)} {np.asarray(image.box).tolist()}"
    if isinstance(image, Raster):
        return f"{image_reference(image.image)} {image.value_range} {image.bands}"
    if isinstance(image, str | os.PathLike | ArchiveMember):
        return image_name(image, 0)
    with suppress(UnreadableImageError):
        return image_key(image).hex()
    return "unreadable"


def image_crc(image: Any) -> int:
    """The CRC-32 of the file that an image is read from, or 0 if there is none."""
    image = source_image(image)
    with suppress(OSError):
        if isinstance(image, str | os.PathLike):
            with open(image, "rb", buffering=0) as file:
                return zlib.crc32(file.read())
        if isinstance(image, ArchiveMember):
            return zlib.crc32(image.read())
    return 0
