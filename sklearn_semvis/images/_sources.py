"""The forms that an image and a collection of images can take. Nothing here decodes one."""

import io
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf
from numbers import Number
from operator import index
from typing import IO, Any, TypeAlias, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .._utils import open_regular
from ._stacks import MAX_CHANNELS, ONE_IMAGE, as_array, check_stack, unflatten

ValueRange: TypeAlias = tuple[float, float]

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".bmp"}
    | {".gif", ".avif", ".heic", ".heif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm", ".tga"}
)
# Systems and file servers keep thumbnails, deleted files and snapshots under these names.
_CLUTTER = re.compile(
    r"\..*|__MACOSX|System Volume Information|[@#$~](recycle(\.bin)?|(recently-)?snapshots?)|@eaDir"
    r"|@(__thumb|sharebin|sharesnap|tmp|transcode)|(?-i:RECYCLER)|lost\+found|Network Trash Folder",
    re.IGNORECASE | re.DOTALL,
)
_STREAM_LOCK = threading.Lock()
# A stream that cannot be rewound gives its bytes once, but `fit` and `transform` both need them.
_DRAINED: WeakKeyDictionary[IO[bytes], bytes] = WeakKeyDictionary()


class UnreadableImageError(OSError, ValueError):
    """An image cannot be read. The message names the image, the cause and the remedy."""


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
        with open_regular(self.archive) as file:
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


def _checked_range(given: Iterable[float]) -> ValueRange:
    with suppress(TypeError, ValueError):
        black, white = map(float, given)
        if -inf < black < white < inf:
            return black, white
    raise ValueError(f"value_range must be (black, white), such as (0, 4095), not {given!r}.")


def _checked_bands(given: int | Iterable[int]) -> tuple[int, ...]:
    with suppress(TypeError):
        bands = tuple(map(index, given if isinstance(given, Iterable) else [given]))
        if len(bands) in (1, 3) and min(bands) > 0:
            return bands
    raise ValueError(f"bands must be one number or three, counting from 1, not {given!r}.")


_Reference: TypeAlias = str | os.PathLike[str] | ArchiveMember | EncodedImage | Crop | Raster
ImageLike: TypeAlias = _Reference | Image.Image | np.ndarray | bytes | IO[bytes] | Mapping[str, Any]
# Images or rows of features, as a user passes them.
Samples: TypeAlias = ArrayLike | Iterable[ImageLike]

_Buffer = bytes | bytearray | memoryview
_OwnType = str | Image.Image | ArchiveMember | EncodedImage | Crop | Raster | os.PathLike


def is_image(item: object) -> bool:
    """Whether this is one image by its type. An array is not, since it may also hold features."""
    return isinstance(item, (_OwnType, _Buffer)) or _is_record(item) or _is_file_object(item)


def as_image(item: Any) -> Any:
    """Bytes, a file object or a record as an `EncodedImage` or a path, and all else unchanged."""
    if isinstance(item, (np.ndarray, _OwnType)):
        return item
    if isinstance(item, _Buffer):
        return EncodedImage(bytes(item))
    if _is_record(item):
        content, path = item.get("bytes"), item.get("path")
        return EncodedImage(bytes(content), str(path or "")) if content is not None else path
    if _is_file_object(item):
        name = getattr(item, "name", "")
        return EncodedImage(_whole_content(item), name if isinstance(name, str) else "")
    return item


def source_image(image: ImageLike) -> Any:
    """The file or the pixels behind any crops and rasters."""
    return source_image(image.image) if isinstance(image, Crop | Raster) else as_image(image)


def absolute_image(image: ImageLike) -> Any:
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


def _is_record(item: object) -> bool:
    """Whether this is an image as Hugging Face's data sets store one."""
    return isinstance(item, Mapping) and len(item.keys()) > 0 and item.keys() <= {"bytes", "path"}


def _is_file_object(item: object) -> bool:
    return hasattr(item, "read") and not hasattr(item, "shape")  # Some arrays on disk have both.


def _whole_content(file: IO[bytes]) -> bytes:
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


def is_clutter(name: str) -> bool:
    """Whether a file or a folder of this name is the system's, and no part of a set of images."""
    return bool(_CLUTTER.fullmatch(name))


class ImageArray(np.ndarray):
    """Images in a 1-D object array, which index arrays select from as they do from features.

    Input becomes this or a matrix where it enters an estimator, so later code need not guess.
    """


def are_images(X: Any) -> bool:
    """Whether ``X`` holds images, as opposed to rows of features.

    Examples
    --------
    >>> are_images(["a.jpg"]), are_images(np.zeros((5, 28, 28))), are_images(np.zeros((5, 784)))
    (True, True, False)
    """
    if type(X) is np.ndarray and X.dtype.kind == "f":  # Quick, for a search with one query.
        return X.ndim > 2
    if is_image(X) or isinstance(X, Iterator):
        return True
    if _is_sparse(X) or isinstance(X, Mapping):
        return False
    if hasattr(X, "iloc"):
        X = X.iloc[:1]  # This avoids a copy of the whole table.
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        if X.dtype.kind not in "OUTS" or X.ndim > 2:
            return X.ndim > 2
        X = X.flat[:1]
    if not hasattr(X, "__getitem__") or not len(X):
        return False
    first = X[0]
    if isinstance(first, list | tuple) and first:
        return is_image(first[0]) or np.ndim(first[0]) > 0
    return is_image(first) or np.ndim(first) > 1


