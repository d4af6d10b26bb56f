"""From an image to the patches that a network sees, and from their tokens to a row.

A model that takes any grid sees the whole image, in its shape. A small image is an even grid of
patches. A larger one has more detail than that grid would hold, so it gets smaller patches in the
middle, where subjects mostly are, and larger ones towards the edges. If it is mostly plain ground,
as a drawing is, they can instead be spent wherever there is something to see.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from .. import images

# The patches in a whole fine grid and in a whole coarse one, as multiples of the number allowed.
_FINE, _COARSE = 1.64, 0.2
_FINE_SHARE = 0.91  # Of the patches allowed, about this many are fine ones.
_LEAST_DETAIL = 1.4  # Below this many times the pixels of an even grid, fine patches show no more.
_MAX_ASPECT = 4
_GROUND_TOLERANCE = 16  # A pixel of a plain ground is this near its colour, in spite of JPEG.
_USUAL_MAX_SIDE = 476  # That of DINOv2 with the default number of patches.
_CENTRE_SIGMA = 0.25  # Of the Gaussian that weights the patches, in sides of the image.
COLOUR_BINS = 7
# From RGB to intensity, red against green, and yellow against blue. In integers, grey stays grey.
_OPPONENT_AXES = np.array([[4, 4, 4], [6, -6, 0], [3, 3, -6]], np.float32)


class Grid(NamedTuple):
    """The patches ``kept`` of a grid over the whole image, numbered row by row."""

    n_rows: int
    n_columns: int
    kept: Sequence[int]

    @property
    def centres(self) -> np.ndarray:
        """The (y, x) of each kept patch, from -0.5 to 0.5."""
        places = np.column_stack(np.divmod(np.array(self.kept, int), self.n_columns))
        return (places + 0.5) / (self.n_rows, self.n_columns) - 0.5


class Patches(NamedTuple):
    """What a network sees of one image: a row of bytes for each patch, and their places."""

    pixels: np.ndarray
    grids: tuple[Grid, ...]
    colours: np.ndarray  # Their histogram, or nothing if it is not wanted.


class Preprocessing(NamedTuple):
    """A square of ``side`` pixels: the whole image, or its middle at a ``shorter`` side's size."""

    side: int
    shorter: int | None = None
    resample: int = Image.Resampling.BICUBIC
    rounds_margins: bool = False  # torchvision rounds a crop's margins, and transformers floors.


