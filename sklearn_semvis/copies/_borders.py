"""Cutting off what surrounds a picture: a frame, the corners left by a turn, a wide margin."""

import numpy as np

MIN_SIDE = 8
_MAX_CORNER = 0.18  # The share of a side that a turn of about 12° leaves empty.
_KEPT_MARGIN = 0.15  # An object's outline is part of it, so some of the ground stays.
# A plain colour may vary by this share of the picture's standard deviation, and by some noise.
_TOLERANCE, _NOISE = 0.4, 5


def inner_box(pixels: np.ndarray, is_plain: bool) -> list[int]:
    """The top, bottom, left and right of the part of some RGB pixels that holds the picture."""
    box, planes = np.array([0, len(pixels), 0, pixels.shape[1]]), pixels.transpose(2, 0, 1)
    planes = np.ascontiguousarray(planes, np.int16)
    for widths_of in _frame, _corners, _margin:
        part = planes[:, box[0] : box[1], box[2] : box[3]]
        tolerance = _TOLERANCE * float(part[1, ::3, ::3].std()) + _NOISE
        if widths_of is _margin and (tolerance < 2 * _NOISE or not is_plain):
            break  # The ground is the subject if it has detail, or if nothing stands out from it.
        # How far each pixel is from the corner's colour, in units of the tolerance.
        differences = np.abs(part - part[:, :1, :1]).sum(axis=0, dtype=np.int16)
        unlike = differences / np.float32(3 * tolerance)
        found = box + np.multiply(widths_of(unlike), [1, -1, 1, -1])
        if min(found[1::2] - found[::2]) >= MIN_SIDE:
            box = found
    return box.tolist()  # Pillow 13.1 cannot crop at NumPy's integers.


def _frame(unlike: np.ndarray) -> list[int]:
    """The widths of equal, plain bars at opposite sides, with a line each that blends with them."""
    widths = []
    for shares in np.mean(unlike > 1, axis=1), np.mean(unlike > 1, axis=0):
        # JPEG leaves specks in a bar, and the picture must begin along most of its length.
        near, far = int(np.argmax(shares > 0.2)), int(np.argmax(shares[::-1] > 0.2))
        are_bars = 0 < min(near, far) < 0.4 * len(shares) and abs(near - far) <= 2
        has_edges = are_bars and min(shares[near + 1], shares[-far - 2]) > 0.55
        widths += [near + 1, far + 1] if has_edges else [0, 0]
    return widths


def _corners(unlike: np.ndarray) -> list[int]:
    """The widths that cut off four plain wedges, which point the same way round the picture."""
    (height, width), steps = unlike.shape, np.arange(max(unlike.shape)) / max(unlike.shape)
    rows, columns = (steps * height).astype(int), (steps * width).astype(int)
    depths, spin = [], 0
    for down, across in (1, 1), (-1, -1), (1, -1), (-1, 1):
        view = unlike[::down, ::across]
        if not (step := np.argmax(view[rows, columns] > 1)):
            return [0] * 4
        depths.append(steps[step])
        view = view[rows[step] // 3 :, columns[step] // 3 :] > 1
        tall, wide = (np.argmax(np.r_[line, True]) / len(line) for line in (view[:, 0], view[0]))
        spin += (int(tall > 2 * wide) - int(wide > 2 * tall)) * down * across
    # Opposite corners are equally deep, unless the picture has the fill's colour near one.
    depth = max(min(depths[:2]), min(depths[2:]))
    if depth > _MAX_CORNER or abs(spin) < 3:
        return [0] * 4
    return [int(depth * side + 1.5) for side in (height, height, width, width)]


def _margin(unlike: np.ndarray) -> list[int]:
    lines = [unlike.max(axis=axis) > 2 for axis in (1, 0)]
    widths = [int(np.argmax(line[::step])) for line in lines for step in (1, -1)]
    side = max(len(unlike) - sum(widths[:2]), unlike.shape[1] - sum(widths[2:]))
    return [max(width - int(_KEPT_MARGIN * side) - 2, 0) for width in widths]
