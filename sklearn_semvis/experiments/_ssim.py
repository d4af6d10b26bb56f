"""The structural similarity (Wang et al., 2004) of every pair of images.

The settings are scikit-image's defaults: 7 x 7 uniform windows that lie inside the image, and
sample covariance. Three things make all pairs cheap:

- Each image's window sums and variances are computed once. Only Σxy depends on the pair.
- Images are interleaved in blocks, so that one vector compares an image with many partners.
- Pixels are integers and every window sum is under 2²⁴, so running sums in float32 are exact.
"""

from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numba.extending import intrinsic
from numpy.typing import ArrayLike, NDArray

from .._utils import LANES, Array, Total, aligned_empty, emitted, kernel, loop, parallel_map

# X is split into bands of this many pixels, whose statistics (24 bytes a pixel) fit in the cache.
BAND_PIXELS = 2**17

WINDOW = 7
AREA = WINDOW * WINDOW
# This many images are interleaved. With two vectors, each broadcast value is used twice.
BLOCK = 2 * LANES
PARTS = range(0, BLOCK, LANES)

# The stabilising constants of Wang's eq. 13, for window sums in place of means. Both of its
# fractions have their numerator and denominator halved.
HALF_C1 = (0.01 * 255) ** 2 * AREA * AREA / 2
HALF_C2 = (0.03 * 255) ** 2 * AREA * (AREA - 1) / 2

# Six terms are stored for each pixel. The first is its value. The others describe the window that
# ends there: its sum; the integers for which sum = 49 * mean + remainder; and this image's parts of
# the denominators of the luminance term and of the contrast term.
N_TERMS = 6
PIXEL, SUM, MEAN, REMAINDER, LUMINANCE, CONTRAST = range(N_TERMS)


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
    array([[ 1.  , -0.96]], dtype=float32)
    """
    left = _check_stack(X)
    right = left if Y is None else _check_stack(Y)
    if left.shape[1:] != right.shape[1:]:
        raise ValueError(
            f"SSIM compares images of one shape, but X has {left.shape[1:]} and Y has "
            f"{right.shape[1:]}. Resize them first."
        )
    if len(left) < len(right):  # The work is divided along X.
        return np.ascontiguousarray(pairwise_ssim(right, left, n_jobs=n_jobs).T)
    similarity = np.zeros((len(left), len(right)), np.float32)
    height, width, n_channels = left.shape[1:]
    n_windows = (height - WINDOW + 1) * (width - WINDOW + 1) * n_channels
    # A thread takes one band at a time. If Y is X, only the upper triangle is computed, so bands
    # differ in cost, and more of them are needed to balance the load.
    n_bands = effective_n_jobs(n_jobs) * (4 if Y is None else 1)
    step = BLOCK * max(1, min(BAND_PIXELS // (height * width), -(-len(left) // n_bands)) // BLOCK)

    def add_band(top: int) -> None:
        first = top if Y is None else 0
        for channel in range(n_channels):
            planes = left[top : top + step, :, :, channel]
            # The transposition makes each image's row contiguous, as the kernel reads it.
            band = [
                np.ascontiguousarray(block_terms(part)[..., : len(part)].transpose(0, 3, 1, 2))
                for part in np.split(planes, range(BLOCK, len(planes), BLOCK))
            ]
            for j in range(first, len(right), BLOCK):
                partners = block_terms(right[j : j + BLOCK, :, :, channel])
                needed = band[: (j - top) // BLOCK + 1] if Y is None else band
                sums = np.concatenate([sum_windows(block, partners) for block in needed])
                tile = similarity[top : top + len(sums), j : j + BLOCK]
                tile += sums[:, : tile.shape[1]] / n_windows

    parallel_map(add_band, range(0, len(left), step), n_jobs=n_jobs)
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


def block_terms(planes: np.ndarray) -> np.ndarray:
    """One channel of up to BLOCK images, as (1 + height, term, width, BLOCK). Row 0 is zero."""
    shape = (1 + planes.shape[1], N_TERMS, planes.shape[2], BLOCK)
    terms = aligned_empty(shape, np.dtype(np.float32))
    terms.fill(0)
    terms[1:, PIXEL, :, : len(planes)] = planes.transpose(1, 2, 0)
    _fill_terms(terms.reshape(len(terms), N_TERMS, -1))
    return terms


@kernel()
def _fill_terms(terms: np.ndarray) -> None:
    line, reach = terms.shape[2], (WINDOW - 1) * BLOCK
    # These are running sums over the last WINDOW rows of each column.
    sums, squares = np.zeros(line, np.float32), np.zeros(line, np.float32)
    for row in range(1, len(terms)):
        new, old = terms[row, PIXEL], terms[max(row - WINDOW, 0), PIXEL]
        for k in range(line):
            sums[k] += new[k] - old[k]
            squares[k] += new[k] * new[k] - old[k] * old[k]
        out = terms[row]
        for k in range(line - reach):
            total = square = np.float32(0)
            for column in range(WINDOW):
                total += sums[k + column * BLOCK]
                square += squares[k + column * BLOCK]
            total_squared = np.float64(total) ** 2
            out[SUM, k + reach] = total
            out[MEAN, k + reach] = mean = np.floor(total * np.float32(1 / AREA))
            out[REMAINDER, k + reach] = total - np.float32(AREA) * mean
            out[LUMINANCE, k + reach] = (total_squared + HALF_C1) / 2
            out[CONTRAST, k + reach] = (AREA * np.float64(square) - total_squared + HALF_C2) / 2


@kernel()
def sum_windows(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """SSIM summed over one channel's windows, as (images of x, BLOCK).

    ``y`` is from :func:`block_terms`, and ``x`` is the same as (1 + height, image, term, width).
    """
    n_rows, n_images, _, width = x.shape
    totals = np.zeros(n_images * BLOCK, np.float64)
    row_totals = np.empty((n_images, BLOCK), np.float32)
    products = np.zeros((n_images, width, BLOCK), np.float32)  # This is Σxy of each column.
    for row in range(1, n_rows):
        leaving = max(row - WINDOW, 0)
        _slide_down(x[row], x[leaving], y[row], y[leaving], products)
        if row >= WINDOW:
            _sum_along(x[row], y[row], products, row_totals)
            flat = row_totals.ravel()
            for k in range(len(totals)):
                totals[k] += flat[k]
    return totals.reshape(n_images, BLOCK)


@intrinsic
def _slide_down(_: Any, x_new: Any, x_old: Any, y_new: Any, y_old: Any, products: Any) -> Any:
    """Add the products of one row of pixels to the columns' sums, and take off those of another."""

    def write(
        builder: Any, x_new: Array, x_old: Array, y_new: Array, y_old: Array, products: Array
    ) -> None:
        n_images, width, _ = products.shape
        with loop(builder, n_images) as i, loop(builder, width) as c:
            new, old = (x.broadcast(i * width * N_TERMS + c) for x in (x_new, x_old))
            for part in PARTS:
                at, column = c * BLOCK + part, (i * width + c) * BLOCK + part
                products[column] = products[column] + new * y_new[at] - old * y_old[at]

    return emitted(write, x_new, x_old, y_new, y_old, products)


