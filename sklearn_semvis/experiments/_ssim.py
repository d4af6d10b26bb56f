"""The structural similarity (Wang et al., 2004) of every pair of images.

The settings are scikit-image's defaults: 7 x 7 uniform windows that lie inside the image, sample
covariance, and the mean over windows and channels. Three things make all pairs cheap:

- Each image's window sums and variances are computed once. Only Σxy belongs to a pair.
- Images are interleaved in blocks, so that one vector compares an image with many partners.
- Pixels are integers and every window sum is under 2²⁴, so running sums in float32 are exact.
"""

from math import prod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._jit import kernel
from .._parallel import parallel_map
from ._lanes import LANES, load, splat, spread, store

WINDOW = 7
AREA = WINDOW * WINDOW
REACH = (WINDOW - 1) * LANES  # From a window's last column back to its first.
ROUNDER = np.float32(2**23)  # Adding and subtracting it rounds to an integer.

# The stabilising constants, for window sums in place of means. Numerator and denominator of both
# factors of Wang's eq. 13 are halved.
HALF_C1 = np.float32((0.01 * 255) ** 2 * AREA * AREA / 2)
HALF_C2 = np.float32((0.03 * 255) ** 2 * AREA * (AREA - 1) / 2)

# An image's terms at one position: the pixel, then for the window that ends there its sum and its
# shares of the two denominators.
# 49 Σxy - Σx Σy cancels badly on flat, bright windows. With Σx split into 49 * mean + rest, both
# integers, the step that cancels is exact.
N_TERMS = 6
PIXEL, SUM, MEAN, REST, LUMINANCE, CONTRAST = range(N_TERMS)


