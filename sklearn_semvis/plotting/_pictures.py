"""Pictures and captions laid out on one axes, so that a gallery fits any subplot."""

from typing import Any

import numpy as np

from ..images import ImageLike, read_image
from ._base import LITERAL, Axes

_SIDE = 0.92  # A picture takes up this share of its cell's side.


def setup_gallery(ax: Axes, width: float, height: float) -> None:
    """Set coordinates in which a picture's cell is a unit square, counted from the top left."""
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_axis_off()
    ax.set_autoscale_on(False)


def draw_picture(ax: Axes, image: ImageLike | None, x: float, y: float, *, size: float = 1) -> None:
    """Fit an image into the cell whose top left corner is (x, y). None gives a grey square."""
    pixels = np.full((1, 1, 3), 229) if image is None else read_image(image, max_side=256)
    rows, columns = (size * _SIDE / 2 * side / max(pixels.shape[:2]) for side in pixels.shape[:2])
    x, y = x + size / 2, y + size / 2
    ax.imshow(pixels, extent=(x - columns, x + columns, y + rows, y - rows))


def write(ax: Axes, text: str, x: float, y: float, **style: Any) -> None:
    """Write plain text, by default small and centred below (x, y)."""
    ax.text(x, y, text, **{"ha": "center", "va": "top", "fontsize": 8, **LITERAL, **style})


def write_heading(ax: Axes, text: str, x: float, y: float) -> None:
    """Write a heading above the cells whose top left corner is (x, y)."""
    write(ax, text, x + 0.04, y - 0.03, ha="left", va="bottom", fontsize=9, weight="bold")
