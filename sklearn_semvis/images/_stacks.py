"""Images as arrays of numbers: telling a stack of them from one image, and from flattened rows."""

from collections.abc import Sequence
from math import prod

import numpy as np

MAX_CHANNELS = 4
ONE_IMAGE = "Wrap a single image in a list: [image]."


def as_array(image: object) -> np.ndarray:
    """Convert to an array, and convert an object array of numbers to a numeric dtype."""
    array = np.asarray(image)
    return np.array(array.tolist()) if array.dtype == object else array


def check_stack(stack: np.ndarray, image_shape: Sequence[int] | None) -> np.ndarray:
    if stack.ndim == 2:
        return unflatten(stack, image_shape)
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


def unflatten(rows: np.ndarray, image_shape: Sequence[int] | None) -> np.ndarray:
    if image_shape is None:
        raise ValueError(
            f"Expected images, and got rows of {rows.shape[1]} numbers. If each row is a flattened "
            f"image, set image_shape=(height, width) or (height, width, channels). {ONE_IMAGE}"
        )
    shape = tuple(image_shape) if np.ndim(image_shape) == 1 else ()
    are_sizes = all(isinstance(n, int | np.integer) and n > 0 for n in shape)
    if len(shape) not in (2, 3) or not are_sizes:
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
