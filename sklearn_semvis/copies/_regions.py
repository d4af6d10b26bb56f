"""Regions of a thumbnail that its copies also have, each with a short descriptor.

A region is an affine map from the square [-1, 1]² into the thumbnail. So two regions that match
also say how one picture lies on the other.
"""

import numpy as np
from scipy.fft import dct

from .._utils import kernel, unit_rows
from ._filters import blurred, interpolated, moved

N_TERMS = 48
_N_BLOBS = 28
_SIGMAS = 2 ** (np.arange(8) / 3)
_RADIUS = 5.0  # Of a blob's region, in units of its scale.
_GRID = 10  # Samples along each side of a region.
# Central regions, which need no blob, as (share of each side, degrees).
_WHOLE = np.array([(0.9, 0), (0.78, 0), (0.675, 0), *((0.9, a) for a in (-6, 6, 90, 180, 270))])
MAX_REGIONS = len(_WHOLE) + _N_BLOBS


def _cosine_basis() -> tuple[np.ndarray, np.ndarray]:
    """The lowest terms of the DCT but the mean, and which change their sign in a mirror."""
    down, across = np.indices((_GRID, _GRID)).reshape(2, -1)
    frequency = np.hypot(down, across)
    terms = np.argsort(frequency, kind="stable")[1 : N_TERMS + 1]
    waves = dct(np.eye(_GRID), norm="ortho", axis=0)
    # The amplitudes of natural images fall with frequency, and the weight evens them out.
    basis = np.kron(waves, waves)[terms] * frequency[terms, None]
    return basis.T.astype(np.float32), across[terms] % 2 == 1


_BASIS, _IS_ODD = _cosine_basis()


def describe_regions(thumbnail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The regions, of shape (n, 2, 3), and their int8 descriptors, to be compared by cosine."""
    regions, rows = find_regions(thumbnail, _N_BLOBS, _WHOLE)
    # Each region is mirrored if need be, so that a mirrored copy has the same descriptor.
    signs = np.where(rows[:, _IS_ODD][:, :4].sum(axis=1, keepdims=True) < 0, -1, 1)
    rows[:, _IS_ODD] *= signs
    regions[:, :, 0] *= signs
    return regions, rows


def find_regions(
    grey: np.ndarray, n_blobs: int, whole: np.ndarray = _WHOLE[:0]
) -> tuple[np.ndarray, np.ndarray]:
    """The central regions ``whole`` and the strongest blobs, with descriptors, none mirrored."""
    levels = np.array([blurred(grey, sigma) for sigma in _SIGMAS])
    blobs = _blobs(levels[1:] - levels[:-1])
    regions, patches = _sample_regions(levels, whole, blobs[np.argsort(-blobs[:, 3])[:n_blobs]])
    return regions, np.rint(127 * unit_rows(patches @ _BASIS)).astype(np.int8)


@kernel(fastmath=True)
def _sample_regions(
    levels: np.ndarray, whole: np.ndarray, blobs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    _, height, width = levels.shape
    regions = np.zeros((len(whole) + len(blobs), 2, 3), np.float32)
    patches = np.empty((len(regions), _GRID * _GRID), np.float32)
    for index, region in enumerate(regions):
        if index < len(whole):
            share, angle = whole[index, 0], np.radians(whole[index, 1])
            x, y, across, down = (width - 1) / 2, (height - 1) / 2, width / 2, height / 2
        else:
            x, y, share = blobs[index - len(whole), :3]
            angle, across, down = 0.0, _RADIUS, _RADIUS
        cos, sin = share * np.cos(angle), share * np.sin(angle)
        region[0, 0], region[0, 1], region[0, 2] = across * cos, -across * sin, x
        region[1, 0], region[1, 1], region[1, 2] = down * sin, down * cos, y
        spacing = 2 * share * np.sqrt(across * down) / _GRID
        smooth = levels[min(max(round(3 * np.log2(0.6 * spacing)), 0), len(levels) - 1)]
        for sample in range(_GRID * _GRID):
            u, v = (2 * (sample % _GRID) + 1) / _GRID - 1, (2 * (sample // _GRID) + 1) / _GRID - 1
            x, y = moved(region, u, v)
            patches[index, sample] = interpolated(smooth, x, y)
    return regions, patches


@kernel(fastmath=True)
def _blobs(differences: np.ndarray) -> np.ndarray:
    """The strongest extrema of a difference of Gaussians (Lowe, 2004): x, y, scale, strength."""
    n_levels, height, width = differences.shape
    found, count = np.empty((differences.size // 2, 4)), 0
    for level in range(1, n_levels - 1):
        plane = differences[level]
        for y in range(2, height - 2):
            for x in range(2, width - 2):
                value = plane[y, x]
                west, east = value - plane[y, x - 1], value - plane[y, x + 1]
                north, south = value - plane[y - 1, x], value - plane[y + 1, x]
                if min(west * east, north * south, west * north) <= 0:
                    continue
                finer = value - differences[level - 1, y, x]
                coarser = value - differences[level + 1, y, x]
                if min(finer * west, coarser * west, value * west) <= 0:
                    continue
                twist = plane[y + 1, x + 1] + plane[y - 1, x - 1]
                twist = (twist - plane[y + 1, x - 1] - plane[y - 1, x + 1]) / 4
                # The Hessian's determinant is small along an edge, where a position is uncertain.
                strength = ((west + east) * (north + south) - twist**2) * _SIGMAS[level] ** 4
                scale = _SIGMAS[level] * 2 ** ((finer - coarser) / (finer + coarser) / 6)
                # A region near the border is the first to be changed by a crop.
                inside = min(x, y, width - 1 - x, height - 1 - y) / (_RADIUS * scale)
                if strength > 0 and inside > 0.5:
                    found[count, 0] = x + (west - east) / (west + east) / 2
                    found[count, 1] = y + (north - south) / (north + south) / 2
                    found[count, 2], found[count, 3] = scale, strength * min(inside, 1.5) ** 4
                    count += 1
    return found[:count]
