"""Whether images are of the kind that a threshold was placed on. New classes of that kind pass.

An image's novelty is its distance to the nearest reference image, beside those of the reference
images to the nearest one of another class. The distance is between features as they were before
any fit, since a fitted model treats its own training images differently. Descriptors are made to
ignore how a picture was taken, so where there are pixels, their `appearance` counts too.

scripts/fit_constants.py gives the limits.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from PIL import Image
from scipy.spatial.distance import squareform
from sklearn.utils import _safe_indexing

from ..._utils import Arrays, sample_for_pairs, sample_rows, signed_root
from ...descriptors import cached_rows, describe
from ...images import ImageArray, ImageLike, UnreadableImageError, image_key, read_image
from ...metrics import OperatingPoint
from ...model_selection import ClassLabels, Labels
from ...neighbors import ward_clusters

if TYPE_CHECKING:
    from ...pool import BackgroundPool

N_REFERENCES = 256
_MAX_QUERIES, _MAX_COLUMNS = 48, 1024
_N_CLUSTERS = 10  # They stand in for the classes of an unlabelled reference.
_READ_SIDE, _SIDE = 256, 192  # Large enough to show that a small image was enlarged.
# The weight of one standard deviation of an appearance statistic, and the least such deviation.
_APPEARANCE_WEIGHT, _LEAST_DEVIATION = 0.17, 0.1
_SLACK = 0.3  # A share of the distance, for references that happen to be evenly spaced.
# Of the images of new classes, one in a hundred has a novelty above the first, and next to none
# above the second.
SUSPECT, FOREIGN = 0.27, 0.89
_CHANCE_SUSPECTS = 0.05
# So many images are of another kind if their spread is this small, in units of a class's.
_MANY, CROWDED = 20, 0.75
# Or if they vary this much, as a share of the reference's variance, and their mean has still moved
# by this share of their own. Within a kind it moved by up to 0.25, and from a catalogue by 0.55.
_VARIED, _SHIFTED = 0.75, 0.4
_LEAST_IMAGES = 10  # Fewer may be odd by chance.


class Traits(NamedTuple):
    """What is known of some images. Either part may have no columns."""

    rows: np.ndarray
    appearance: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, rows: Any, n_jobs: int | None = None) -> Self:
        """From validated input, and its features."""
        looks = nothing = np.empty((len(X), 0), np.float32)
        if isinstance(X, ImageArray):
            with suppress(UnreadableImageError):  # A user's extractor may read other formats.
                looks = appearance(X, n_jobs)
        return cls(nothing if isinstance(rows, ImageArray) else np.asarray(rows, float), looks)


class _Norms(NamedTuple):
    """The distance at which novelty is zero, its unit, and the relative spread of a class."""

    zero: float
    unit: float
    spread: float


class Reference:
    """A sample of the images that a threshold holds for. It takes at most half a megabyte."""

    doubt = "The threshold does not hold for images so unlike those that the model was fitted on."
    _strictness = 1  # Of the test of appearance.

    def __init__(self, traits: Traits, codes: np.ndarray | None) -> None:
        self._n_features, self._root = traits.rows.shape[1], traits.rows.min(initial=0) >= 0
        rows, looks = compact(traits.rows, self._root), traits.appearance
        if codes is None:
            distances = squareform(between(rows if rows.size else looks), checks=False)
            codes = ward_clusters(distances, [_N_CLUSTERS])[0]
        width, self._n_classes = rows.shape[1], len(np.unique(codes))
        gap = _norms(between(rows), codes, width).zero
        weights = appearance_weights(looks, self._strictness)
        self._scale, points = np.r_[np.full(width, 1 / gap), weights], np.hstack([rows, looks])
        self._origin = np.median(points, axis=0)
        points = ((points - self._origin) * self._scale).clip(-1e4, 1e4)
        self._points = self._anchors(points, width).astype(np.float16)
        # A query may lack either part: rows have no pixels, and a pool may have no extractor.
        spans = {(0, width), (0, len(self._scale)), (width, len(self._scale))}
        self._norms = {
            (a, b): _norms(between(points[:, a:b], self._points[:, a:b]), codes, b - a)
            for a, b in spans
        }

    def _anchors(self, points: np.ndarray, width: int) -> np.ndarray:
        """What an image should be near."""
        return points

    def measure(self, traits: Traits) -> tuple[np.ndarray, float]:
        """Each image's novelty, and how spread out the images are, as a multiple of a class.

        Spread is relative to the distance from the reference, so it is low for a crowd of images
        that lie near each other and far from all others.
        """
        width, n_images = min(self._n_features, _MAX_COLUMNS), len(traits.rows)
        start = 0 if traits.rows.shape[1] == self._n_features else width
        stop = len(self._scale) if traits.appearance.size else width
        if start == stop:
            return np.full(n_images, np.inf), np.inf
        rows = compact(traits.rows, self._root) if start == 0 else traits.rows[:, :0]
        points = np.hstack([rows, traits.appearance])[:, : stop - start]
        points = (points - self._origin[start:stop]) * self._scale[start:stop]
        nearest = between(points, self._points[:, start:stop]).min(axis=1)
        norms, spread = self._norms[start, stop], np.inf
        if _MANY < n_images <= _MAX_QUERIES:
            spread = _spread(between(points), nearest) / norms.spread
        return (nearest - norms.zero) / norms.unit, spread

    def is_another_kind(self, traits: Traits) -> bool:
        """Whether distinct images, taken together, are. This needs no threshold on pairs."""
        if len(traits.rows) < _LEAST_IMAGES:
            return False
        if np.median(self.measure(traits)[0]) > FOREIGN:
            return True
        # Studio pictures and photos of the same things are near, but all differ in one direction.
        rows = compact(traits.rows, self._root)
        width = rows.shape[1]
        new, old = (rows - self._origin[:width]) * self._scale[:width], self._points[:, :width]
        own, theirs = new.var(axis=0).sum(), old.var(axis=0, ddof=1, dtype=float).sum()
        chance = own / len(new) + theirs / self._n_classes
        shift = np.square(new.mean(axis=0) - old.mean(axis=0, dtype=float)).sum() - chance
        return bool(own > _VARIED * theirs and shift > _SHIFTED * own)

    def holds_for(self, traits: Traits, accepted: np.ndarray, point: OperatingPoint) -> bool:
        """Whether a threshold holds for distinct images, given the pairs that it ``accepted``."""
        novelty, spread = self.measure(traits)
        share = accepted.mean()
        # By chance one image may be far out, and a whole class less so, but not the mean of many
        # classes. There are about 1 / share.
        limit = SUSPECT * share**0.5 + (FOREIGN - SUSPECT) / len(novelty)
        if novelty.clip(max=2 * FOREIGN).mean() > limit:
            return False
        # A varied reference has a neighbour for anything, but another kind still forms a crowd.
        # Less evidence of that is needed if more pairs are accepted than those of a class are.
        return share < 0.5 or spread > CROWDED + np.fmax(share - point.true_positive_rate, 0) / 2


class PoolReference(Reference):
    """A sample of a pool. Its threshold was not placed on the user's images, so this is strict."""

    doubt = "The threshold is from a pool, and does not hold for images so unlike the pool's."
    _strictness, _MOST_NOVELTY = 2, -0.1
    _PAIRS_TO_JUDGE, _EXCESS_ALLOWED = 45, 0.3

    def __init__(self, pool: "BackgroundPool") -> None:
        sample, images = sample_for_pairs(pool.codes, N_REFERENCES), pool.images
        looks = np.empty((len(sample), 0), np.float32)

        def of_images() -> Arrays:
            return {"found": appearance(images[sample])}  # type: ignore[index, call-overload]

        if images is not None:
            with suppress(UnreadableImageError):  # A pool often travels without its images.
                looks = pool.cached("appearance", of_images)["found"]
        super().__init__(Traits(pool.take(sample), looks), pool.codes[sample])
        self._extractor = pool.extractor

    def traits(self, X: np.ndarray) -> Traits:
        """Those of validated input, by the pool's own extractor."""
        is_described = isinstance(X, ImageArray) and self._extractor is not None
        return Traits.of(X, describe(self._extractor, X) if is_described else X)

    def _anchors(self, points: np.ndarray, width: int) -> np.ndarray:
        # Among a pool's many images one looks like anything, so an image must look like most.
        return points * (np.arange(points.shape[1]) < width)

    def resembles(self, X: np.ndarray) -> bool:
        """Whether validated input is like the pool's images."""
        return bool(self.measure(self.traits(distinct_sample(X)))[0].mean() <= self._MOST_NOVELTY)

    def holds_for(self, traits: Traits, accepted: np.ndarray, point: OperatingPoint) -> bool:
        # Most pairs differ, so a threshold that accepts many more than it should is too loose.
        pairs = accepted[np.triu_indices(len(accepted), 1)]
        limit = point.false_positive_rate + self._EXCESS_ALLOWED
        is_loose = len(pairs) >= self._PAIRS_TO_JUDGE and pairs.mean() > limit
        return not is_loose and bool(self.measure(traits)[0].mean() <= self._MOST_NOVELTY)


