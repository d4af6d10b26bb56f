"""Joint histograms of colour."""

from collections.abc import Sequence

import numpy as np

from .._utils import check_choice, check_number, kernel, read_only
from ..images import ImageLike, read_image
from ._base import ImageTransformer

MAX_BINS = 64
SPACES = "lab", "rgb", "hsv"
LAB, RGB, HSV = range(3)
# This is the bounding box of the sRGB gamut. The customary -128 to 128 would leave more bins empty,
# and put grey where four bins meet, so that the slightest noise would change its bin.
LAB_RANGES = ((0, 100), (-87, 99), (-108, 95))
CHUNK = 640  # Pixels are converted in chunks that fit in the cache, by loops that vectorise.
# Consecutive pixels are counted in separate partial histograms. They often share a bin, and each
# increment of one counter would have to wait for the previous one.
N_HISTOGRAMS = 4

_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)
_XYZ_FROM_RGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65_WHITE = np.array([[0.95047], [1.0], [1.08883]])
LINEAR = _LINEAR.astype(np.float32)
TO_XYZ = (_XYZ_FROM_RGB / _D65_WHITE).astype(np.float32)
LAB_LOW = np.min(LAB_RANGES, axis=1).astype(np.float32)
LAB_SPAN = np.ptp(LAB_RANGES, axis=1).astype(np.float32)

f32 = np.float32  # A bare Python number would widen numba's arithmetic to float64.


class ColorHistTransformer(ImageTransformer):
    """The share of an image's pixels in each cell of a grid over a colour space.

    Every pixel counts, at the image's own size. Rows sum to 1, and are ordered as
    ``numpy.histogramdd(...).ravel()`` is. There is nothing to fit.

    Parameters
    ----------
    bins : int, default=8
        Equal bins along each of the three axes, from 1 to 64. A row has ``bins ** 3`` values.
    color_space : {"lab", "rgb", "hsv"}, default="lab"
        ``"lab"`` is CIELAB under D65, with bins over the colours that sRGB can show: L from 0 to
        100, a from -87 to 99 and b from -108 to 95. The others are binned over their whole range.
    n_jobs : int, default=None
        The number of threads. -1 means one for each core.
    image_shape : tuple of int, default=None
        (height, width) or (height, width, channels), if each image is a flattened row.
    verbose : bool, default=False
        Whether to show a progress bar.

    Notes
    -----
    The customary LAB range of -128 to 128 would put grey on the corner of four cells, where
    compression noise moves it from one to another. LAB and HSV are as ``skimage.color`` gives them.

    Examples
    --------
    >>> black_and_white = np.eye(8)
    >>> ColorHistTransformer(bins=2, color_space="rgb").transform([black_and_white]).tolist()
    [[0.875, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.125]]
    """

    def __init__(
        self,
        bins: int = 8,
        color_space: str = "lab",
        n_jobs: int | None = None,
        *,
        image_shape: Sequence[int] | None = None,
        verbose: bool = False,
    ) -> None:
        self.bins = bins
        self.color_space = color_space
        self.n_jobs = n_jobs
        self.image_shape = image_shape
        self.verbose = verbose

    def _check_parameters(self) -> None:
        check_number(self.bins, "bins", 1, MAX_BINS)
        check_choice(self.color_space, "color_space", SPACES)

    @property
    def _n_features_out(self) -> int:
        return int(self.bins) ** 3

    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        rows = np.empty((len(images), self._n_features_out), np.float32)
        counts = np.zeros((N_HISTOGRAMS, self._n_features_out), np.uint32)
        space, bins = SPACES.index(self.color_space), f32(self.bins)
        for row, image in zip(rows, images, strict=True):
            _count(read_only(read_image(image).reshape(-1)), space, bins, LINEAR, counts, row)
        return rows


