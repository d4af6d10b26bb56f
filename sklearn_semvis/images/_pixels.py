"""From any array or Pillow mode to 8-bit grey or RGB."""

from typing import Any

import numpy as np
from PIL import Image

from ._pillow import check_pixel_count
from ._sources import as_array

MAX_CHANNELS = 4
FLOAT_TOLERANCE = 0.02  # Filters and colour conversions leave floats slightly outside [0, 1].


def picture_from_array(image: Any) -> Image.Image:
    """An 8-bit Pillow image of a (height, width) or (height, width, channels) array."""
    array = as_array(image)
    if array.ndim not in (2, 3) or array.dtype.kind not in "buif":
        raise ValueError(
            "an image is a path, a file's bytes, a Pillow image, or an array of numbers of shape "
            "(height, width) or (height, width, channels). For flattened rows, set image_shape"
        )
    if array.ndim == 3 and not 1 <= array.shape[2] <= MAX_CHANNELS:
        raise ValueError(
            "it looks channels-first. Put the channels last, with np.moveaxis(image, 0, -1)"
            if array.shape[0] <= MAX_CHANNELS
            else f"it has {array.shape[2]} channels. Keep 1 (grey) or 3 (RGB), and alpha if any"
        )
    check_pixel_count(array.shape[1], array.shape[0])
    if array.shape[2:] == (1,):
        array = array[..., 0]
    return Image.fromarray(np.ascontiguousarray(_to_uint8(array)))


def _to_uint8(array: np.ndarray) -> np.ndarray:
    kind = array.dtype.kind
    if array.dtype == np.uint8:
        return array
    if kind == "b":
        return np.where(array, np.uint8(255), np.uint8(0))
    if kind == "u" and array.itemsize == 2:
        return _round(array, 255 / 65535)

    low, high = array.min(), array.max()
    if kind != "f":
        if low < 0 or high > 255:
            raise ValueError(
                f"its integers run from {low} to {high}, not within 0-255. "
                "Convert 16-bit values to uint16, and scale others to floats in [0, 1]"
            )
        return array.astype(np.uint8)
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError("it holds NaN or infinity. Replace them, for example with np.nan_to_num")
    if low < -FLOAT_TOLERANCE or high > 1 + FLOAT_TOLERANCE:
        raise ValueError(
            f"its floats run from {low:.4g} to {high:.4g}, and must be in [0, 1]. "
            + (
                "Undo any normalisation, or clip them"
                if low < -FLOAT_TOLERANCE
                else "Divide by the value of white (255 for 0-255), or convert to uint8"
            )
        )
    return _round(array, 255)


def _round(array: np.ndarray, scale: float) -> np.ndarray:
    scaled = np.multiply(array, scale, dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def flatten(picture: Image.Image) -> Image.Image:
    """The picture in mode L if it is grey, or else RGB, with anything transparent put on white."""
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        return _from_high_bit_depth(picture)
    mode = "L" if picture.mode in ("1", "L", "LA", "La") else "RGB"
    if not picture.has_transparency_data:
        return picture if picture.mode == mode else picture.convert(mode)
    layer = picture if picture.mode == f"{mode}A" else picture.convert(f"{mode}A")
    background = Image.new(mode, picture.size, "white")
    background.paste(layer, mask=layer)
    return background


def _from_high_bit_depth(picture: Image.Image) -> Image.Image:
    values = np.asarray(picture)
    # Pillow holds 16-bit PGM files, and 16-bit images after some operations, in 32 bits.
    if picture.mode == "I" and values.min() >= 0 and values.max() <= 65535:
        is_16_bit = picture.format == "PPM" or values.max() > 255
        values = values.astype(np.uint16 if is_16_bit else np.uint8)
    grey = _to_uint8(values)
    if "transparency" in picture.info:
        grey = np.where(values == picture.info["transparency"], np.uint8(255), grey)
    return Image.fromarray(grey)
