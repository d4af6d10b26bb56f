"""How far a verdict can be trusted, and which regions of two images it rests on."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy.ndimage import median_filter
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_consistent_length

from .._utils import check_labels, unit_rows, unwrap
from ..descriptors import FusedTransformer, LayerTransformer
from ..distances import DeepDistance
from ..images import ImageLike, read_image
from ..model_selection import ClassLabels
from ..tasks import compare
from ._base import COLORS, GREY, Axes, BaseDisplay, finish_chart

_N_BINS = 10
# A patch is veiled if its best cosine in the other image is under the first, and clear from the
# second. In photos of unrelated things, few patches reach the first.
_VEILED, _CLEAR = 0.35, 0.6
_SPACING = 0.17  # Between marked matches, in sides of the image.
_MIN_CONTRAST = 0.15  # Within a marked patch, as a share of that of its whole image.


class ReliabilityDisplay(BaseDisplay):
    """Stated probabilities against the real share of same-category pairs, in ten bins.

    Both kinds of pair get equal weight, as a prior of 0.5 assumes.

    Parameters
    ----------
    same : array-like of bool
        Whether each pair shows one category.
    probability : array-like of float
        The probability that was stated for it.

    Attributes
    ----------
    calibration_error : float
        The expected calibration error: the mean gap between the curve and the diagonal.

    Examples
    --------
    >>> from sklearn_semvis.plotting import ReliabilityDisplay
    >>> display = ReliabilityDisplay([True, False], [0.75, 0.25]).plot()
    >>> display.calibration_error
    0.25
    """

    figsize = 4.6, 4.4

    def __init__(self, same: ArrayLike, probability: ArrayLike) -> None:
        same, probability = np.asarray(same, bool), np.asarray(probability, float)
        check_consistent_length(same, probability)
        if same.all() or not same.any():
            raise ValueError("A reliability plot needs pairs of one class and pairs of two.")
        if np.isnan(probability).any():
            raise ValueError("There are no probabilities to plot. Fit the model with labels.")
        weights = np.where(same, 0.5 / same.sum(), 0.5 / (~same).sum())
        bins = np.minimum(probability * _N_BINS, _N_BINS - 1).astype(int)
        shares, stated, real = (np.bincount(bins, weights * v) for v in (1, probability, same))
        self.shares = shares[used := shares > 0]
        self.stated, self.real = stated[used] / self.shares, real[used] / self.shares
        self.calibration_error = float(np.abs(stated - real).sum())

    @classmethod
    def from_estimator(
        cls,
        model: BaseEstimator | None,
        X: Sequence[ImageLike],
        y: ArrayLike,
        *,
        n_pairs: int = 4000,
        ax: Axes | None = None,
    ) -> Self:
        """Plot ``compare`` on pairs drawn from ``X``, whose classes ``model`` should not have seen.

        ``model`` may be None.
        """
        pairs = ClassLabels(check_labels(y, len(X))).pairs(n_pairs, np.random.default_rng(0))
        result = compare(_safe_indexing(X, pairs.left), _safe_indexing(X, pairs.right), model)
        return cls(pairs.same, result.probability).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7)
        label = (
            f"Calibration error {self.calibration_error:.3f}\nA dot's area is its share of pairs"
        )
        self.lines_ = ax.plot(self.stated, self.real, color=COLORS[0], label=label)
        ax.scatter(self.stated, self.real, 500 * self.shares, COLORS[0], clip_on=False, zorder=3)
        ax.set(xlim=(0, 1), ylim=(0, 1))
        labels = "Stated probability of the same category", "Share that is the same category"
        finish_chart(ax, *labels, self.lines_, loc="upper left")


class MatchingRegionsDisplay(BaseDisplay):
    """Two images, veiled where DINOv2 finds nothing like them in the other, and numbered matches.

    Parameters
    ----------
    images : pair of images
        The two pictures.
    tokens : pair of ndarray of shape (rows, columns, width)
        From ``LayerTransformer.patch_tokens``.
    n_matches : int, default=6
        The most matches to number, best first. A match is two patches nearest to each other,
        neither of them plain.

    Attributes
    ----------
    similarity : pair of ndarray of shape (rows, columns)
        Each patch's highest cosine in the other image, as the median over its neighbours.
    matches : ndarray of shape (n_matches, 2, 2)
        For each match and image, the x and y of its patch, as shares of the width and the height.

    Examples
    --------
    >>> from sklearn_semvis.plotting import MatchingRegionsDisplay
    >>> display = MatchingRegionsDisplay.from_estimator(None, "a.jpg", "b.jpg")  # doctest: +SKIP
    """

    def __init__(
        self, images: Sequence[ImageLike], tokens: Sequence[np.ndarray], *, n_matches: int = 6
    ) -> None:
        self.pictures = [read_image(image, max_side=640) for image in images]
        grids = [grid.shape[:2] for grid in tokens]
        first, second = (unit_rows(grid.reshape(-1, grid.shape[2])) for grid in tokens)
        cosines = first @ second.T
        # Single patches of a blank background match anything blank, so a region must agree.
        self.similarity = [
            median_filter(cosines.max(axis=1 - side).reshape(grids[side]), 3) for side in (0, 1)
        ]
        partner = cosines.argmax(axis=1)
        best = np.minimum(self.similarity[0].ravel(), self.similarity[1].ravel()[partner])
        is_mutual = cosines.argmax(axis=0)[partner] == np.arange(len(partner))
        has_detail = list(map(_has_detail, self.pictures, grids))
        is_match = is_mutual & (best >= _CLEAR) & has_detail[0] & has_detail[1][partner]
        centres = [(np.indices(grid).reshape(2, -1).T + 0.5) / grid for grid in grids]
        self.matches = np.empty((0, 2, 2))
        for patch in np.argsort(-best, kind="stable"):
            match = np.array([centres[0][patch], centres[1][partner[patch]]])[:, ::-1]
            is_apart = np.all(np.linalg.norm(self.matches - match, axis=2) > _SPACING)
            if is_match[patch] and is_apart:
                self.matches = np.vstack([self.matches, match[None]])
        self.matches = self.matches[:n_matches]

    @classmethod
    def from_estimator(
        cls,
        model: BaseEstimator | None,
        a: ImageLike,
        b: ImageLike,
        *,
        n_matches: int = 6,
        ax: Axes | None = None,
    ) -> Self:
        """Plot one pair, by the first network of a ``DeepDistance``, or for None by DINOv2."""
        steps, distance = ([], None) if model is None else unwrap(model)
        if steps or not isinstance(distance, DeepDistance | None):
            raise ValueError("Only a DeepDistance that is given the images has regions to match.")
        descriptor = LayerTransformer() if distance is None else distance.descriptor()
        if isinstance(descriptor, FusedTransformer):
            descriptor = descriptor.parts()[0]
        descriptor.set_params(n_patches=max(400, descriptor.n_patches))
        tokens = [descriptor.patch_tokens(image) for image in (a, b)]
        return cls([a, b], tokens, n_matches=n_matches).plot(ax)

    @property
    def figsize(self) -> tuple[float, float]:
        """The width and height in inches that suit this display."""
        return 8.0, min(8.0, 0.6 + 8 / sum(p.shape[1] / p.shape[0] for p in self.pictures))

    def _draw(self, ax: Axes) -> None:
        left = 0.0
        for side, pixels in enumerate(self.pictures):
            (height, width, _), similarity = pixels.shape, self.similarity[side]
            smooth = Image.fromarray(similarity).resize((width, height), Image.Resampling.BICUBIC)
            veil = np.interp(np.asarray(smooth), [_VEILED, _CLEAR], [0.8, 0])[..., None]
            right = left + width / height
            ax.imshow(pixels / 255 * (1 - veil) + 0.85 * veil, extent=(left, right, 1, 0))
            for number, (x, y) in enumerate(self.matches[:, side]):
                circle = {"boxstyle": "circle", "fc": COLORS[number % len(COLORS)], "ec": "white"}
                style = {"ha": "center", "va": "center", "color": "white", "weight": "bold"}
                ax.text(left + x * width / height, y, number + 1, bbox=circle, size=8, **style)
            left = right + 0.04
        ax.set(xlim=(0, right), ylim=(1, 0))
        ax.set_axis_off()
        found = "Equal numbers match." if len(self.matches) else "No regions match closely."
        ax.set_title(f"{found} Faded regions have no counterpart.", fontsize=10)


def _has_detail(pixels: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """Which patches are not plain. Plain ones match by their place alone."""
    (rows, columns), side = grid, 6
    small = np.asarray(Image.fromarray(pixels).resize((columns * side, rows * side)), float)
    variances = small.reshape(rows, side, columns, side, -1).var(axis=(1, 3)).sum(axis=2)
    return variances.ravel() > _MIN_CONTRAST**2 * small.var(axis=(0, 1)).sum()
