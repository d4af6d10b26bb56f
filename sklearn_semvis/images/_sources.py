"""The types that can represent an image."""

import io
import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from operator import index
from typing import IO, Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

ValueRange: TypeAlias = tuple[float, float]

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".bmp"}
    | {".gif", ".avif", ".heic", ".heif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm", ".tga"}
)
_STREAM_LOCK = threading.Lock()
# A stream that cannot be rewound gives its bytes once, but `fit` and `transform` both need them.
_DRAINED: WeakKeyDictionary[Any, bytes] = WeakKeyDictionary()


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
class EncodedImage:
    """The content of an image file, in memory.

    Bytes, binary file objects and ``{"bytes": ..., "path": ...}`` records become this on input.

    Parameters
    ----------
    content : bytes
        The whole file, such as a JPEG.
    name : str, default=""
        What to call it in messages.
    """

    content: bytes = field(repr=False)
    name: str = ""

    @property
    def nbytes(self) -> int:
        """The size of the file."""
        return len(self.content)

    def read(self) -> bytes:
        """The bytes of the image's file."""
        return self.content

    def __str__(self) -> str:
        return self.name or f"an image file of {self.nbytes:,} bytes"


@dataclass(frozen=True, slots=True)
class Crop:
    """A rectangle of another image, cut out when it is read.

    Parameters
    ----------
    image : image
        The whole image.
    box : tuple of int
        ``(left, top, right, bottom)`` in pixels of the upright image, without the right and bottom
        edges. Whatever lies outside the image is dropped.
    """

    image: "ImageLike"
    box: tuple[int, int, int, int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "image", as_image(self.image))


@dataclass(frozen=True, slots=True)
class Raster:
    """An instrument's image, with what its header does not say: its range, or the bands to use.

    Both overrule a header. Neither changes an ordinary photo, so a mixed folder can share them.

    Parameters
    ----------
    image : image
        A path, or an image in any other form.
    value_range : (float, float), optional
        The values of black and of white, for any samples but 8-bit unsigned ones. Values beyond
        them are clipped, and NaN is black.
    bands : int or three ints, optional
        The band to show as grey, or those for red, green and blue, in a TIFF file or an array that
        has several. The first band is 1, as in GDAL.

    See Also
    --------
    as_rasters : The same for many images.

    Examples
    --------
    >>> from sklearn_semvis.images import read_image
    >>> read_image(Raster(np.uint16([[0, 2048, 4095]]), value_range=(0, 4095)), grey=True)
    array([[  0, 128, 255]], dtype=uint8)
    """

    image: "ImageLike"
    value_range: ValueRange | None = None
    bands: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        image, value_range, bands = as_image(self.image), self.value_range, self.bands
        if value_range is not None:
            value_range = _checked_range(value_range)
        if bands is not None:
            bands = _checked_bands(bands)
        if isinstance(image, Raster):
            value_range, bands = value_range or image.value_range, bands or image.bands
            image = image.image
        for name, value in ("image", image), ("value_range", value_range), ("bands", bands):
            object.__setattr__(self, name, value)


def _checked_range(given: Any) -> ValueRange:
    with suppress(TypeError, ValueError):
        black, white = map(float, given)
        if -inf < black < white < inf:
            return black, white
    raise ValueError(f"value_range must be (black, white), such as (0, 4095), not {given!r}.")


def _checked_bands(given: Any) -> tuple[int, ...]:
    with suppress(TypeError):
        bands = tuple(map(index, given if isinstance(given, Iterable) else [given]))
        if len(bands) in (1, 3) and min(bands) > 0:
            return bands
    raise ValueError(f"bands must be one number or three, counting from 1, not {given!r}.")


_Reference: TypeAlias = str | os.PathLike[str] | ArchiveMember | EncodedImage | Crop | Raster
ImageLike: TypeAlias = _Reference | Image.Image | np.ndarray | bytes | IO[bytes] | Mapping[str, Any]

_BUFFERS = (bytes, bytearray, memoryview)
_OWN_TYPES = (str, os.PathLike, Image.Image, ArchiveMember, EncodedImage, Crop, Raster)


def is_image(item: Any) -> bool:
    """Whether this is one image by its type. An array is not, since it may also hold features."""
    return isinstance(item, _OWN_TYPES + _BUFFERS) or _is_record(item) or _is_file_object(item)


def as_image(item: Any) -> Any:
    """Bytes, a file object or a record as an `EncodedImage` or a path, and all else unchanged."""
    if isinstance(item, _OWN_TYPES):
        return item
    if isinstance(item, _BUFFERS):
        return EncodedImage(bytes(item))
    if _is_record(item):
        content, path = item.get("bytes"), item.get("path")
        return EncodedImage(bytes(content), str(path or "")) if content is not None else path
    if _is_file_object(item):
        name = getattr(item, "name", "")
        return EncodedImage(_whole_content(item), name if isinstance(name, str) else "")
    return item


def source_image(image: Any) -> Any:
    """The file or the pixels behind any crops and rasters."""
    return source_image(image.image) if isinstance(image, Crop | Raster) else as_image(image)


def _is_record(item: Any) -> bool:
    """Whether this is an image as Hugging Face's data sets store one."""
    return isinstance(item, Mapping) and len(item.keys()) > 0 and item.keys() <= {"bytes", "path"}


def _is_file_object(item: Any) -> bool:
    return hasattr(item, "read") and not hasattr(item, "shape")  # Some arrays on disk have both.


def _whole_content(file: Any) -> bytes:
    """A file object's bytes from its start, as Pillow reads it. Its position is left as it was."""
    if isinstance(file, io.TextIOBase):
        raise ValueError(f"{file!r} is open as text. Open it with mode 'rb', or pass its path.")
    with _STREAM_LOCK:
        if file in _DRAINED:
            return _DRAINED[file]
        if getattr(file, "closed", False):
            raise ValueError(f"{file!r} is closed. Keep it open, or pass its path or its bytes.")
        if not (hasattr(file, "seekable") and file.seekable()):
            return _DRAINED.setdefault(file, file.read())
        position = file.tell()
        file.seek(0)
        content = file.read()
        file.seek(position)
        return content


def is_image_name(name: str | os.PathLike[str]) -> bool:
    """Whether a file name has an image's extension, in any case, and is not a dot file.

    Examples
    --------
    >>> [is_image_name(name) for name in ["cat.JPG", "._cat.jpg", "Thumbs.db"]]
    [True, False, False]
    """
    base = os.path.basename(name)
    return not base.startswith(".") and os.path.splitext(base)[1].lower() in IMAGE_SUFFIXES


def as_array(image: Any) -> np.ndarray:
    """Convert to an array, and convert an object array of numbers to a numeric dtype."""
    array = np.asarray(image)
    return np.array(array.tolist()) if array.dtype == object else array
