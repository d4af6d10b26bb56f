"""The structural similarity (Wang et al., 2004) of every pair of images."""

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray

from .._utils import parallel_map
from ._ssim_kernel import BLOCK, WINDOW, block_terms, sum_windows

# X is split into bands of this many pixels, whose statistics (24 bytes a pixel) fit in the cache.
BAND_PIXELS = 2**17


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
