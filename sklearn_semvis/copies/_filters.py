"""Smoothing and sampling of small float32 pictures."""

import numpy as np

from .._utils import kernel


@kernel(fastmath=True)
def blurred(picture: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur that repeats the edge pixels."""
    height, width = picture.shape
    radius = int(2.5 * sigma + 1)
    weights = np.empty(2 * radius + 1, np.float32)
    for tap in range(len(weights)):
        weights[tap] = np.exp(-0.5 * ((tap - radius) / sigma) ** 2)
    total = weights.sum()
    result = np.zeros((height, width), np.float32)
    line = np.empty(width + 2 * radius, np.float32)
    middle = line[radius : radius + width]
    for y in range(height):
        middle[:] = 0
        for tap in range(len(weights)):
            row, weight = min(max(y + tap - radius, 0), height - 1), weights[tap] / total
            for x in range(width):
                middle[x] += weight * picture[row, x]
        line[:radius], line[radius + width :] = middle[0], middle[-1]
        for tap in range(len(weights)):
            weight = weights[tap] / total
            for x in range(width):
                result[y, x] += weight * line[np.uint64(x + tap)]
    return result


@kernel(fastmath=True, inline="always")
def interpolated(picture: np.ndarray, x: float, y: float) -> float:
    """The bilinear value at a point, or at the nearest point of the picture."""
    x = min(max(x, 0.0), picture.shape[1] - 1.001)
    y = min(max(y, 0.0), picture.shape[0] - 1.001)
    left, top = int(x), int(y)
    upper = picture[top, left] + (x - left) * (picture[top, left + 1] - picture[top, left])
    lower = picture[top + 1, left]
    lower += (x - left) * (picture[top + 1, left + 1] - lower)
    return upper + (y - top) * (lower - upper)


@kernel(fastmath=True, inline="always")
def moved(warp: np.ndarray, x: float, y: float) -> tuple[float, float]:
    """A point under an affine map."""
    return (
        warp[0, 0] * x + warp[0, 1] * y + warp[0, 2],
        warp[1, 0] * x + warp[1, 1] * y + warp[1, 2],
    )


@kernel(fastmath=True)
def warped(
    picture: np.ndarray, warp: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The picture's values where ``warp`` takes a grid, and 1 where that is well inside both."""
    values, mask = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    margin = 0.9 * np.hypot(warp[0, 0], warp[1, 0])  # A pixel, less what rounding may take.
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            u, v = moved(warp, x, y)
            if min(u, v, picture.shape[1] - 1 - u, picture.shape[0] - 1 - v) >= margin:
                values[y, x], mask[y, x] = interpolated(picture, u, v), 1
    return values, mask
