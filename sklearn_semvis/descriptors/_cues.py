"""The three kinds of local descriptor in a Fisher vector, and how a horizontal flip acts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._utils import signed_root
from ._dense import orientation_maps, pool_cells, tent_weights, window_positions, windows

EDGE_FLOOR = 0.05
PATCH_FLOOR = 0.004
COLOR_GAIN = 0.15
# The columns are the opponent colours: intensity, red - green and yellow - blue.
_OPPONENT = np.array([[1 / 3, 1, 0.5], [1 / 3, -1, 0.5], [1 / 3, 0, -1]], np.float32)
# The edge channels are eight signed orientations at half weight, and then four unsigned ones, which
# do not change when an object is put on a lighter or a darker background.
_EDGE_CHANNELS = np.hstack([np.eye(8) / 2, np.tile(np.eye(4), (2, 1))]).astype(np.float32)
_MIRRORED_EDGES = (4, 3, 2, 1, 0, 7, 6, 5, 8, 11, 10, 9)


@dataclass(frozen=True)
class Cue:
    """One kind of local descriptor, with the settings of its vocabulary.

    Attributes
    ----------
    describe
        Computes the descriptors from the RGB planes and the number of cells along a side.
    cell_size, side
        A descriptor covers ``side`` x ``side`` cells, each ``cell_size`` pixels wide.
    mirrored_channels
        The permutation that a horizontal flip applies to a cell's channels.
    n_dimensions, whitening
        The number of PCA components, and how far they are whitened, from 0 (not) to 1 (fully).
    position_scale
        The image's width in standard deviations of the components, to which (x, y) is appended.
    weighted_by_contrast
        Whether a descriptor's norm measures local contrast, and so is used to weight it.
    word_share
        The number of Gaussians, as a fraction of ``n_words``.
    weight
        The cue's relative share of the Fisher vector's squared norm.
    """

    describe: Callable[[np.ndarray, int], np.ndarray]
    cell_size: int
    side: int
    mirrored_channels: tuple[int, ...]
    n_dimensions: int
    whitening: float
    position_scale: float
    weighted_by_contrast: bool
    word_share: float
    weight: float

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


def _edge_descriptors(planes: np.ndarray, n_cells: int) -> np.ndarray:
    """Small RootSIFT descriptors."""
    return windows(_edge_cells(planes, n_cells), 3, 1, EDGE_FLOOR)


def _region_descriptors(planes: np.ndarray, n_cells: int) -> np.ndarray:
    """Coarser RootSIFT descriptors, with each cell's mean opponent colour appended."""
    shrink = tent_weights(planes.shape[1], 3 * n_cells, planes.shape[1] / (3 * n_cells))
    planes = shrink @ planes @ shrink.T
    colors = _color_cells(planes, n_cells) @ _OPPONENT
    colors[..., 1:] = signed_root(colors[..., 1:])
    parts = _edge_descriptors(planes, n_cells), windows(colors * np.float32(COLOR_GAIN), 3, 1, 0.0)
    by_cell = [part.reshape(len(part), 9, -1) for part in parts]
    return np.concatenate(by_cell, axis=2).reshape(len(parts[0]), -1)


def _patch_descriptors(planes: np.ndarray, n_cells: int) -> np.ndarray:
    """Colour patches, normalised for brightness and contrast (Coates et al., 2011)."""
    patches = windows(_color_cells(planes, n_cells), 5, 1, 0.0)
    length = patches.shape[1]
    patches -= (patches @ np.full(length, 1 / length, np.float32))[:, None]
    squares = np.einsum("ij,ij->i", patches, patches)
    patches /= np.sqrt(squares + np.float32(PATCH_FLOOR * length))[:, None]
    return patches


CUES = {
    "edges": Cue(
        _edge_descriptors, cell_size=3, side=3, mirrored_channels=_MIRRORED_EDGES,
        n_dimensions=22, whitening=0, position_scale=28, weighted_by_contrast=True,
        word_share=1, weight=4,
    ),
    "regions": Cue(
        _region_descriptors, cell_size=4, side=3, mirrored_channels=(*_MIRRORED_EDGES, 12, 13, 14),
        n_dimensions=30, whitening=0, position_scale=22, weighted_by_contrast=False,
        word_share=1 / 2, weight=2,
    ),
    "patches": Cue(
        _patch_descriptors, cell_size=3, side=5, mirrored_channels=(0, 1, 2),
        n_dimensions=30, whitening=0.7, position_scale=12, weighted_by_contrast=True,
        word_share=1 / 3, weight=1,
    ),
}  # fmt: skip