def check_images(X: Samples, image_shape: Sequence[int] | None = None) -> Sequence[ImageLike]:
    """Give a collection of images as a sequence that is indexed by position.

    Parameters
    ----------
    X : list, iterator, object array, pandas column or stacked array
        The images: see :func:`read_image`. A stack is (n, height, width) or
        (n, height, width, channels).
    image_shape : tuple of int, default=None
        (height, width) or (height, width, channels), if each image is a flattened row.

    Returns
    -------
    images : list, array or other sequence
        No path is opened, and no image is decoded.

    Examples
    --------
    >>> check_images(np.zeros((5, 784)), image_shape=(28, 28)).shape
    (5, 28, 28)
    """
    if is_image(X):
        raise ValueError(
            f"Expected a list of images, and got one {type(X).__name__}. {ONE_IMAGE} "
            "List a folder's images with datasets.load_image_folder."
        )
    if _is_sparse(X) or isinstance(X, Mapping | Set) or not isinstance(X, Iterable):
        raise ValueError(
            f"Expected a list, a column or a dense array of images, and got a {type(X).__name__}. "
            "Of a data set, pass its .images."
        )
    images: Any = X
    if hasattr(X, "__array__"):
        images = _from_array(np.asarray(X))
    elif not isinstance(X, Sequence):
        images = list(X)
    if not len(images):
        raise ValueError("There are no images. Pass at least one.")
    if isinstance(images, np.ndarray) and images.dtype.kind in "buif":
        return cast(Sequence[ImageLike], check_stack(images, image_shape))
    if not isinstance(images, list | tuple):  # Other sequences may be lazy, and very long.
        return images
    items = [_check_item(item, position, image_shape) for position, item in enumerate(images)]
    if isinstance(images[0], list) and image_shape is None:
        shape = np.shape(images[0])
        if shape[0] > MAX_CHANNELS and shape[1:] in ((3,), (4,)):  # A row of colour pixels.
            raise ValueError(f"These nested lists look like one image. {ONE_IMAGE}")
    return items


def _from_array(array: np.ndarray) -> np.ndarray | list[object]:
    """The array itself if it is numeric, or else the items of its one column as a list."""
    if array.ndim == 0:
        raise ValueError(f"Expected a list of images, and got one value. {ONE_IMAGE}")
    if array.dtype.kind in "buif" or array.size == 0:
        return array
    if array.shape[1:] in ((), (1,)):
        if array.dtype.kind == "S":  # NumPy would drop the zeros at the end of a file's bytes.
            array = array.view(f"V{array.itemsize}")
        return array.ravel().tolist()
    if isinstance(array.flat[0], Number | np.bool_):
        return _from_array(as_array(array)) if as_array(array).dtype.kind in "buif" else list(array)
    raise ValueError(
        f"Expected one column of images, and got a table of shape {array.shape}. "
        "Select the column, or give pairs of images to PairClassifier."
    )


def _check_item(item: object, position: int, image_shape: Sequence[int] | None) -> ImageLike:
    if is_image(item := as_image(item)):
        return item
    array = as_array(item)
    if array.ndim == 0 or array.dtype.kind not in "buif":
        raise ValueError(
            f"Item {position} is not an image but {item!r:.60}. "
            "Pass paths, bytes, Pillow images or arrays of numbers, and drop missing values."
        )
    return unflatten(array[None], image_shape)[0] if array.ndim == 1 else array


def image_array(X: Samples, image_shape: Sequence[int] | None = None) -> ImageArray:
    """Check a collection of images as `check_images` does, and give it as an `ImageArray`."""
    images = check_images(X, image_shape)
    return np.fromiter(images, dtype=object, count=len(images)).view(ImageArray)


def as_rasters(X: Samples, *, value_range: ValueRange | None = None, bands: Any = None) -> Any:
    """Give many images one range, or one choice of bands.

    Parameters
    ----------
    X : sequence of images
        In any form that a descriptor takes.
    value_range, bands
        As for :class:`Raster`.

    Returns
    -------
    images : ndarray of Raster
        Or ``X`` itself, if both parameters are None.

    Examples
    --------
    >>> as_rasters(["a.tif", "b.tif"], bands=(4, 3, 2))[1]
    Raster(image='b.tif', value_range=None, bands=(4, 3, 2))
    """
    if value_range is None and bands is None:
        return X
    return np.fromiter((Raster(image, value_range, bands) for image in check_images(X)), object)


def validate_input(
    estimator: object, X: Any, *, reset: bool, image_shape: Any = None, **row_checks: object
) -> Any:
    """An estimator's input as an `ImageArray`, or else as scikit-learn validates rows.

    With ``image_shape``, rows are flattened images. Sparse rows are made dense.
    """
    X = X.toarray() if _is_sparse(X) else X
    is_empty = isinstance(X, list | tuple) and not X  # As from a pattern that matches no file.
    if image_shape is None and not is_empty and not are_images(X):
        from sklearn.utils.validation import validate_data

        return validate_data(estimator, X, reset=reset, **row_checks)
    if reset:  # Images have no columns, so what an earlier fit on features recorded must go.
        for name in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(name, None)
    return image_array(X, image_shape)


def validate_inner_input(estimator: object, X: Any, *, reset: bool) -> Any:
    """`validate_input` for a meta-estimator, whose model checks the values or takes a table."""
    is_table = hasattr(X, "columns")
    if is_table and X.shape[1] > 1:
        from sklearn.utils.validation import validate_data

        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    options = {"skip_check_array": is_table, "ensure_all_finite": False}
    return validate_input(estimator, X, reset=reset, **options)


def _is_sparse(X: object) -> bool:
    return hasattr(X, "toarray")  # SciPy's own test would have to be imported.
