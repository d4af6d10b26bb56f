"""Fisher vectors of edges and colours, with their places in the image."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._utils import check_number, one_blas_thread
from ..images import ImageLike, check_images, read_image
from ._base import ImageTransformer
from ._cues import CUES
from ._mixture import Mixture, moments, symmetric_axes, with_squares
from ._vocabulary import sample_descriptors

MAX_FIT_IMAGES, MAX_FIT_DESCRIPTORS = 500, 50_000
CENTRE_BIAS = 6  # A descriptor counts by exp(-this * its squared distance from the centre).
REFRAMING = 0.7
_LEAST_CONTRAST, _LEAST_SPREAD = 1e-4, 0.05


class FisherVectorTransformer(ImageTransformer):
    """Describe an image by how its edges and colours depart from a vocabulary, place by place.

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
        random_state: int | np.random.RandomState | None = None,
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

    @one_blas_thread()  # k-means would turn a change in rounding into another vocabulary.
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the mixtures from at most 500 of the images ``X``. ``y`` is ignored."""
        self._check_parameters()
        images = check_images(X, self.image_shape)
        for name in self.cues:
            self._fit_cue(name, images)
        return self

    def symmetric_blocks(self) -> list[slice]:
        """For each cue, the columns that a mirror leaves alone. The others follow them all."""
        check_is_fitted(self)
        mixtures = [getattr(self, f"{name}_mixture_") for name in self.cues]
        ends = np.cumsum([0, *(mixture[:, 1:].size // 2 for mixture in mixtures)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @property
    def _n_features_out(self) -> int:
        blocks = zip(self.cues, self.symmetric_blocks(), strict=True)
        return sum((b.stop - b.start) * (1 + self._is_handed(name)) for name, b in blocks)

    def _is_handed(self, name: str) -> bool:
        """Whether the cue tells left from right. In the others that would only add columns."""
        return name == "edges" and bool(self.mirror_weight)

    def _check_parameters(self) -> None:
        check_number(self.n_words, "n_words", 2, 1024)
        check_number(self.image_size, "image_size", 24, 384)
        if not (isinstance(self.mirror_weight, Real) and 0 <= self.mirror_weight <= 1):
            raise ValueError(f"mirror_weight must be from 0 to 1, not {self.mirror_weight!r}.")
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
        signs = np.append(signs, np.array([-1, 1], np.float32))  # Of x and y.
        points = np.hstack([(descriptors - mean) @ axes, places])
        n_pairs = max(1, round(self.n_words * cue.word_share / 2))
        mixture = np.hstack(Mixture.fit(points, signs, n_pairs, random_state))
        learned = {"axes": axes, "centre": mean @ axes, "signs": signs, "mixture": mixture}
        for part, array in learned.items():
            setattr(self, f"{name}_{part}_", np.ascontiguousarray(array))

    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        planes = [self._planes(image) for image in images]
        total = sum(CUES[name].weight for name in self.cues)
        kept, negated = [], []
        for name in self.cues:
            even, odd = self._encode(name, planes)
            scale = (CUES[name].weight / total) ** 0.5
            kept.append(even * np.float32(scale))
            if self._is_handed(name):
                negated.append(odd * np.float32(scale * self.mirror_weight))
        return np.hstack(kept + negated)

    def _encode(self, name: str, planes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        cue = CUES[name]
        axes, centre, signs, table = (
            getattr(self, f"{name}_{part}_") for part in ("axes", "centre", "signs", "mixture")
        )
        mixture = Mixture(*np.split(table, [1, 1 + len(signs)], axis=1))
        scorer, positions = mixture.scorer(), cue.positions(self.image_size).T.copy()
        points = np.empty((len(signs), positions.shape[1]), np.float32)
        sums = []
        for image in planes:  # One at a time, so that all of it stays in the cache.
            descriptors = cue.descriptors(image)
            places, weights = positions, np.ones(len(descriptors), np.float32)
            if cue.follows_contrast:
                contrast = np.square(np.einsum("ij,ij->i", descriptors, descriptors))
                places, weights = _about_subject(positions, contrast), contrast + _LEAST_CONTRAST
            np.subtract(axes.T @ descriptors.T, centre[:, None], out=points[:-2])
            points[-2:] = places * cue.position_scale
            weights *= np.exp(-CENTRE_BIAS * np.sum(places**2, axis=0))
            sums.append(moments(scorer, with_squares(points), weights))
        return mixture.fisher_vectors(np.stack(sums), signs)


def _about_subject(positions: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Positions, shifted and stretched most of the way to where the image's contrast lies."""
    mass = contrast**2 + 1e-9
    mass /= mass.sum()
    centre = (positions @ mass)[:, None]
    spread = np.sqrt((positions - centre) ** 2 @ mass + _LEAST_SPREAD**2)[:, None]
    return (positions - REFRAMING * centre) * (positions.std() / spread) ** REFRAMING
