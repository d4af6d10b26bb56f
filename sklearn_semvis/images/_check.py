"""Recognising a collection of images, without reading any of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from math import prod
from numbers import Number
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from ._pixels import MAX_CHANNELS
from ._sources import ImageLike, Raster, ValueRange, as_array, as_image, is_image

ONE_IMAGE = "Wrap a single image in a list: [image]."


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
    if type(X) is np.ndarray and X.dtype.kind == "f":  # A single query cannot wait for the rest.
        return X.ndim > 2
    if is_image(X) or isinstance(X, Iterator):
        return True
    if issparse(X) or isinstance(X, Mapping):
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


def check_images(X: Any, image_shape: Sequence[int] | None = None) -> Sequence[ImageLike]:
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
    if issparse(X) or isinstance(X, Mapping | Set) or not isinstance(X, Iterable):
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
        return cast(Sequence[ImageLike], _check_stack(images, image_shape))
    if not isinstance(images, list | tuple):  # Other sequences may be lazy, and very long.
        return images
    items = [_check_item(item, position, image_shape) for position, item in enumerate(images)]
    if isinstance(images[0], list) and image_shape is None:
        shape = np.shape(images[0])
        if shape[0] > MAX_CHANNELS and shape[1:] in ((3,), (4,)):  # A row of colour pixels.
            raise ValueError(f"These nested lists look like one image. {ONE_IMAGE}")
    return items


def _from_array(array: np.ndarray) -> Any:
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


def _check_item(item: Any, position: int, image_shape: Sequence[int] | None) -> ImageLike:
    if is_image(item := as_image(item)):
        return item
    array = as_array(item)
    if array.ndim == 0 or array.dtype.kind not in "buif":
        raise ValueError(
            f"Item {position} is not an image but {item!r:.60}. "
            "Pass paths, bytes, Pillow images or arrays of numbers, and drop missing values."
        )
    return _unflatten(array[None], image_shape)[0] if array.ndim == 1 else array


def _check_stack(stack: np.ndarray, image_shape: Sequence[int] | None) -> np.ndarray:
    if stack.ndim == 2:
        return _unflatten(stack, image_shape)
    if stack.ndim == 3 and stack.shape[2] <= MAX_CHANNELS:
        raise ValueError(f"An array of shape {stack.shape} looks like one image. {ONE_IMAGE}")
    if stack.ndim == 4 and stack.shape[1] <= MAX_CHANNELS < stack.shape[3]:
        raise ValueError(
            f"An array of shape {stack.shape} looks channels-first. "
            "Put the channels last, with np.moveaxis(X, 1, -1)."
        )
    if stack.ndim not in (3, 4):
        raise ValueError(
            f"An array of shape {stack.shape} is not a stack of images. "
            f"Pass (n, height, width) or (n, height, width, channels). {ONE_IMAGE}"
        )
    return stack


def _unflatten(rows: np.ndarray, image_shape: Any) -> np.ndarray:
    if image_shape is None:
        raise ValueError(
            f"Expected images, and got rows of {rows.shape[1]} numbers. If each row is a flattened "
            f"image, set image_shape=(height, width) or (height, width, channels). {ONE_IMAGE}"
        )
    shape = tuple(image_shape) if np.ndim(image_shape) == 1 else ()
    if len(shape) not in (2, 3) or not all(
        isinstance(n, int | np.integer) and n > 0 for n in shape
    ):
        raise ValueError(
            f"image_shape must be (height, width) or (height, width, channels): got {image_shape}."
        )
    if len(shape) == 3 and shape[2] > MAX_CHANNELS:
        raise ValueError(
            f"image_shape={shape} looks channels-first. Put the channels last, with "
            f"np.moveaxis(X.reshape(-1, *{shape}), 1, -1), and pass that stack."
        )
    if prod(shape) != rows.shape[1]:
        raise ValueError(
            f"image_shape={shape} holds {prod(shape)} values, but each row has {rows.shape[1]}. "
            "Correct image_shape."
        )
    return rows.reshape(len(rows), *shape)


def image_array(X: Any, image_shape: Sequence[int] | None = None) -> ImageArray:
    """Check a collection of images as `check_images` does, and give it as an `ImageArray`."""
    images = check_images(X, image_shape)
    return np.fromiter(images, dtype=object, count=len(images)).view(ImageArray)


def as_rasters(X: Any, *, value_range: ValueRange | None = None, bands: Any = None) -> Any:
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
    estimator: Any, X: Any, *, reset: bool, image_shape: Any = None, **row_checks: Any
) -> Any:
    """An estimator's input as an `ImageArray`, or else as scikit-learn validates rows.

    With ``image_shape``, rows are flattened images. Sparse rows are made dense.
    """
    X = X.toarray() if issparse(X) else X
    if image_shape is None and not are_images(X):
        return validate_data(estimator, X, reset=reset, **row_checks)
    if reset:  # Images have no columns, so what an earlier fit on features recorded must go.
        for name in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(name, None)
    return image_array(X, image_shape)


def validate_inner_input(estimator: Any, X: Any, *, reset: bool) -> Any:
    """The same for a meta-estimator. Its inner model checks the values, and may take a table."""
    is_table = hasattr(X, "columns")
    if is_table and X.shape[1] > 1:
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    options = {"skip_check_array": is_table, "ensure_all_finite": False}
    return validate_input(estimator, X, reset=reset, **options)
