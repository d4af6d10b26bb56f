"""From samples of any type to an 8-bit picture: its bands, and which values are black and white."""

import numpy as np
from PIL import Image

from ._sources import Raster, UnreadableImageError, ValueRange
from ._stacks import MAX_CHANNELS, as_array

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
FLOAT_TOLERANCE = 0.02  # Filters and colour conversions leave floats slightly outside [0, 1].
# Sensors put 10 to 14 bits into 16-bit samples. Hot pixels do not count as filling the rest.
HOT_PIXEL_SHARE = 0.001
DARKEST_FLOAT_FILE = 1 / 16


def check_pixel_count(width: int, height: int) -> None:
    """Apply Pillow's limit on the pixels of a file to an image in memory."""
    if not width or not height:
        raise UnreadableImageError("it has no pixels. Leave it out")
    if Image.MAX_IMAGE_PIXELS and width * height > 2 * Image.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError


def picture_from_array(image: object, raster: Raster) -> Image.Image:
    """An 8-bit Pillow image of a (height, width) or (height, width, channels) array."""
    array = as_array(image)
    if array.ndim not in (2, 3) or array.dtype.kind not in "buif":
        raise UnreadableImageError(
            "an image is a path, a file's bytes, a Pillow image, or an array of numbers of shape "
            "(height, width) or (height, width, channels). For flattened rows, set image_shape"
        )
    check_pixel_count(array.shape[1], array.shape[0])
    if array.ndim == 3 and array.shape[0] <= MAX_CHANNELS < array.shape[2]:
        raise UnreadableImageError(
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
        raise UnreadableImageError(
            f"it has {n_bands} bands (channels), and nothing says which to use. Name one for grey, "
            "or three for red, green and blue, counting from 1: images.Raster(image, bands=(1, 2, "
            "3)), or --bands 1,2,3 in a command"
        )
    if bands and max(bands) > n_bands:
        raise UnreadableImageError(f"it has {n_bands} bands, and bands={bands} names one beyond")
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
        white = (used := value_range or _usual_range(colours, from_file=from_file))[1]
        samples = _to_uint8(colours, used)
        if has_alpha:  # Where the colours have a range of their own, alpha need not share it.
            opaque = (float(np.nanmax(alpha)) or 1) if value_range else white
            samples = np.dstack([samples, _to_uint8(alpha, (0, opaque))])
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


def _usual_range(values: np.ndarray, *, from_file: bool) -> ValueRange:
    """Black and white by the convention for this type, unless the values speak against it.

    The range is never stretched to fit one image, which would make two images incomparable.
    """
    kind = values.dtype.kind
    if kind == "u" and (values.itemsize == 2 or from_file):
        return _full_range(values)
    low, high = values.min(), values.max()
    if kind == "f":
        return _unit_range(low, high, from_file)
    if from_file or low < 0 or high > 255:
        cause = "in a type with no standard range" if from_file else "not within 0-255"
        raise _unknown_range(f"its {values.dtype.name} values run from {low} to {high}, {cause}")
    return 0, 255


def _full_range(values: np.ndarray) -> ValueRange:
    white = np.iinfo(values.dtype).max
    n_white = np.count_nonzero(values == white)  # This value often stands for missing data.
    n_bright = np.count_nonzero(values > white // 4) - n_white
    is_dark = n_bright <= HOT_PIXEL_SHARE * (np.count_nonzero(values) - n_white)
    if is_dark and (values % (white // 255)).any():  # Exact multiples were scaled up from 8 bits.
        high = int(np.quantile(values[(values > 0) & (values < white)], 1 - HOT_PIXEL_SHARE))
        bits = max(8, high.bit_length() + high.bit_length() % 2)
        raise _unknown_range(
            f"its {values.dtype.name} values run from {values.min()} to {values.max()}, and would "
            f"be nearly black if white were {white}. They may have {bits} bits",
            (0, 2**bits - 1),
        )
    return 0, white


def _unit_range(low: float, high: float, from_file: bool) -> ValueRange:
    if not (np.isfinite(low) and np.isfinite(high)):
        raise _unknown_range("it holds NaN or infinity, which need a stated range")
    found = f"its floats run from {low:.4g} to {high:.4g}"
    if low < -FLOAT_TOLERANCE:
        raise _unknown_range(f"{found}, not within [0, 1], as after a normalisation")
    if high > 1 + FLOAT_TOLERANCE:
        raise _unknown_range(f"{found}, not within [0, 1]", (0, 255) if high <= 255 else None)
    if from_file and 0 < high < DARKEST_FLOAT_FILE:
        raise _unknown_range(f"{found}, and would be nearly black if white were 1")
    return 0, 1


def _unknown_range(cause: str, likely: ValueRange | None = None) -> UnreadableImageError:
    black, white = likely or ("BLACK", "WHITE")
    return UnreadableImageError(
        f"{cause}. Give the values of black and white, with images.Raster(image, value_range="
        f"({black}, {white})), or with --value-range {black} {white} in a command"
    )


def _to_uint8(values: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """The range as 0 to 255. Values beyond it are clipped, and NaN is black."""
    black, white = value_range
    with np.errstate(over="ignore"):
        shifted = np.subtract(values, black, dtype=np.float64) if black else values
        scaled = np.multiply(shifted, 255 / (white - black), dtype=np.float32)
    np.fmax(np.rint(scaled, out=scaled), 0, out=scaled)
    return np.minimum(scaled, 255, out=scaled).astype(np.uint8)
