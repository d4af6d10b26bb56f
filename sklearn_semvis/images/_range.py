"""From samples of any type to 8 bits: which values are black and white, or that nothing says."""

import numpy as np

from ._sources import ValueRange

FLOAT_TOLERANCE = 0.02  # Filters and colour conversions leave floats slightly outside [0, 1].
# Sensors put 10 to 14 bits into 16-bit samples. Hot pixels do not count as filling the rest.
HOT_PIXEL_SHARE = 0.001
DARKEST_FLOAT_FILE = 1 / 16


def usual_range(values: np.ndarray, *, from_file: bool) -> ValueRange:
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


def _unknown_range(cause: str, likely: ValueRange | None = None) -> ValueError:
    black, white = likely or ("BLACK", "WHITE")
    return ValueError(
        f"{cause}. Give the values of black and white, with images.Raster(image, value_range="
        f"({black}, {white})), or with --value-range {black} {white} in a command"
    )


def to_uint8(values: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """The range as 0 to 255. Values beyond it are clipped, and NaN is black."""
    black, white = value_range
    with np.errstate(over="ignore"):
        shifted = np.subtract(values, black, dtype=np.float64) if black else values
        scaled = np.multiply(shifted, 255 / (white - black), dtype=np.float32)
    np.fmax(np.rint(scaled, out=scaled), 0, out=scaled)
    return np.minimum(scaled, 255, out=scaled).astype(np.uint8)
