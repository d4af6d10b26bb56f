"""Fisher vectors of edges and colours, with their positions in the image."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._utils import Seed, check_number, one_blas_thread
from ..images import ImageLike, Samples, check_images, read_image
from ._base import ImageTransformer
from ._cues import CUES
from ._mixture import Mixture, moments, symmetric_axes, with_squares
from ._vocabulary import sample_descriptors

MAX_FIT_IMAGES, MAX_FIT_DESCRIPTORS = 500, 50_000
CENTRE_BIAS = 6  # A descriptor at distance r from the centre has the weight exp(-CENTRE_BIAS r²).
ALIGNMENT_STRENGTH = 0.7  # 0 keeps the positions, and 1 standardises them by the contrast.
_MIN_CONTRAST, _MIN_SPREAD = 1e-4, 0.05


class FisherVectorTransformer(ImageTransformer):
    """Describe an image by how its edges and colours deviate from a Gaussian mixture.

    This is the descriptor of :func:`make_semantic_distance`. Each cue has a Gaussian mixture over
    dense local descriptors and their positions, and gives a normalised Fisher vector (Sánchez et
    al., 2013). Rows are signed: compare them by cosine, after centring.

    Parameters
    ----------
    n_words : int, default=192
        Gaussians for the edges. Each other cue has a fixed share of that.
    cues : tuple of {"edges", "regions", "patches"}, default=all three
        Fine gradients; coarser gradients with the colours between them; and colour patches.
    image_size : int, default=96
        Images are resized to a square of this side.
    mirror_weight : float, default=0.7
        The weight of the edge columns that change sign in a mirror. With 0 they are left out, and
        an image equals its mirror image; with 1, left and right count in full.
    image_shape : tuple of int or None, default=None
        The shape of one image, if ``X`` holds flattened rows.
    random_state : int, RandomState or None, default=None
        Seeds the sample and the mixtures.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    edges_axes_, edges_centre_, edges_signs_, edges_mixture_ : ndarray
        The cue's PCA, each axis's sign in a mirror, and the Gaussians (weight, means, variances).
        The other cues have the same.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((96, 96, 3))
    >>> fisher = FisherVectorTransformer(8, mirror_weight=0, random_state=0).fit([image])
    >>> row, mirrored = fisher.transform([image, image[:, ::-1]])
    >>> bool(np.allclose(row, mirrored, atol=1e-3))
    True
    """

    _batch_size = 16

    def __init__(
        self,
        n_words: int = 192,
        *,
        cues: Sequence[str] = ("edges", "regions", "patches"),
        image_size: int = 96,
        mirror_weight: float = 0.7,
        image_shape: Sequence[int] | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_words = n_words
        self.cues = cues
        self.image_size = image_size
        self.mirror_weight = mirror_weight
        self.image_shape = image_shape
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @one_blas_thread()  # Rounding depends on the threads, and would change the k-means result.
    def fit(self, X: Samples, y: object = None) -> Self:
        """Learn the mixtures from at most 500 of the images ``X``. ``y`` is ignored."""
        self._check_parameters()
        images = check_images(X, self.image_shape)
        for name in self.cues:
            self._fit_cue(name, images)
        return self

    def symmetric_blocks(self) -> list[slice]:
        """Each cue's columns that are invariant to a horizontal flip. All others come last."""
        check_is_fitted(self)
        mixtures = [getattr(self, f"{name}_mixture_") for name in self.cues]
        ends = np.cumsum([0, *(mixture[:, 1:].size // 2 for mixture in mixtures)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @property
    def _n_features_out(self) -> int:
        blocks = zip(self.cues, self.symmetric_blocks(), strict=True)
        return sum(
            (b.stop - b.start) * (1 + self._has_antisymmetric_part(name)) for name, b in blocks
        )

    def _has_antisymmetric_part(self, name: str) -> bool:
        """Whether the cue keeps the columns that a flip negates. Only edges gain from them."""
        return name == "edges" and bool(self.mirror_weight)

    def _check_parameters(self) -> None:
        check_number(self.n_words, "n_words", 2, 1024)
        check_number(self.image_size, "image_size", 24, 384)
        check_number(self.mirror_weight, "mirror_weight", 0.0, 1.0)
        cues = self.cues if isinstance(self.cues, list | tuple) else ()
        if not cues or sum(name in cues for name in CUES) != len(cues):
            raise ValueError(f"cues must be a tuple of some of {tuple(CUES)}, not {self.cues!r}.")

    def _planes(self, image: ImageLike) -> np.ndarray:
        pixels = read_image(image, size=self.image_size).transpose(2, 0, 1)
        return np.multiply(pixels, np.float32(1 / 255), order="C")

    def _fit_cue(self, name: str, images: Sequence[ImageLike]) -> None:
        cue, random_state = CUES[name], check_random_state(self.random_state)
        positions = cue.positions(self.image_size) * np.float32(cue.position_scale)
        samples = sample_descriptors(
            lambda image: np.hstack([cue.descriptors(self._planes(image)), positions]),
            images,
            n_images=MAX_FIT_IMAGES,
            n_descriptors=MAX_FIT_DESCRIPTORS,
            random_state=random_state,
            n_jobs=self.n_jobs,
        )
        descriptors, places = np.split(np.vstack(samples), [-2], axis=1)
        mean, axes, signs = symmetric_axes(
            descriptors, cue.mirror(), cue.n_dimensions, cue.whitening
        )
        signs = np.append(signs, np.array([-1, 1], np.float32))  # A flip negates x, and keeps y.
        points = np.hstack([(descriptors - mean) @ axes, places])
        n_pairs = max(1, round(self.n_words * cue.word_share / 2))
        mixture = np.hstack(Mixture.fit(points, signs, n_pairs, random_state))
        learned = {"axes": axes, "centre": mean @ axes, "signs": signs, "mixture": mixture}
        for part, array in learned.items():
            setattr(self, f"{name}_{part}_", np.ascontiguousarray(array))

    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        planes = [self._planes(image) for image in images]
        total = sum(CUES[name].weight for name in self.cues)
        symmetric, antisymmetric = [], []
        for name in self.cues:
            even, odd = self._encode(name, planes)
            scale = (CUES[name].weight / total) ** 0.5
            symmetric.append(even * np.float32(scale))
            if self._has_antisymmetric_part(name):
                antisymmetric.append(odd * np.float32(scale * self.mirror_weight))
        return np.hstack(symmetric + antisymmetric)

    def _encode(self, name: str, planes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        cue = CUES[name]
        axes, centre, signs, table = (
            getattr(self, f"{name}_{part}_") for part in ("axes", "centre", "signs", "mixture")
        )
        mixture = Mixture(*np.split(table, [1, 1 + len(signs)], axis=1))
        scorer, positions = mixture.scorer(), cue.positions(self.image_size).T.copy()
        points = np.empty((len(signs), positions.shape[1]), np.float32)
        sums = []
        for image in planes:  # One image's arrays fit in the processor's cache.
            descriptors = cue.descriptors(image)
            places, weights = positions, np.ones(len(descriptors), np.float32)
            if cue.weighted_by_contrast:
                contrast = np.square(np.einsum("ij,ij->i", descriptors, descriptors))
                places, weights = _align_to_contrast(positions, contrast), contrast + _MIN_CONTRAST
            np.subtract(axes.T @ descriptors.T, centre[:, None], out=points[:-2])
            points[-2:] = places * cue.position_scale
            weights *= np.exp(-CENTRE_BIAS * np.sum(places**2, axis=0))
            sums.append(moments(scorer, with_squares(points), weights))
        return mixture.fisher_vectors(np.stack(sums), signs)


def _align_to_contrast(positions: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Partly standardise the positions by their contrast-weighted mean and standard deviation.

    This makes the descriptor less sensitive to where the object is, and to how large it is.
    """
    mass = contrast**2 + 1e-9
    mass /= mass.sum()
    centre = (positions @ mass)[:, None]
    spread = np.sqrt((positions - centre) ** 2 @ mass + _MIN_SPREAD**2)[:, None]
    stretch = (positions.std() / spread) ** ALIGNMENT_STRENGTH
    return (positions - ALIGNMENT_STRENGTH * centre) * stretch
