"""The GIST descriptor of Oliva and Torralba."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import Bunch

from .._utils import check_number
from ..images import ImageLike, read_image
from ._base import ImageTransformer
from ._gist_kernel import filter_layout, gist

MAX_IMAGE_SIZE = 2048
MAX_FILTERS = 256
PIXELS_PER_BATCH = 2**17


class GISTTransformer(ImageTransformer):
    """GIST: how much texture of each scale and orientation lies in each part of an image.

    The image is resized to a square and its contrast normalised. Each feature is the mean response
    to one Gabor filter, in one colour channel, over one cell of a grid. Features are non-negative,
    and agree with those of LEAR's implementation to 1e-4. There is nothing to fit.

    Parameters
    ----------
    image_size : int, default=32
        The side of the square, from 16 to 2048.
    n_blocks : int, default=4
        The grid has this many cells a side.
    orientations : tuple of int, default=(8, 8, 4)
        The number of orientations at each scale, from fine to coarse.
    color : bool, default=True
        Whether to describe red, green and blue, or else only luma.
    n_jobs : int, default=None
        The number of threads. -1 means one for each core.
    image_shape : tuple of int, default=None
        (height, width) or (height, width, channels), if each image is a flattened row.
    verbose : bool, default=False
        Whether to show a progress bar.

    Notes
    -----
    The first use of an ``image_size`` compiles code for it, which takes a second or two and is
    cached on disk. Multiples of 16 are fastest for their area, and a size with a prime factor above
    19 takes about three times as long as its neighbours.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((2, 48, 64, 3))
    >>> GISTTransformer().transform(images).shape
    (2, 960)
    """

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

    def layout(self) -> Bunch:
        """What each feature stands for.

        Returns
        -------
        layout : Bunch
            ``shape`` is (channels, filters, cell columns, cell rows), to reshape a row with. For
            each filter, ``scales`` counts from the finest, ``frequencies`` is its peak in cycles
            per pixel, and ``angles`` is the direction of its wave, in radians anticlockwise from
            the right as the image is seen. It responds to edges at right angles to that.

        Examples
        --------
        >>> GISTTransformer().layout().shape
        (3, 20, 4, 4)
        """
        self._check_parameters()
        scales, frequencies, angles = filter_layout(self.orientations)
        shape = (3 if self.color else 1, len(scales), self.n_blocks, self.n_blocks)
        return Bunch(shape=shape, scales=scales, frequencies=frequencies, angles=angles)

    def _check_parameters(self) -> None:
        check_number(self.image_size, "image_size", 16, MAX_IMAGE_SIZE)
        check_number(self.n_blocks, "n_blocks", 1, self.image_size)
        if np.ndim(self.orientations) != 1 or not len(self.orientations):
            raise ValueError(
                "orientations must hold a count for each scale, such as (8, 8, 4), "
                f"not {self.orientations!r}."
            )
        for count in self.orientations:
            check_number(count, "Each of orientations", 1, MAX_FILTERS)
        check_number(sum(self.orientations), "The sum of orientations", 1, MAX_FILTERS)
        if not isinstance(self.color, bool | np.bool_):
            raise ValueError(f"color must be True or False, not {self.color!r}.")

    @property
    def _n_features_out(self) -> int:
        return (3 if self.color else 1) * sum(self.orientations) * self.n_blocks**2

    @property
    def _batch_size(self) -> int:  # type: ignore[override]
        return max(4, PIXELS_PER_BATCH // int(self.image_size) ** 2)

    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        size = int(self.image_size)
        pixels = np.empty((len(images), size, size, 3 if self.color else 1), np.uint8)
        for slot, image in zip(pixels if self.color else pixels[..., 0], images, strict=True):
            slot[...] = read_image(image, size=size, grey=not self.color)
        return gist(pixels, int(self.n_blocks), tuple(map(int, self.orientations)))
