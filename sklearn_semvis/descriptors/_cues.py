"""The three kinds of local descriptor in a Fisher vector, and how a mirror rearranges each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ._dense import orientation_maps, pool_cells, tent_weights, window_positions, windows

EDGE_FLOOR = 0.05
PATCH_FLOOR = 0.004
COLOR_GAIN = 0.15
# Brightness, red against green, and yellow against blue.
_OPPONENT = np.array([[1 / 3, 1, 0.5], [1 / 3, -1, 0.5], [1 / 3, 0, -1]], np.float32)
# Eight directions at half weight, then four with opposite directions merged: an object is the
# same on a lighter and on a darker ground.
_EDGE_CHANNELS = np.hstack([np.eye(8) / 2, np.tile(np.eye(4), (2, 1))]).astype(np.float32)
_MIRRORED_EDGES = (4, 3, 2, 1, 0, 7, 6, 5, 8, 11, 10, 9)


@dataclass(frozen=True)
class Cue:
    """One kind of local descriptor, with the settings of its vocabulary."""

    describe: Callable[[np.ndarray, int], np.ndarray]  # From RGB planes and the number of cells.
    cell_size: int  # In pixels.
    side: int  # Cells along a window.
    mirrored_channels: tuple[int, ...]
    n_dimensions: int  # After PCA.
    whitening: float  # 0 keeps the components' variances, and 1 makes them equal.
    position_scale: float  # The image's width, in standard deviations of the components.
    follows_contrast: bool  # Whether a descriptor's length says how much is to be seen there.
    word_share: float  # Of ``n_words``.
    weight: float  # Its share of the squared length of the Fisher vector.

    def descriptors(self, planes: np.ndarray) -> np.ndarray:
        return self.describe(planes, planes.shape[1] // self.cell_size)

    def positions(self, size: int) -> np.ndarray:
        """The (x, y) of each descriptor, from the image's centre."""
        return window_positions(size // self.cell_size, self.side, 1) - np.float32(0.5)

    def mirror(self) -> np.ndarray:
        """The order of a descriptor's entries that gives the descriptor of its mirror image."""
        entries = np.arange(self.side**2 * len(self.mirrored_channels))
        return entries.reshape(self.side, self.side, -1)[:, ::-1, self.mirrored_channels].ravel()


def _edge_cells(planes: np.ndarray, n_cells: int) -> np.ndarray:
    return np.sqrt(pool_cells(orientation_maps(planes), n_cells) @ _EDGE_CHANNELS)


def _color_cells(planes: np.ndarray, n_cells: int) -> np.ndarray:
    return pool_cells(planes.transpose(1, 0, 2), n_cells)


def _edges(planes: np.ndarray, n_cells: int) -> np.ndarray:
    """Small RootSIFT descriptors."""
    return windows(_edge_cells(planes, n_cells), 3, 1, EDGE_FLOOR)


def _regions(planes: np.ndarray, n_cells: int) -> np.ndarray:
    """Coarser edges, with the colours between them."""
    shrink = tent_weights(planes.shape[1], 3 * n_cells, planes.shape[1] / (3 * n_cells))
    planes = shrink @ planes @ shrink.T
    colors = _color_cells(planes, n_cells) @ _OPPONENT
    colors[..., 1:] = np.copysign(np.sqrt(np.abs(colors[..., 1:])), colors[..., 1:])
    parts = _edges(planes, n_cells), windows(colors * np.float32(COLOR_GAIN), 3, 1, 0.0)
    by_cell = [part.reshape(len(part), 9, -1) for part in parts]
    return np.concatenate(by_cell, axis=2).reshape(len(parts[0]), -1)


def _patches(planes: np.ndarray, n_cells: int) -> np.ndarray:
    """Colour patches without their brightness and contrast (Coates et al., 2011)."""
    patches = windows(_color_cells(planes, n_cells), 5, 1, 0.0)
    length = patches.shape[1]
    patches -= (patches @ np.full(length, 1 / length, np.float32))[:, None]
    squares = np.einsum("ij,ij->i", patches, patches)
    patches /= np.sqrt(squares + np.float32(PATCH_FLOOR * length))[:, None]
    return patches


CUES = {
    "edges": Cue(
        _edges, cell_size=3, side=3, mirrored_channels=_MIRRORED_EDGES,
        n_dimensions=22, whitening=0, position_scale=28, follows_contrast=True,
        word_share=1, weight=4,
    ),
    "regions": Cue(
        _regions, cell_size=4, side=3, mirrored_channels=(*_MIRRORED_EDGES, 12, 13, 14),
        n_dimensions=30, whitening=0, position_scale=22, follows_contrast=False,
        word_share=1 / 2, weight=2,
    ),
    "patches": Cue(
        _patches, cell_size=3, side=5, mirrored_channels=(0, 1, 2),
        n_dimensions=30, whitening=0.7, position_scale=12, follows_contrast=True,
        word_share=1 / 3, weight=1,
    ),
}  # fmt: skip