@intrinsic
def _sum_along(_: Any, x: Any, y: Any, products: Any, out: Any) -> Any:
    """Sum SSIM over one row of windows."""

    def write(builder: Any, x: Array, y: Array, products: Array, out: Array) -> None:
        n_images, width, _ = products.shape
        with loop(builder, n_images) as i:
            sums_xy, ssims = ({part: Total(builder) for part in PARTS} for _ in range(2))
            for part in PARTS:
                for column in range(WINDOW - 1):
                    sums_xy[part].add(products[(i * width + column) * BLOCK + part])
            with loop(builder, width - (WINDOW - 1)) as first:
                last = first + (WINDOW - 1)
                own = [x.broadcast((i * N_TERMS + term) * width + last) for term in range(N_TERMS)]
                for part in PARTS:
                    other = [y[(width * term + last) * BLOCK + part] for term in range(N_TERMS)]
                    sums_xy[part].add(products[(i * width + last) * BLOCK + part])
                    # 49 Σxy - Σx Σy would lose its digits on flat, bright windows. Splitting Σx
                    # into 49 * mean + remainder makes the large subtraction exact.
                    excess = sums_xy[part].get() - own[MEAN] * other[SUM]
                    covariance = excess * AREA + (-own[REMAINDER] * other[SUM] + HALF_C2)
                    numerator = (own[SUM] * other[SUM] + HALF_C1) * covariance
                    luminance, contrast = (own[t] + other[t] for t in (LUMINANCE, CONTRAST))
                    ssims[part].add(numerator / (luminance * contrast))
                    sums_xy[part].add(-products[(i * width + first) * BLOCK + part])
            for part in PARTS:
                out[i * BLOCK + part] = ssims[part].get()

    return emitted(write, x, y, products, out)
