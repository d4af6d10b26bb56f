"""Plain versions of the descriptors, which tests check against and benchmarks race against."""

from functools import cache

import numpy as np
from scipy import fft
from skimage import color


@cache
def _gist_tables(n, n_blocks, orientations, dtype):
    cycles = np.fft.fftfreq(n + 10, 1 / (n + 10))
    low_pass = np.exp(-(cycles[:, None] ** 2 + cycles[: (n + 10) // 2 + 1] ** 2) * np.log(2) / 16)
    fy, fx = np.meshgrid(np.fft.fftfreq(n), np.fft.fftfreq(n), indexing="ij")
    filters = []
    for scale, count in enumerate(orientations):
        for j in range(count):
            angle = (np.arctan2(fy, fx) + np.pi * j / count + np.pi) % (2 * np.pi) - np.pi
            radial = 3.5 * (np.hypot(fx, fy) / (0.3 / 1.85**scale) - 1) ** 2
            filters.append(np.exp(-radial - 2 * np.pi * count**2 / 64 * angle**2))
    filters = np.array(filters)
    filters[filters < 1e-15] = 0  # Subnormal numbers would slow float32 down.
    edges = np.arange(n_blocks + 1) * n // n_blocks
    cells = (edges[:-1, None] <= np.arange(n)) & (np.arange(n) < edges[1:, None])
    cells = cells / cells.sum(axis=1, keepdims=True)
    return low_pass.astype(dtype), filters.astype(dtype), cells.astype(dtype)


def gist(pixels, n_blocks=4, orientations=(8, 8, 4), dtype=np.float64):
    """GIST of a stack of square images, (image, row, column, channel), with batched scipy.fft."""
    low_pass, filters, cells = _gist_tables(pixels.shape[1], n_blocks, orientations, dtype)

    def blur(x):
        return fft.irfft2(fft.rfft2(x) * low_pass, x.shape[-2:])

    x = np.log1p(np.moveaxis(pixels, -1, 1).astype(dtype, order="C"))
    x = np.pad(x, [(0, 0), (0, 0), (5, 5), (5, 5)], "symmetric")
    x -= blur(x)
    x /= 0.2 + np.sqrt(np.abs(blur(x.mean(axis=1, keepdims=True) ** 2)))
    spectrum = fft.fft2(x[..., 5:-5, 5:-5])
    means = [cells @ np.abs(fft.ifft2(spectrum * g, overwrite_x=True)) @ cells.T for g in filters]
    return np.stack(means, axis=2).swapaxes(-1, -2).reshape(len(pixels), -1)


def color_histogram(rgb, bins=8, color_space="lab"):
    """The colour histogram of one uint8 image, with scikit-image and ``histogramdd``."""
    if color_space == "lab":
        values, ranges = color.rgb2lab(rgb), [(0, 100), (-87, 99), (-108, 95)]
    elif color_space == "hsv":
        # Many colours lie exactly on an edge, where rounding would choose the bin.
        values, ranges = np.minimum(color.rgb2hsv(rgb) + 1e-9, 1), [(0, 1)] * 3
    else:
        values, ranges = rgb, [(0, 256)] * 3
    return np.histogramdd(values.reshape(-1, 3), bins, ranges)[0].ravel() / (rgb.size // 3)
