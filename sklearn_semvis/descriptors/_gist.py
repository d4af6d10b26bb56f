"""The GIST descriptor of Oliva and Torralba."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from ..images import ImageLike, read_image
from ._base import ImageTransformer
from ._gist_filters import gabor_filters


class GISTTransformer(ImageTransformer):
    """GIST."""

    def __init__(
        self,
        image_size: int = 32,
        n_blocks: int = 4,
        orientations: Sequence[int] = (8, 8, 4),
        color: bool = True,
        n_jobs: int | None = None,
        *,
        image_shape: Sequence[int] | None = None,
        verbose: bool = False,
    ) -> None:
        self.image_size = image_size
        self.n_blocks = n_blocks
        self.orientations = orientations
        self.color = color
        self.n_jobs = n_jobs
        self.image_shape = image_shape
        self.verbose = verbose

    @property
    def _n_features_out(self) -> int:
        return (3 if self.color else 1) * sum(self.orientations) * self.n_blocks**2

    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        n = self.image_size
        x = np.stack([read_image(i, size=n, grey=not self.color) for i in images])
        x = np.moveaxis(x.reshape(len(x), n, n, -1), -1, 1).astype(np.float32)
        x = np.pad(np.log1p(x), [(0, 0), (0, 0), (5, 5), (5, 5)], "symmetric")
        f = np.fft.fftfreq(n + 10, 1 / (n + 10))
        low = np.exp(-(f[:, None] ** 2 + f**2) / (16 / np.log(2))).astype(np.float32)
        x -= fft.ifft2(fft.fft2(x) * low).real
        x /= 0.2 + np.sqrt(np.abs(fft.ifft2(fft.fft2(x.mean(1, keepdims=True) ** 2) * low)))
        spectrum = fft.fft2(x[..., 5:-5, 5:-5])
        edges = np.arange(self.n_blocks + 1) * n // self.n_blocks
        cells = (np.arange(n) >= edges[:-1, None]) & (np.arange(n) < edges[1:, None])
        cells = (cells / cells.sum(1, keepdims=True)).astype(np.float32)
        out = [
            cells @ np.abs(fft.ifft2(spectrum * g)) @ cells.T
            for g in gabor_filters(n, self.orientations)
        ]
        return np.stack(out, 2).swapaxes(-1, -2).reshape(len(x), -1)