def pairwise_ssim(
    X: ArrayLike, Y: ArrayLike | None = None, *, n_jobs: int | None = None
) -> NDArray[np.float32]:
    """Compute the structural similarity (SSIM) of every pair of images.

    It equals ``skimage.metrics.structural_similarity(x, y, channel_axis=-1)`` to 1e-5.

    Parameters
    ----------
    X : uint8 array of shape (n_x, height, width) or (n_x, height, width, n_channels)
        Images of one size, at least 7 x 7.
    Y : uint8 array of shape (n_y, ...), default=None
        Images of the same size. By default, ``X``.
    n_jobs : int, default=None
        The number of threads.

    Returns
    -------
    ndarray of shape (n_x, n_y)
        Similarities between -1 and 1.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_semvis.experiments import pairwise_ssim
    >>> ramp = np.arange(64, dtype=np.uint8).reshape(8, 8) * 4
    >>> pairwise_ssim([ramp], [ramp, 255 - ramp]).round(2)
    array([[ 1.  , -0.97]], dtype=float32)
    """
    left = _check_stack(X)
    right = left if Y is None else _check_stack(Y)
    if left.shape[1:] != right.shape[1:]:
        raise ValueError(
            f"SSIM compares images of one shape, but X has {left.shape[1:]} and Y has "
            f"{right.shape[1:]}. Resize them first."
        )
    similarity = np.zeros((len(left), len(right)), np.float32)
    height, width, n_channels = left.shape[1:]
    n_windows = (height - WINDOW + 1) * (width - WINDOW + 1) * n_channels
    # Terms take 24 bytes a pixel, so only about 24 MiB of X's are held at a time.
    step = LANES * max(1, 2**20 // (height * width * LANES))

    def add_band(channel: int, top: int) -> None:
        band = range(top, min(top + step, len(left)), LANES)
        blocks = {i: _terms(left[i : i + LANES, :, :, channel]) for i in band}

        def add_columns(j: int) -> None:
            partners = _terms(right[j : j + LANES, :, :, channel])
            for i, block in blocks.items():
                if Y is not None or i <= j:
                    tile = similarity[i : i + LANES, j : j + LANES]
                    tile += _sum_windows(block, len(tile), partners)[:, : tile.shape[1]] / n_windows

        starts = range(top if Y is None else 0, len(right), LANES)
        list(parallel_map(add_columns, starts, n_jobs=n_jobs))

    for channel in range(n_channels):
        for top in range(0, len(left), step):
            add_band(channel, top)
    if Y is None:
        for i in range(len(left)):
            similarity[i + 1 :, i] = similarity[i, i + 1 :]
    return similarity


def _check_stack(images: ArrayLike) -> NDArray[np.uint8]:
    stack = np.asarray(images)
    if stack.dtype != np.uint8 or stack.ndim not in (3, 4) or min(stack.shape[1:3]) < WINDOW:
        raise ValueError(
            f"SSIM needs a stack of uint8 images of at least {WINDOW} x {WINDOW} pixels, shaped "
            f"(n, height, width) or (n, height, width, channels); got {stack.dtype} of shape "
            f"{stack.shape}. sklearn_semvis.images.read_image converts and resizes an image."
        )
    return stack if stack.ndim == 4 else stack[..., None]


def _terms(planes: NDArray[np.uint8]) -> NDArray[np.float32]:
    """One channel of up to LANES images, as (1 + height, term, width, LANES). Row 0 is blank."""
    shape = (1 + planes.shape[1], N_TERMS, planes.shape[2], LANES)
    # Aligned to 64 bytes, so that no vector straddles two cache lines.
    buffer = np.zeros(prod(shape) + 16, np.float32)
    terms = buffer[-buffer.ctypes.data % 64 // 4 :][: prod(shape)].reshape(shape)
    terms[1:, PIXEL, :, : len(planes)] = planes.transpose(1, 2, 0)
    _fill_terms(terms)
    return terms


@kernel()
def _fill_terms(terms: NDArray[np.float32]) -> None:
    line = terms.shape[2] * LANES
    sums, squares = np.zeros(line, np.float32), np.zeros(line, np.float32)  # Down each column.
    for row in range(1, len(terms)):
        new, old = terms[row], terms[max(row - WINDOW, 0)]
        total, square = splat(0), splat(0)
        for at in range(0, line, LANES):
            a, b = load(new, at), load(old, at)
            store(sums, at, load(sums, at) + a - b)
            store(squares, at, load(squares, at) + a * a - b * b)
            total, square = total + load(sums, at), square + load(squares, at)
            if at >= REACH:
                mean = total / AREA + ROUNDER - ROUNDER
                rest = total - AREA * mean
                variance = AREA * (square - mean * total) - rest * total
                store(new, SUM * line + at, total)
                store(new, MEAN * line + at, mean)
                store(new, REST * line + at, rest)
                store(new, LUMINANCE * line + at, (total * total + HALF_C1) * 0.5)
                store(new, CONTRAST * line + at, (variance + HALF_C2) * 0.5)
                total, square = total - load(sums, at - REACH), square - load(squares, at - REACH)


@kernel()
def _sum_windows(x: NDArray[np.float32], n_x: int, y: NDArray[np.float32]) -> NDArray[np.float64]:
    """SSIM summed over one channel's windows, for the first ``n_x`` of ``x`` with all of ``y``."""
    line = x.shape[2] * LANES
    totals = np.zeros((n_x, LANES), np.float64)
    row_total = np.empty(LANES, np.float32)
    products = np.zeros((n_x, line), np.float32)  # Σxy down each column of a window.
    for row in range(1, len(x)):
        gone = max(row - WINDOW, 0)
        x_new, x_old, y_new, y_old = x[row], x[gone], y[row], y[gone]
        first_window = REACH if row >= WINDOW else line
        for i in range(n_x):
            columns = products[i]
            sum_xy, ssim = splat(0), splat(0)
            for at in range(0, line, LANES):
                column = load(columns, at) + spread(x_new, at + i) * load(y_new, at)
                column = column - spread(x_old, at + i) * load(y_old, at)
                store(columns, at, column)
                sum_xy = sum_xy + column
                if at >= first_window:
                    sum_x = spread(x_new, SUM * line + at + i)
                    mean = spread(x_new, MEAN * line + at + i)
                    rest = spread(x_new, REST * line + at + i)
                    sum_y = load(y_new, SUM * line + at)
                    covariance = AREA * (sum_xy - mean * sum_y) + (HALF_C2 - rest * sum_y)
                    place = LUMINANCE * line + at
                    luminance = spread(x_new, place + i) + load(y_new, place)
                    place = CONTRAST * line + at
                    contrast = spread(x_new, place + i) + load(y_new, place)
                    ssim = ssim + (sum_x * sum_y + HALF_C1) * covariance / (luminance * contrast)
                    sum_xy = sum_xy - load(columns, at - REACH)
            store(row_total, 0, ssim)
            for k in range(LANES):
                totals[i, k] += row_total[k]
    return totals