@kernel(fastmath={"contract"})
def _count(
    values: np.ndarray,
    space: int,
    bins: np.float32,
    linear: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each cell's share of the pixels. ``counts`` is zero before and afterwards.

    The table ``linear`` is an argument, because LLVM would read a constant one with slow gathers.
    """
    cells, scratch = np.empty(CHUNK, np.uint32), np.empty((6, CHUNK), np.float32)
    for start in range(0, len(values), 3 * CHUNK):
        chunk = values[start : start + 3 * CHUNK]
        n = len(chunk) // 3
        if space == LAB:
            _lab_cells(chunk, bins, linear, scratch, cells)
        elif space == HSV:
            _hsv_cells(chunk, bins, cells)
        else:
            scale = bins / f32(256)
            for i in range(n):
                r, g, b = f32(chunk[3 * i]), f32(chunk[3 * i + 1]), f32(chunk[3 * i + 2])
                cells[i] = _cell(r * scale, g * scale, b * scale, bins)
        for i in range(n // N_HISTOGRAMS):
            for histogram in range(N_HISTOGRAMS):
                counts[histogram, cells[N_HISTOGRAMS * i + histogram]] += 1
        for i in range(n - n % N_HISTOGRAMS, n):
            counts[0, cells[i]] += 1
    for cell in range(len(out)):
        total = 0
        for histogram in range(N_HISTOGRAMS):
            total += counts[histogram, cell]
            counts[histogram, cell] = 0
        out[cell] = total / (len(values) // 3)


@kernel(inline="always")
def _cell(first: np.float32, second: np.float32, third: np.float32, bins: np.float32) -> np.int32:
    """The flat index of a cell, from three coordinates in bins. The top edge is in the last bin."""
    last = bins - f32(1)
    i, j, k = np.trunc(min(first, last)), np.trunc(min(second, last)), np.trunc(min(third, last))
    return np.int32((i * bins + j) * bins + k)


@kernel(inline="always")
def _lab_curve(t: np.float32) -> np.float32:
    """CIELAB's cube root, which is linear near 0. A library's ``cbrt`` would not vectorise."""
    # Dividing the bits by -3 gives r ≈ t^(-1/3). With e = 1 - t r³, which is within 0.11 of zero,
    # the root is t r² (1 - e)^(-2/3), and seven terms of the binomial series reach float32's limit.
    r = np.int32(f32(0x54A2FA8C) - f32(f32(t).view(np.int32)) * f32(1 / 3)).view(np.float32)
    rough = t * r * r
    e = f32(1) - rough * r
    tail = f32(40 / 81) + e * (f32(110 / 243) + e * (f32(308 / 729) + e * f32(2618 / 6561)))
    root = rough + rough * e * (f32(2 / 3) + e * (f32(5 / 9) + e * tail))
    return root if t > f32(0.008856) else f32(7.787) * t + f32(16 / 116)


@kernel(inline="always")
def _lab_cells(
    chunk: np.ndarray, bins: np.float32, linear: np.ndarray, scratch: np.ndarray, cells: np.ndarray
) -> None:
    n, channels, nonlinear = len(chunk) // 3, scratch[:3], scratch[3:]
    scale_l, scale_a, scale_b = bins / LAB_SPAN[0], bins / LAB_SPAN[1], bins / LAB_SPAN[2]
    for i in range(n):
        channels[0, i] = linear[chunk[3 * i]]
        channels[1, i] = linear[chunk[3 * i + 1]]
        channels[2, i] = linear[chunk[3 * i + 2]]
    for axis in range(3):
        red, green, blue = TO_XYZ[axis, 0], TO_XYZ[axis, 1], TO_XYZ[axis, 2]
        for i in range(n):
            mixed = red * channels[0, i] + green * channels[1, i] + blue * channels[2, i]
            nonlinear[axis, i] = _lab_curve(mixed)
    for i in range(n):
        x, y, z = nonlinear[0, i], nonlinear[1, i], nonlinear[2, i]
        lightness = max(f32(116) * y - f32(16) - LAB_LOW[0], f32(0)) * scale_l
        green_red = (f32(500) * (x - y) - LAB_LOW[1]) * scale_a
        blue_yellow = (f32(200) * (y - z) - LAB_LOW[2]) * scale_b
        cells[i] = _cell(lightness, green_red, blue_yellow, bins)


@kernel(inline="always")
def _hsv_cells(chunk: np.ndarray, bins: np.float32, cells: np.ndarray) -> None:
    # Each coordinate is one division of whole numbers, so a colour on an edge is binned exactly.
    for i in range(len(chunk) // 3):
        r, g, b = f32(chunk[3 * i]), f32(chunk[3 * i + 1]), f32(chunk[3 * i + 2])
        top = max(r, g, b)
        spread = top - min(r, g, b)
        if top == r:
            sixths = g - b if g >= b else g - b + f32(6) * spread
        else:
            sixths = b - r + f32(2) * spread if top == g else r - g + f32(4) * spread
        hue = sixths * bins / max(f32(6) * spread, f32(1))
        cells[i] = _cell(hue, spread * bins / max(top, f32(1)), top * bins / f32(255), bins)
