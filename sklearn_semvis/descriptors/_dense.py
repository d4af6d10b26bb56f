"""Local descriptors on a regular grid. Each is a window of cells, and windows share their cells."""

from functools import lru_cache

import numpy as np

from .._utils import kernel

N_ORIENTATIONS = 8


@kernel(fastmath=True)
def orientation_maps(planes: np.ndarray) -> np.ndarray:
    """The gradient of a (channels, n, n) image, split by direction into (n, 8, n).

    Each pixel uses the channel with the largest gradient. That gradient is decomposed along the two
    nearest of eight directions, which approximates SIFT's interpolation without an arctangent.
    """
    n_channels, height, width = planes.shape
    maps = np.empty((height, N_ORIENTATIONS, width), np.float32)
    across, dx, dy = np.empty((3, width), np.float32)
    zero, root_two = np.float32(0), np.float32(np.sqrt(2))
    for y in range(height):
        for x in range(width):
            dx[x] = dy[x] = zero
        for channel in range(n_channels):
            row = planes[channel, y]
            above, below = planes[channel, max(y - 1, 0)], planes[channel, min(y + 1, height - 1)]
            for x in range(width - 2):
                across[x + 1] = row[x + 2] - row[x]
            across[0], across[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
            for x in range(width):
                a, b = across[x], below[x] - above[x]
                stronger = a * a + b * b > dx[x] * dx[x] + dy[x] * dy[x]
                dx[x], dy[x] = (a if stronger else dx[x]), (b if stronger else dy[x])
        for quarter in range(4):
            straight, diagonal = maps[y, 2 * quarter], maps[y, 2 * quarter + 1]
            for x in range(width):
                a, b = dx[x], dy[x]
                straight[x] = max(zero, a - abs(b))
                diagonal[x] = root_two * max(zero, min(a, b))
                dx[x], dy[x] = b, -a  # This rotates the gradient by 90 degrees.
    return maps


@lru_cache
def tent_weights(size: int, n_cells: int, reach: float) -> np.ndarray:
    """The (n_cells, size) matrix that pools a line of pixels with a triangular kernel."""
    centres = (np.arange(n_cells) + 0.5) * size / n_cells - 0.5
    weights = np.maximum(0, 1 - np.abs(np.arange(size) - centres[:, None]) / reach)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def pool_cells(maps: np.ndarray, n_cells: int, spacing: int = 1) -> np.ndarray:
    """Average (n, channels, n) maps into (n_cells, n_cells, channels), ``spacing`` cells wide."""
    size, n_channels, _ = maps.shape
    weights = tent_weights(size, n_cells, spacing * size / n_cells)
    cells = (weights @ maps.reshape(size, -1)).reshape(-1, size) @ weights.T
    return np.ascontiguousarray(cells.reshape(n_cells, n_channels, n_cells).transpose(0, 2, 1))


@kernel(fastmath=True)
def windows(cells: np.ndarray, side: int, spacing: int, floor: float) -> np.ndarray:
    """Every window of ``side`` x ``side`` cells that lie ``spacing`` apart, one to a row.

    Each row x is divided by ``sqrt(|x|² + floor * side²)``. The floor keeps the noise in a flat
    area from being amplified. With ``floor=0``, rows are not normalised.
    """
    n_channels = cells.shape[2]
    count = len(cells) - (side - 1) * spacing
    rows = np.empty((count * count, side * side * n_channels), np.float32)
    for position in range(count * count):
        y, x = divmod(position, count)
        row = rows[position]
        for i in range(side):
            for j in range(side):
                cell = cells[y + i * spacing, x + j * spacing]
                # numba skips its test for a negative index if the index is unsigned.
                start = np.uint64((i * side + j) * n_channels)
                for channel in range(n_channels):
                    row[start + np.uint64(channel)] = cell[channel]
        if floor > 0:
            total = np.float32(floor * side * side)
            for k in range(len(row)):
                total += row[k] * row[k]
            scale = np.float32(1) / np.sqrt(total)
            for k in range(len(row)):
                row[k] *= scale
    return rows


@lru_cache
def window_positions(n_cells: int, side: int, spacing: int) -> np.ndarray:
    """The centre (x, y) of each row of ``windows``, from 0 to 1."""
    span = (side - 1) * spacing
    centres = (np.arange(n_cells - span, dtype=np.float32) + (span + 1) / 2) / n_cells
    return np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 2)
