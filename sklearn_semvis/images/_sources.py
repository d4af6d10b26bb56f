"""The types that can represent an image, their content keys, and errors in reading them."""

import hashlib
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image

from .._utils import file_checksum

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".bmp"}
    | {".gif", ".avif", ".heic", ".heif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm", ".tga"}
)
# An image's id() selects its lock. The count is a prime, because ids are multiples of 16.
_LOAD_LOCKS = [threading.Lock() for _ in range(61)]


class UnreadableImageError(OSError, ValueError):
    """An image cannot be read. The message names the image, the cause and the remedy."""


class MissingImageError(UnreadableImageError, FileNotFoundError):
    """An image's file does not exist."""


@dataclass(frozen=True, slots=True)
class ArchiveMember:
    """An image file inside an uncompressed archive, read without unpacking it.

    Parameters
    ----------
    archive : str or path
        The archive.
    offset, size : int
        Where the image's bytes start in the archive, and how many there are.
    name : str
        The member's name, for messages.
    """

    archive: str | os.PathLike[str]
    offset: int
    size: int
    name: str

    def read(self) -> bytes:
        """The bytes of the image's file."""
        with open(self.archive, "rb") as file:
            file.seek(self.offset)
            return file.read(self.size)

    def __str__(self) -> str:
        return f"{os.fspath(self.archive)}/{self.name}"


@dataclass(frozen=True, slots=True)
class Crop:
    """A rectangle of another image, cut out when it is read.

    Parameters
    ----------
    image : path, Pillow image or array
        The whole image.
    box : tuple of int
        ``(left, top, right, bottom)`` in pixels of the upright image, without the right and bottom
        edges. Whatever lies outside the image is dropped.
    """

    image: "ImageLike"
    box: tuple[int, int, int, int]


ImageLike: TypeAlias = str | os.PathLike[str] | Image.Image | np.ndarray | ArchiveMember | Crop

# Arrays are left out, because an array may also hold feature rows or a stack of images.
IMAGE_TYPES = (str, os.PathLike, Image.Image, ArchiveMember, Crop)


def is_image_name(name: str | os.PathLike[str]) -> bool:
    """Whether a file name has an image's extension, in any case, and is not a dot file.

    Examples
    --------
    >>> [is_image_name(name) for name in ["cat.JPG", "._cat.jpg", "Thumbs.db"]]
    [True, False, False]
    """
    base = os.path.basename(name)
    return not base.startswith(".") and os.path.splitext(base)[1].lower() in IMAGE_SUFFIXES


def image_key(image: ImageLike) -> bytes:
    """The content key of an image: a digest of its file's bytes, or of its pixels in memory.

    A file keeps its key when it is renamed, copied or has its permissions changed.

    Examples
    --------
    >>> image_key(np.eye(4)) == image_key(np.asfortranarray(np.eye(4)))
    True
    """
    metadata: tuple[Any, ...]
    content: Any = b""
    if isinstance(image, str | os.PathLike):
        with reading(image):
            return bytes.fromhex(file_checksum(image))[:16]
    if isinstance(image, ArchiveMember):
        with reading(image):
            return hashlib.sha256(image.read()).digest()[:16]
    if isinstance(image, Crop):
        metadata = image_key(image.image), tuple(map(float, image.box))
    elif isinstance(image, Image.Image):
        with reading(image):
            load_shared(image)
            appearance = image.getpalette(None), image.info.get("transparency"), orientation(image)
            metadata, content = (image.mode, image.size, appearance), image.tobytes()
    else:
        content = np.ascontiguousarray(as_array(image))
        metadata = content.shape, content.dtype.str
    digest = hashlib.sha256(ascii(metadata).encode())
    digest.update(content)
    return digest.digest()[:16]


def as_array(image: Any) -> np.ndarray:
    """Convert to an array, and convert an object array of numbers to a numeric dtype."""
    array = np.asarray(image)
    return np.array(array.tolist()) if array.dtype == object else array


def orientation(picture: Image.Image) -> Any:
    """The EXIF orientation of a loaded picture: 1 is upright."""
    try:
        return picture.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):  # Like image viewers, ignore a damaged EXIF block.
        return 1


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
            raise ValueError("its file was closed before it was loaded. Pass the path") from error
        finally:
            if name:
                vars(picture)["filename"] = name
        orientation(picture)  # EXIF is parsed lazily too, so it also needs the lock.


def check_pixel_count(width: int, height: int) -> None:
    """Apply Pillow's limit on the pixels of a file to an image in memory."""
    if not width or not height:
        raise ValueError("it has no pixels. Leave it out")
    if Image.MAX_IMAGE_PIXELS and width * height > 2 * Image.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError


def _name(image: Any) -> str:
    if isinstance(image, Crop):
        return _name(image.image)
    if isinstance(image, Image.Image):
        filename = getattr(image, "filename", "")
        return _name(filename) if filename else f"a {image.width} x {image.height} Pillow image"
    if isinstance(image, np.ndarray):
        return f"a {image.dtype} array of shape {image.shape}"
    if isinstance(image, IMAGE_TYPES):
        return repr(os.fspath(image) if isinstance(image, os.PathLike) else str(image))
    return f"a {type(image).__name__}"


@contextmanager
def reading(image: Any) -> Iterator[None]:
    """Turn a failure to read ``image`` into an error that names it."""
    try:
        yield
    except (UnreadableImageError, MemoryError):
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
