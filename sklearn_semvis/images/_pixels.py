"""From samples of any type, and from any Pillow mode, to 8-bit grey or RGB."""

from typing import Any

import numpy as np
from PIL import Image

from ._pillow import check_pixel_count
from ._range import to_uint8, usual_range
from ._sources import Raster, ValueRange, as_array

MAX_CHANNELS = 4
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# A shape on a clear ground is put on black if under this share of it would show on white.
_LEAST_VISIBLE_SHARE = 0.01
_SHOWS_ON_WHITE = [255] * 232 + [0] * 24  # By luma.


def picture_from_array(image: Any, raster: Raster) -> Image.Image:
    """An 8-bit Pillow image of a (height, width) or (height, width, channels) array."""
    array = as_array(image)
    if array.ndim not in (2, 3) or array.dtype.kind not in "buif":
        raise ValueError(
            "an image is a path, a file's bytes, a Pillow image, or an array of numbers of shape "
            "(height, width) or (height, width, channels). For flattened rows, set image_shape"
        )
    check_pixel_count(array.shape[1], array.shape[0])
    if array.ndim == 3 and array.shape[0] <= MAX_CHANNELS < array.shape[2]:
        raise ValueError(
            "it looks channels-first. Put the channels last, with np.moveaxis(image, 0, -1)"
        )
    samples = np.atleast_3d(array)
    bands = chosen_bands(samples.shape[2], raster, are_colours=samples.shape[2] in _MODES)
    samples = samples if bands is None else samples[..., bands]
    return picture_from_samples(samples, raster.value_range, from_file=False)


def chosen_bands(n_bands: int, raster: Raster, *, are_colours: bool) -> list[int] | None:
    """The positions of the bands that the user names, or None if the image's own colours serve."""
    bands = raster.bands if n_bands > 1 else None
    if bands is None and not are_colours:
        raise ValueError(
            f"it has {n_bands} bands (channels), and nothing says which to use. Name one for grey, "
            "or three for red, green and blue, counting from 1: images.Raster(image, bands=(1, 2, "
            "3)), or --bands 1,2,3 in a command"
        )
    if bands and max(bands) > n_bands:
        raise ValueError(f"it has {n_bands} bands, and bands={bands} names one beyond those")
    return [band - 1 for band in bands] if bands else None


def picture_from_samples(
    samples: np.ndarray, value_range: ValueRange | None, *, from_file: bool, mode: str = ""
) -> Image.Image:
    """An 8-bit Pillow image of (height, width, channels) samples in this Pillow mode."""
    height, width, n_channels = samples.shape
    mode = mode or _MODES[n_channels]
    if samples.dtype == bool:
        samples = np.where(samples, np.uint8(255), np.uint8(0))
    elif samples.dtype != np.uint8:
        has_alpha = mode[-1] in "Aa"
        colours, alpha = np.split(samples, [n_channels - has_alpha], axis=2)
        white = (used := value_range or usual_range(colours, from_file=from_file))[1]
        samples = to_uint8(colours, used)
        if has_alpha:  # Where the colours have a range of their own, alpha need not share it.
            opaque = (float(np.nanmax(alpha)) or 1) if value_range else white
            samples = np.dstack([samples, to_uint8(alpha, (0, opaque))])
    return Image.frombytes(mode, (width, height), np.ascontiguousarray(samples).data)


def to_eight_bits(
    picture: Image.Image, value_range: ValueRange | None, *, from_file: bool
) -> Image.Image:
    """A picture in mode I, I;16 or F as 8-bit grey. Pillow's own conversion would clip it."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.asarray(picture)
    # Pillow holds 16-bit PGM files, and 16-bit images after some operations, in 32 bits.
    if picture.mode == "I" and values.min() >= 0 and values.max() <= 65535:
        is_16_bit = picture.format is not None or values.max() > 255
        values = values.astype(np.uint16) if is_16_bit else values
    grey = picture_from_samples(values[..., None], value_range, from_file=from_file)
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return grey


def flatten(picture: Image.Image) -> Image.Image:
    """An 8-bit picture in mode L if it is grey, or else RGB.

    Anything transparent is put on white, or on black if the picture is a white shape.
    """
    mode = "L" if picture.mode in ("1", "L", "LA", "La") else "RGB"
    if not picture.has_transparency_data:
        return picture if picture.mode == mode else picture.convert(mode)
    layer = picture if picture.mode == f"{mode}A" else picture.convert(f"{mode}A")
    ground = Image.new(mode, picture.size, "black" if _is_white_shape(layer) else "white")
    ground.paste(layer, mask=layer)
    return ground


def _is_white_shape(layer: Image.Image) -> bool:
    # The centre and a few more pixels settle it for most pictures, at next to no cost.
    sample = layer.resize((5, 5), Image.Resampling.NEAREST)
    if _visible_opacity(sample) > 5 * 255:
        return False
    opacity = np.dot(layer.getchannel("A").histogram(), np.arange(256))
    return _visible_opacity(layer) < _LEAST_VISIBLE_SHARE * opacity


def _visible_opacity(layer: Image.Image) -> int:
    """The summed opacity of the pixels that are dark enough to show on white."""
    shows = layer.convert("L").point(_SHOWS_ON_WHITE)
    return np.dot(layer.getchannel("A").histogram(shows), np.arange(256))
