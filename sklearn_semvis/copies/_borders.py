"""Cutting off what surrounds a picture: a frame, the corners left by a turn, a wide margin."""

import numpy as np

from .._utils import kernel

MIN_SIDE = 8
_MAX_CORNER = 0.18  # The share of a side that a turn of about 12° leaves empty.
_KEPT_MARGIN = 0.15  # An object's outline is part of it, so some of the ground stays.
# A plain colour may vary by this share of the picture's standard deviation, and by some noise.
_TOLERANCE, _NOISE = 0.4, 5
_FAINT = 4 * _NOISE  # In so flat a picture, the ground is no margin but the subject.

Box = tuple[int, int, int, int]  # Top, bottom, left and right.


def without_borders(pixels: np.ndarray) -> np.ndarray:
    """The part of some RGB pixels that holds the picture."""
    for inner_box in _inside_frame, _inside_corners, _inside_margin:
        pixels = np.array(pixels)
        top, bottom, left, right = inner_box(pixels, _tolerance(pixels))
        if min(bottom - top, right - left) >= MIN_SIDE:
            pixels = pixels[top:bottom, left:right]
    return pixels


@kernel(fastmath=True)
def _tolerance(pixels: np.ndarray) -> float:
    return _TOLERANCE * pixels[::3, ::3, 1].std() + _NOISE


@kernel()
def _inside_frame(pixels: np.ndarray, tolerance: float) -> Box:
    above, below = _bars(pixels, tolerance)
    before, after = _bars(pixels.transpose(1, 0, 2), tolerance)
    return above, pixels.shape[0] - below, before, pixels.shape[1] - after


@kernel()
def _bars(lines: np.ndarray, tolerance: float) -> tuple[int, int]:
    """The widths of two plain bars at opposite sides, with a line each that blends with them."""
    widths, fill = [0, 0], lines[0, 0]
    for side, inwards in enumerate([lines[::1], lines[::-1]]):
        # JPEG leaves specks in a bar, and the picture must begin along most of its length.
        width = _plain_lines(inwards, fill, tolerance, 0.2)
        if not 0 < width < 0.4 * len(lines) or _unlike(inwards[width + 1], fill, tolerance) < 0.55:
            return 0, 0
        widths[side] = width + 1
    return (widths[0], widths[1]) if abs(widths[0] - widths[1]) <= 2 else (0, 0)


@kernel()
def _inside_corners(pixels: np.ndarray, tolerance: float) -> Box:
    height, width = pixels.shape[:2]
    fill, depths, spin = pixels[0, 0], np.zeros(4), 0
    for corner in range(4):
        view = pixels[:: -1 if corner // 2 else 1, :: -1 if corner % 2 else 1]
        depths[corner] = _run(view, 1, 1, fill, tolerance)
        view = view[int(depths[corner] * height / 3) :, int(depths[corner] * width / 3) :]
        down, across = _run(view, 1, 0, fill, tolerance), _run(view, 0, 1, fill, tolerance)
        # Each corner is a thin wedge, and the four point the same way round the picture.
        spin += (int(down > 2 * across) - int(across > 2 * down)) * (1 if corner in (0, 3) else -1)
    # Opposite corners are equally deep, unless the picture has the fill's colour near one.
    depth = max(min(depths[0], depths[3]), min(depths[1], depths[2]))
    if depths.min() == 0 or depth > _MAX_CORNER or abs(spin) < 3:
        return 0, height, 0, width
    rows, columns = int(depth * height + 1.5), int(depth * width + 1.5)
    return rows, height - rows, columns, width - columns


@kernel()
def _inside_margin(pixels: np.ndarray, tolerance: float) -> Box:
    height, width = pixels.shape[:2]
    columns, fill, tolerance = pixels.transpose(1, 0, 2), pixels[0, 0], 2 * tolerance
    top, left = _plain_lines(pixels, fill, tolerance, 0), _plain_lines(columns, fill, tolerance, 0)
    if top == height or tolerance < _FAINT:
        return 0, height, 0, width
    bottom = height - _plain_lines(pixels[::-1], fill, tolerance, 0)
    right = width - _plain_lines(columns[::-1], fill, tolerance, 0)
    kept = int(_KEPT_MARGIN * max(bottom - top, right - left)) + 2
    top, left = max(top - kept, 0), max(left - kept, 0)
    return top, min(bottom + kept, height), left, min(right + kept, width)


@kernel()
def _plain_lines(lines: np.ndarray, fill: np.ndarray, tolerance: float, specks: float) -> int:
    """How many leading lines have the colour ``fill``, but for a share of ``specks``."""
    for count in range(len(lines)):
        if _unlike(lines[count], fill, tolerance) > specks:
            return count
    return len(lines)


@kernel()
def _unlike(line: np.ndarray, fill: np.ndarray, tolerance: float) -> float:
    """The share of a line's pixels that have another colour."""
    count = 0
    for x in range(len(line)):
        count += _difference(line[x], fill) > tolerance
    return count / len(line)


@kernel()
def _run(pixels: np.ndarray, down: int, across: int, fill: np.ndarray, tolerance: float) -> float:
    """The share of an edge or of the diagonal, from the top left, that has the colour ``fill``."""
    height, width = pixels.shape[:2]
    n_steps = max(height, width)
    for step in range(n_steps):
        y, x = down * step * height // n_steps, across * step * width // n_steps
        if _difference(pixels[y, x], fill) > tolerance:
            return step / n_steps
    return 1.0


@kernel(inline="always")
def _difference(first: np.ndarray, second: np.ndarray) -> float:
    total = np.float32(0)
    for channel in range(3):
        total += abs(np.float32(first[channel]) - np.float32(second[channel]))
    return float(total) / 3
