"""Bags of visual words: local descriptors, counted against a k-means vocabulary."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from .._utils import (
    Seed,
    centre_scorer,
    check_choice,
    check_number,
    group_sums,
    kmeans,
    nearest_centres,
    one_blas_thread,
    signed_root,
    unit_rows,
)
from ..images import ImageLike, Samples, check_images
from ._base import ImageTransformer
from ._local_features import KINDS, LocalFeatures, custom_features
from ._vocabulary import principal_axes, sample_descriptors

DENSE_DIMENSIONS = 23  # The search for the nearest word appends a 1, which makes 24 columns.
CUSTOM_IMAGE_SIZE = 1024
MAX_FIT_IMAGES = 1000
MAX_BINS = 2**20
KMEANS_ITERATIONS = 10


class BoVWTransformer(ImageTransformer):
    """Describe an image by the visual words that its local features are nearest to.

    Parameters
    ----------
    n_words : int, default=2000
        Size of the vocabulary. For VLAD, 64 is usual.
    local_features : {"dense", "surf", "sift"} or callable, default="dense"
        ``"dense"`` is RootSIFT on a grid, reduced by PCA. ``"surf"`` is SURF at its interest
        points, as in Deselaers and Ferrari, and needs the extra ``surf``. ``"sift"`` is
        scikit-image's SIFT at its keypoints. A callable takes RGB pixels (uint8) and returns an
        array with one descriptor a row, or a tuple of that and their (x, y) in pixels.
    encoding : {"histogram", "vlad"}, default="histogram"
        The share of each word, which sums to 1; or the summed residuals from each word, signed and
        of unit length. An image without local features gives zeros.
    pyramid_levels : int, default=1
        1 encodes the whole image, 2 adds its 2 x 2 parts, 3 its 4 x 4 parts, and so on. The levels
        are weighted as in Lazebnik et al. (2006).
    image_size : int or None, default=None
        The side of the square that dense features come from (64), the longer side for keypoints
        (192), or the limit on the longer side for a callable (1024).
    max_descriptors : int, default=100_000
        The most descriptors that k-means sees. They come from at most 1,000 images.
    image_shape : tuple of int or None, default=None
        The shape of one image, if ``X`` holds flattened rows.
    random_state : int, RandomState or None, default=None
        Seeds the sample and k-means.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    vocabulary_ : ndarray of shape (``n_words_``, n_dimensions)
        The words.
    n_words_ : int
        ``n_words``, or the number of distinct descriptors if that is less. The columns of the
        missing words are zero.
    components_ : ndarray of shape (n_dimensions, 128) or None
        The directions that dense descriptors are reduced to.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((3, 40, 50))
    >>> words = BoVWTransformer(n_words=20, random_state=0).fit_transform(images)
    >>> words.shape, bool(np.allclose(words.sum(axis=1), 1))
    ((3, 20), True)
    """

    def __init__(
        self,
        n_words: int = 2000,
        local_features: str | Callable[[np.ndarray], Any] = "dense",
        encoding: str = "histogram",
        *,
        pyramid_levels: int = 1,
        image_size: int | None = None,
        max_descriptors: int = 100_000,
        image_shape: Sequence[int] | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_words = n_words
        self.local_features = local_features
        self.encoding = encoding
        self.pyramid_levels = pyramid_levels
        self.image_size = image_size
        self.max_descriptors = max_descriptors
        self.image_shape = image_shape
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @one_blas_thread()  # Rounding depends on the threads, and would change the k-means result.
    def fit(self, X: Samples, y: object = None) -> Self:
        """Learn the vocabulary from a bounded sample of the images ``X``. ``y`` is ignored."""
        self._check_parameters()
        random_state = check_random_state(self.random_state)
        samples = sample_descriptors(
            lambda image: self._local_features(image)[0],
            check_images(X, self.image_shape),
            n_images=MAX_FIT_IMAGES,
            n_descriptors=self.max_descriptors,
            random_state=random_state,
            n_jobs=self.n_jobs,
        )
        samples = [sample for sample in samples if len(sample)]
        if not samples:
            raise ValueError(
                "No local descriptors were found in these images, so there are no words to learn. "
                "Use images with more detail, or local_features='dense'."
            )
        for sample in samples:
            _check_width(sample, samples[0].shape[1])
        descriptors = np.concatenate(samples)[: self.max_descriptors]
        self.components_: np.ndarray | None = None
        if self.local_features == "dense":
            axes = principal_axes(descriptors, DENSE_DIMENSIONS)[1]
            self.components_ = np.ascontiguousarray(axes.T, np.float32)
            descriptors = descriptors @ self.components_.T
        # The search for the nearest word uses dot products, which are accurate only if centred.
        self.mean_ = descriptors.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.vocabulary_ = self.mean_ + kmeans(
            descriptors - self.mean_,
            self.n_words,
            max_iter=KMEANS_ITERATIONS,
            random_state=random_state,
            n_jobs=self.n_jobs,
        )
        self.n_words_ = len(self.vocabulary_)
        return self

    @property
    def _n_features_out(self) -> int:
        n_dimensions = self.vocabulary_.shape[1]
        return self._n_bins * (n_dimensions if self.encoding == "vlad" else 1)

    @property
    def _n_bins(self) -> int:
        return self.n_words * (4**self.pyramid_levels - 1) // 3

    def _check_parameters(self) -> None:
        check_number(self.n_words, "n_words", 1, 100_000)
        check_number(self.pyramid_levels, "pyramid_levels", 1, 5)
        check_number(self.max_descriptors, "max_descriptors", 1, 10**8)
        if self._n_bins > MAX_BINS:
            raise ValueError(
                f"These n_words and pyramid_levels give {self._n_bins:,} bins, and the limit is "
                f"{MAX_BINS:,}. Lower one of them."
            )
        largest = 512 if self.local_features == "dense" else 8192
        check_number(self.image_size, "image_size", 16, largest, also=[None])
        if not callable(self.local_features):
            check_choice(self.local_features, "local_features, unless it is a callable,", KINDS)
        check_choice(self.encoding, "encoding", ("histogram", "vlad"))

    def _local_features(self, image: ImageLike) -> LocalFeatures:
        if callable(self.local_features):
            return custom_features(self.local_features, image, self.image_size or CUSTOM_IMAGE_SIZE)
        extract, default_size = KINDS[self.local_features]
        return extract(image, self.image_size or default_size)

    @one_blas_thread()  # Rounding can change the word of a descriptor that lies between two.
    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        words = self.vocabulary_ - self.mean_
        scorer = centre_scorer(words)
        rows = np.zeros((len(images), self._n_features_out), np.float32)
        # Images are encoded one by one, so that rounding cannot make a row depend on its batch.
        for row, image in zip(rows, images, strict=True):
            descriptors, positions = self._local_features(image)
            if not len(descriptors):
                continue
            if self.components_ is not None:
                descriptors = descriptors @ self.components_.T
            _check_width(descriptors, words.shape[1])
            descriptors = descriptors - self.mean_
            nearest = nearest_centres(descriptors, scorer)
            residuals = descriptors - words[nearest] if self.encoding == "vlad" else None
            row[:] = self._encode(nearest, residuals, positions)
        return rows

    def _encode(
        self, nearest: np.ndarray, residuals: np.ndarray | None, positions: np.ndarray | None
    ) -> np.ndarray:
        levels = []
        for level in range(self.pyramid_levels):
            weight = 2.0 ** (max(level, 1) - self.pyramid_levels)
            cells = _pyramid_cells(positions, 2**level) if level else 0
            bins, n_bins = nearest + self.n_words * cells, self.n_words * 4**level
            if residuals is None:
                levels.append(np.bincount(bins, minlength=n_bins) * (weight / len(nearest)))
            else:
                # This is intra-normalisation, word by word (Arandjelović and Zisserman, 2013).
                sums = unit_rows(signed_root(group_sums(residuals, bins, n_bins)))
                levels.append(unit_rows(sums.ravel()) * weight**0.5)
        return np.concatenate(levels)


def _pyramid_cells(positions: np.ndarray | None, side: int) -> np.ndarray:
    """The row-major index of each position's cell in a ``side`` x ``side`` grid."""
    if positions is None:
        raise ValueError(
            "A spatial pyramid needs each descriptor's position. Let local_features return "
            "(descriptors, positions), or set pyramid_levels=1."
        )
    column, row = np.clip(positions * side, 0, side - 1).astype(np.intp).T
    return row * side + column


def _check_width(descriptors: np.ndarray, expected: int) -> None:
    if descriptors.shape[1] != expected:
        raise ValueError(
            f"local_features gave descriptors of length {descriptors.shape[1]} and of length "
            f"{expected}. All images need the same length."
        )
