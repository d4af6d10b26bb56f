"""Which patches of an image a network sees, given how many it has time for.

The whole image keeps its shape. A small one is an even grid of patches. A larger one has more
detail than that grid would hold, so it gets smaller patches in the middle, where subjects mostly
are, and larger ones towards the edges.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

# The patches in a whole fine grid and in a whole coarse one, as multiples of the number allowed.
FINE, _COARSE = 1.64, 0.2
_FINE_SHARE = 0.91  # Of the patches allowed, about this many are fine ones.
_LEAST_DETAIL = 1.4  # Below this many times the pixels of an even grid, fine patches show no more.
_MAX_ASPECT = 4


class Grid(NamedTuple):
    """The patches ``kept`` of a grid over the whole image, numbered row by row."""

    n_rows: int
    n_columns: int
    kept: np.ndarray

    @property
    def centres(self) -> np.ndarray:
        """The (y, x) of each kept patch, from -0.5 to 0.5."""
        places = np.column_stack(np.divmod(self.kept, self.n_columns))
        return (places + 0.5) / (self.n_rows, self.n_columns) - 0.5


def even_grid(height: int, width: int, n_patches: int) -> Grid:
    """At most ``n_patches`` patches of one size."""
    aspect = _aspect(height, width)
    n_rows = max(1, round((n_patches / aspect) ** 0.5))
    n_columns = min(n_patches // n_rows, max(1, round(n_rows * aspect)))
    return Grid(n_rows, n_columns, np.arange(n_rows * n_columns))


def choose_patches(height: int, width: int, patch_size: int, n_patches: int) -> tuple[Grid, ...]:
    """One grid, or a fine and a coarse one, with at most ``n_patches`` patches in all."""
    if height * width < _LEAST_DETAIL * n_patches * patch_size**2:
        return (even_grid(height, width, n_patches),)
    aspect = _aspect(height, width)
    return _foveated(
        _shape(FINE * n_patches, aspect), _shape(_COARSE * n_patches, aspect), n_patches
    )


@lru_cache(maxsize=256)
def _foveated(fine: tuple[int, int], coarse: tuple[int, int], n_patches: int) -> tuple[Grid, Grid]:
    def squared_radii(shape: tuple[int, int]) -> np.ndarray:
        # The fine region is an ellipse, halfway between a circle and the shape of the image.
        y, x = Grid(*shape, np.arange(shape[0] * shape[1])).centres.T
        return (y**2 + x**2 * fine[1] / fine[0]).round(9)  # Rounding must not break ties.

    radii = squared_radii(fine)
    # A coarse patch is needed even if its centre lies a little inside the fine region.
    outer = np.flatnonzero(
        squared_radii(coarse) > 0.85 * np.sort(radii)[int(_FINE_SHARE * n_patches)]
    )
    inner = np.argsort(radii, kind="stable")[: n_patches - len(outer)]
    return Grid(*fine, inner), Grid(*coarse, outer)


def _aspect(height: int, width: int) -> float:
    return min(max(width / height, 1 / _MAX_ASPECT), _MAX_ASPECT)


def _shape(n_patches: float, aspect: float) -> tuple[int, int]:
    n_columns = max(1, round((n_patches * aspect) ** 0.5))
    return max(1, round(n_patches / n_columns)), n_columns
