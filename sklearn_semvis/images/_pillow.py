"""What a Pillow image needs before its pixels are used: loading, and a check of its size."""

import struct
import threading
from typing import Any

from PIL import ExifTags, Image

# An image's id() selects its lock. The count is a prime, because ids are multiples of 16.
_LOAD_LOCKS = [threading.Lock() for _ in range(61)]


def orientation(picture: Image.Image) -> Any:
    """The EXIF orientation of a loaded picture: 1 is upright."""
    try:
        return picture.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):  # Like image viewers, ignore a damaged EXIF block.
        return 1


def stored_shape(path: str) -> tuple[tuple[int, int], Any]:
    """A file's width and height before it is turned upright, and its EXIF orientation."""
    with Image.open(path) as picture:
        tags = getattr(picture, "tag_v2", None)  # Pillow gives a TIFF's size as turned already.
        size = (tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]) if tags else None
        return size or picture.size, orientation(picture)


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
