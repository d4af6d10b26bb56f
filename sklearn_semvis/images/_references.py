"""Referring to an image from elsewhere: from a stored record or a message."""

import os
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL.Image import Image

from .._utils import read_only
from ._read import image_key, open_file, read_image
from ._sources import (
    ArchiveMember,
    Crop,
    EncodedImage,
    ImageLike,
    Raster,
    UnreadableImageError,
    absolute_image,
    as_image,
    source_image,
)
from ._stacks import as_array


def stable_image(image: ImageLike) -> Any:
    """The image with an absolute path, or with a read-only copy of pixels that might change."""
    image = as_image(image)
    if isinstance(source_image(image), Image):
        image = read_image(image)
    if isinstance(image, Crop | Raster):
        return replace(image, image=stable_image(image.image))
    if isinstance(image, str | os.PathLike | ArchiveMember | EncodedImage):
        return absolute_image(image)
    return read_only(np.array(as_array(image), order="C"))


def image_name(image: ImageLike, position: int) -> str:
    """What to call an image in a message."""
    image = source_image(image)
    if isinstance(image, EncodedImage) and image.name:
        return image.name
    is_file = isinstance(image, str | os.PathLike | ArchiveMember)
    return str(absolute_image(image)) if is_file else f"image {position}"


def image_reference(image: ImageLike) -> str:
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


def image_crc(image: ImageLike) -> int:
    """The CRC-32 of the file that an image is read from, or 0 if there is none."""
    image = source_image(image)
    with suppress(OSError):
        if isinstance(image, str | os.PathLike | ArchiveMember):
            with open_file(image) as file:
                return zlib.crc32(file.read())
    return 0
