"""Errors in reading an image, which name the image, the cause and the remedy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image

from ._sources import ArchiveMember, EncodedImage, source_image


class UnreadableImageError(OSError, ValueError):
    """An image cannot be read. The message names the image, the cause and the remedy."""


class MissingImageError(UnreadableImageError, FileNotFoundError):
    """An image's file does not exist."""


def _name(image: Any) -> str:
    image = source_image(image)
    if isinstance(image, Image.Image):
        filename = getattr(image, "filename", "")
        return _name(filename) if filename else f"a {image.width} x {image.height} Pillow image"
    if isinstance(image, np.ndarray):
        return f"a {image.dtype} array of shape {image.shape}"
    if isinstance(image, EncodedImage) and not image.name:
        return str(image)
    if isinstance(image, str | os.PathLike | ArchiveMember | EncodedImage):
        return repr(os.fspath(image) if isinstance(image, os.PathLike) else str(image))
    return f"a {type(image).__name__}"


@contextmanager
def as_damage() -> Iterator[None]:
    """Blame the file for a decoder's failure. Decoders raise errors of many kinds."""
    try:
        yield
    except (Image.DecompressionBombError, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = f"the file is truncated or damaged ({error}). Replace it or leave it out"
        raise ValueError(cause) from error


@contextmanager
def reading(image: Any) -> Iterator[None]:
    """Turn a failure to read ``image`` into an error that names it."""
    try:
        yield
    except (UnreadableImageError, MemoryError, ImportError):
        raise
    except FileNotFoundError as error:
        message = f"Cannot read {_name(image)}: there is no such file. Check the path."
        raise MissingImageError(message) from error
    except Exception as error:  # Pillow's decoders raise errors of many kinds on damaged data.
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        if isinstance(error, IsADirectoryError):
            cause = "it is a folder. List its images with datasets.load_image_folder"
        elif isinstance(error, Image.DecompressionBombError):
            cause = (
                f"it is over the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels. Shrink "
                "it, or raise PIL.Image.MAX_IMAGE_PIXELS (half the limit) if you trust it"
            )
        raise UnreadableImageError(f"Cannot read {_name(image)}: {cause}.") from error
