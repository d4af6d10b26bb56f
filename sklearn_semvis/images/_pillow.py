"""Images that the caller has opened with Pillow, which may not be loaded yet, or loaded wrongly."""

import struct
import threading
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image, __version__

from ._samples import check_pixel_count
from ._sources import UnreadableImageError

_Tag = ExifTags.Base
# An image's id() selects its lock. The count is a prime, because ids are multiples of 16.
_LOAD_LOCKS = [threading.Lock() for _ in range(61)]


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


def check_version_for_tiff(photometric: int | None, compression: int) -> None:
    """Refuse the one TIFF that older versions of Pillow take to have four bytes a pixel."""
    if (photometric, compression) == (6, 1) and int(__version__.partition(".")[0]) < 13:
        raise UnreadableImageError(
            "it is an uncompressed YCbCr TIFF, which needs Pillow 13. Upgrade, or save it as RGB"
        )


def check_opened_tiff(picture: Any) -> None:
    """Refuse a TIFF that the caller opened with Pillow, if Pillow gives it the wrong pixels."""
    tags = picture.tag_v2
    if _Tag.DNGVersion in tags or (tags.get(_Tag.NewSubfileType, 0) & 1 and not picture.tell()):
        raise UnreadableImageError("Pillow gives only its thumbnail. Pass its path or its bytes")
    check_version_for_tiff(tags.get(_Tag.PhotometricInterpretation), tags.get(_Tag.Compression, 1))
    sample_format = tags.get(_Tag.SampleFormat, (1,))[0]
    if tags.get(_Tag.BitsPerSample, (1,))[0] > 8 and (
        tags.get(_Tag.PhotometricInterpretation) == 0
        or (tags.get(_Tag.PlanarConfiguration) == 2 and len(picture.getbands()) > 1)
        or (sample_format != 1 and tags.prefix == b"MM" and tags.get(_Tag.Compression, 1) != 1)
    ):
        raise UnreadableImageError("Pillow misreads this kind of TIFF. Pass its path or its bytes")