def reference_sample(n_images: int, labels: Labels | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The positions of the reference images, and their classes if those show what a class is."""
    if isinstance(labels, ClassLabels) and all(labels.counts()):
        return (rows := sample_for_pairs(labels.codes, N_REFERENCES)), labels.codes[rows]
    return sample_rows(n_images, N_REFERENCES), None


def are_odd(novelty: np.ndarray) -> np.ndarray:
    """Which images stand out. Among many, a few suspects are to be expected."""
    return novelty > (SUSPECT if np.mean(novelty > SUSPECT) > _CHANCE_SUSPECTS else FOREIGN)


def distinct_sample(X: np.ndarray) -> np.ndarray:
    """A few of the validated images or rows. One that is repeated is no further evidence."""
    rows = np.random.default_rng(0).permutation(sample_rows(len(X), 8 * _MAX_QUERIES))
    drawn = _safe_indexing(X, rows)
    keys = map(image_key, drawn) if isinstance(X, ImageArray) else map(bytes, np.asarray(drawn))
    distinct = list(dict(zip(keys, rows, strict=True)).values())
    return _safe_indexing(X, np.array(distinct[:_MAX_QUERIES]))


def appearance(images: Any, n_jobs: int | None = None) -> np.ndarray:
    """Each image's sharpness, contrast, brightness and colourfulness, each with a range near 2."""
    return cached_rows(
        ("Appearance",),
        images,
        lambda one: np.array([_appearance(*one)]),
        n_jobs=n_jobs,
        on_disk=False,
    )


def appearance_weights(looks: np.ndarray, strictness: float = 1) -> np.ndarray:
    """The factor of each statistic, beside features in units of a large gap between neighbours."""
    return strictness * _APPEARANCE_WEIGHT / np.hypot(looks.std(0), _LEAST_DEVIATION / strictness)


def _appearance(image: ImageLike) -> tuple[float, ...]:
    pixels = read_image(image, max_side=_READ_SIDE) / np.float32(128)
    grey = pixels @ np.full(3, 1 / 3, np.float32)
    # It is resized in floats, since rounding would add fine detail to a smooth image.
    square = np.asarray(Image.fromarray(grey).resize((_SIDE, _SIDE)))
    fine, coarse = (
        sum(np.abs(np.diff(square[::step, ::step], 2, axis)).mean() for axis in (0, 1))
        for step in (1, 3)
    )
    sharpness = np.log((fine + 1e-5) / (coarse + 1e-4))
    return sharpness, grey.std(), grey.mean(), 2 * np.abs(pixels - grey[..., None]).mean()


def compact(rows: np.ndarray, are_histograms: bool) -> np.ndarray:
    """Rows to compare by Euclidean distance. Wide ones are hashed (Weinberger et al., 2009)."""
    rows, width = signed_root(rows) if are_histograms else rows, rows.shape[1]
    if width <= _MAX_COLUMNS:
        return rows
    signs = np.random.RandomState(0).choice([-1, 1], width)  # This stream never changes.
    padded = np.pad(rows * signs, [(0, 0), (0, -width % _MAX_COLUMNS)])
    return padded.reshape(len(rows), -1, _MAX_COLUMNS).sum(axis=1)


def between(X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
    """Euclidean distances."""
    Y = (X if Y is None else Y).astype(float)
    X, Y = X - Y[0], Y - Y[0]  # So that a large offset does not cancel.
    return np.sqrt(np.maximum(np.square(X).sum(1)[:, None] + np.square(Y).sum(1) - 2 * X @ Y.T, 0))


def _norms(distances: np.ndarray, codes: np.ndarray, n_columns: int) -> _Norms:
    nearest = distances.min(axis=1, where=codes[:, None] != codes, initial=distances.max())
    middle, high = np.quantile(nearest, [0.5, 0.95])
    classes = (np.flatnonzero(codes == code) for code in np.flatnonzero(np.bincount(codes) > 1))
    spreads = [_spread(distances[np.ix_(rows, rows)], nearest[rows]) for rows in classes]
    # With few columns, a new class can lie much further out than any in the sample.
    slack = max(_SLACK, 3 / max(n_columns, 1) ** 0.5)
    return _Norms(high or 1, high - middle + slack * high or 1, np.median(spreads or [1]) or 1)


def _spread(distances: np.ndarray, nearest: np.ndarray) -> float:
    return float(np.median(squareform(distances, checks=False)) / (np.median(nearest) or 1e-30))