class View(NamedTuple):
    """How images are cut into patches. Without a ``square``, up to ``n_patches`` cover them."""

    patch_size: int
    square: Preprocessing | None
    n_patches: int
    output: str
    skip_ground: bool = False

    @property
    def max_side(self) -> int:
        """For layers, an image is first shrunk to this side, so that networks can share it."""
        if self.square:
            return max(_USUAL_MAX_SIDE, 2 * self.square.side)
        # This is enough for the fine grid of an image four times as wide as it is high.
        return 2 * self.patch_size * round((_FINE * self.n_patches) ** 0.5)

    def cut(self, image: "images.ImageLike") -> Patches:
        size = self.patch_size
        if self.square:
            pictures, n = [self._square(image, self.square)], self.square.side // size
            grids: tuple[Grid, ...] = (Grid(n, n, range(n * n)),)
        else:
            whole = Image.fromarray(images.read_image(image, max_side=self.max_side))
            if self.output == "tokens":
                grids = (even_grid(whole.height, whole.width, self.n_patches),)
            else:
                grids = choose_patches(whole.height, whole.width, size, self.n_patches)
            if self.skip_ground and len(grids) > 1:
                grids = _over_the_subject(whole, size, self.n_patches) or grids
            pictures = [_resized(whole, grid, size) for grid in grids]
        patches = np.vstack([_cut(*pair, size) for pair in zip(pictures, grids, strict=True)])
        colours = _colour_histogram(patches, grids) if self.output == "layers" else np.empty(0)
        return Patches(patches.reshape(len(patches), -1), grids, colours)

    def _square(self, image: "images.ImageLike", square: Preprocessing) -> np.ndarray:
        side, shorter, resample, rounds_margins = square
        if self.output != "pooled":  # The decoder may then shrink a large photo, which is quicker.
            whole = images.read_image(image, max_side=self.max_side)
            return images.read_image(whole, size=side, resample=resample)
        # Huge photos are first shrunk to well above what the model sees, as for any other model.
        picture = Image.fromarray(images.read_image(image, max_side=max(1024, 4 * side)))
        shape = [int(shorter * n / min(picture.size)) if shorter else side for n in picture.size]
        left, top = (round((n - side) / 2) if rounds_margins else (n - side) // 2 for n in shape)
        return np.asarray(picture.resize(shape, resample))[top : top + side, left : left + side]


def _resized(whole: Image.Image, grid: Grid, size: int) -> np.ndarray:
    shape = grid.n_columns * size, grid.n_rows * size
    return np.asarray(whole.resize(shape, Image.Resampling.BICUBIC))


def _over_the_subject(whole: Image.Image, size: int, n_patches: int) -> tuple[Grid] | None:
    """Half of a grid of twice ``n_patches``, if the other half would show only a plain ground."""
    sample = np.asarray(whole.resize((16, 16), Image.Resampling.NEAREST)).reshape(-1, 3)
    ground = np.median(sample, axis=0).astype(np.int16)
    if np.median(np.abs(sample - ground).max(axis=1)) > _GROUND_TOLERANCE:
        return None
    grid = even_grid(whole.height, whole.width, 2 * n_patches)
    patches = _cut(_resized(whole, grid, size), grid, size)
    is_ground = np.abs(patches - ground).max(axis=(1, 2, 3)) <= _GROUND_TOLERANCE
    # The network needs some ground too, and gets that nearest the centre.
    order = np.lexsort(((grid.centres**2).sum(axis=1).round(9), is_ground))
    kept = grid._replace(kept=tuple(order[:n_patches].tolist()))
    return (kept,) if is_ground[order[n_patches:]].all() else None


def _cut(pixels: np.ndarray, grid: Grid, size: int) -> np.ndarray:
    """The kept patches of an RGB image, each a small image."""
    whole = pixels[: grid.n_rows * size, : grid.n_columns * size]
    rows, columns = np.divmod(grid.kept, grid.n_columns)
    return whole.reshape(grid.n_rows, size, grid.n_columns, size, 3)[rows, :, columns]


def even_grid(height: int, width: int, n_patches: int) -> Grid:
    """At most ``n_patches`` patches of one size."""
    aspect = _aspect(height, width)
    n_rows = max(1, round((n_patches / aspect) ** 0.5))
    n_columns = min(n_patches // n_rows, max(1, round(n_rows * aspect)))
    return Grid(n_rows, n_columns, range(n_rows * n_columns))


def choose_patches(height: int, width: int, patch_size: int, n_patches: int) -> tuple[Grid, ...]:
    """One grid, or a fine and a coarse one, with at most ``n_patches`` patches in all."""
    if height * width < _LEAST_DETAIL * n_patches * patch_size**2:
        return (even_grid(height, width, n_patches),)
    aspect = _aspect(height, width)
    fine, coarse = _shape(_FINE * n_patches, aspect), _shape(_COARSE * n_patches, aspect)
    return _foveated(fine, coarse, n_patches)


@lru_cache(maxsize=256)
def _foveated(fine: tuple[int, int], coarse: tuple[int, int], n_patches: int) -> tuple[Grid, Grid]:
    def squared_radii(shape: tuple[int, int]) -> np.ndarray:
        # The fine region is an ellipse, halfway between a circle and the shape of the image.
        y, x = Grid(*shape, range(shape[0] * shape[1])).centres.T
        return (y**2 + x**2 * fine[1] / fine[0]).round(9)  # Rounding must not break ties.

    radii = squared_radii(fine)
    # A coarse patch is needed even if its centre lies a little inside the fine region.
    edge = np.sort(radii)[int(_FINE_SHARE * n_patches)]
    outer = np.flatnonzero(squared_radii(coarse) > 0.85 * edge)
    inner = np.argsort(radii, kind="stable")[: n_patches - len(outer)]
    return Grid(*fine, tuple(inner.tolist())), Grid(*coarse, tuple(outer.tolist()))


def _aspect(height: int, width: int) -> float:
    return min(max(width / height, 1 / _MAX_ASPECT), _MAX_ASPECT)


def _shape(n_patches: float, aspect: float) -> tuple[int, int]:
    n_columns = max(1, round((n_patches * aspect) ** 0.5))
    return max(1, round(n_patches / n_columns)), n_columns


class Positions:
    """A square table of position embeddings. ``of(grids)`` gives those of the grids' patches."""

    def __init__(self, table: np.ndarray, upload: Callable[[np.ndarray], np.ndarray]) -> None:
        table = np.array(table, np.float32)

        def resized(grid: Grid) -> np.ndarray:
            side, _, width = table.shape
            by_row = _bicubic(side, grid.n_rows) @ table.reshape(side, -1)
            whole = _bicubic(side, grid.n_columns) @ by_row.reshape(-1, side, width)
            return whole.reshape(-1, width)[list(grid.kept)]

        self.of = lru_cache(128)(lambda grids: upload(np.vstack([*map(resized, grids)])))


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix that resizes one axis as PyTorch does: Keys' kernel at -0.75, not widened."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t, a = np.abs(centres - taps), -0.75
    kernel = np.where(t <= 1, ((a + 2) * t - a - 3) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), kernel)
    return matrix


@lru_cache(maxsize=256)
def pooling_weights(grids: tuple[Grid, ...]) -> np.ndarray:
    """For each patch, its weight, which is highest in the centre, and that times its height."""
    centres = np.vstack([grid.centres for grid in grids]).astype(np.float32)
    weights = np.exp(-np.sum(centres**2, axis=1) / (2 * _CENTRE_SIGMA**2))
    weights /= weights.sum()
    return np.column_stack([weights, weights * centres[:, 0]])


def summarise(outputs: Sequence[np.ndarray], weights: np.ndarray) -> Sequence[np.ndarray]:
    """The output, and five summaries of any layers before it. PyTorch's tensors work too."""
    if len(outputs) == 1:
        return outputs
    early, middle, late = (tokens[:, -weights.shape[1] :] for tokens in outputs[:-1])
    share, by_height = weights[:, None, :, 0], weights[:, None, :, 1]
    deviations = middle - share @ middle
    means = [share @ tokens for tokens in (late, middle, early)]
    return [outputs[-1], *means, (share @ deviations**2) ** 0.5, by_height @ deviations]


def _colour_histogram(patches: np.ndarray, grids: tuple[Grid, ...]) -> np.ndarray:
    """The square root of a histogram with linear interpolation, of every ninth pixel.

    DINOv2 was trained to ignore colour, which tells many fine categories apart.
    """
    pixels = patches[:, 1::3, 1::3].reshape(-1, 3)
    values = _OPPONENT_AXES @ pixels.T.astype(np.float32) / (12 * 255)
    # Most colours are near grey, so the bins of chroma are narrow there.
    values[1:] = 0.5 + np.copysign(np.sqrt(np.abs(values[1:]) / 2), values[1:])
    bins = np.arange(COLOUR_BINS, dtype=np.float32)[:, None]
    intensity, first, second = np.maximum(1 - np.abs(values[:, None] * (COLOUR_BINS - 1) - bins), 0)
    chroma = (first[:, None] * second).reshape(-1, len(pixels))
    weights = pooling_weights(grids)[:, 0].repeat(len(pixels) // len(patches))
    return np.sqrt((intensity * weights) @ chroma.T).ravel()
