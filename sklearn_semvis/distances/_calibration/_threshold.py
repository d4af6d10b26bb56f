"""From held-out pairs, a pool's pairs or unlabelled images to a threshold, or to a refusal.

On its own training pairs a learner looks better than it is. So a distance that learns from labels
is calibrated on pairs from held-out classes, and one that has no labels on pairs from its pool.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import squareform
from scipy.special import expit, logit, stdtrit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import silhouette_score
from sklearn.utils import _safe_indexing

from ..._utils import Arrays, class_means, sample_per_class, sample_rows
from ...metrics import CalibratedPoint, operating_point
from ...model_selection import ClassLabels, Fold, Labels, PairLabels, Target, class_folds
from ...neighbors import ward_clusters
from .._plain import Embedding
from ._familiarity import PoolReference, Reference
from ._two_images import with_prior

# A fitted model. One that gives several embeddings gets a column of distances for each.
Embed = Callable[[np.ndarray], Embedding | list[Embedding]]

MAX_IMAGES = 1500  # Their million pairs place a threshold well enough.
_MAX_FOLD_PAIRS = 200_000
_SCALE_IMAGES, _SCALE_PAIRS = 300, 10_000
MIN_CLASSES, MIN_UNLABELLED = 4, 50
MIN_IMAGES_TO_CENTRE = 20  # The mean of fewer unlabelled images would reflect their own classes.
_MAX_UNLABELLED, _LEAST_CLUSTERS = 1000, 10
_CLUSTER_FOLDS, _CLUSTER_ROUNDS = 3, 3  # At most, since each fold takes a fit.
_DEFAULT_UNLABELLED_RATE = 0.1  # Without labels, the equal-error point cannot be found.
# By benchmarks/verdicts.py, the real rate lies from a tenth of the aim to twice the rate asked for.
_UNLABELLED_INTERVAL = 0.1, 2.0
# No class is sampled beyond twice the size that so many classes reach, or that half of them do.
_LARGE_CLASSES = 10
# These four are from scripts/fit_constants.py.
HALVING_CLASSES = 6  # With so many classes, a threshold aims at half the rate asked for.
SILHOUETTE_SCALE = 0.2  # It cuts the share of different-class pairs in a cluster to 1 / e.
NEARLY_BEST = 0.9  # As a share of the best silhouette.
SEPARATION_POWER = 3  # Of the gap between two clusters, as a share of the usual gap.
_OUTLYING = 3  # As a multiple of the median squared distance from the mean.

_SUPPLY = (
    f"Distances still work. Fit it with y, on {MIN_CLASSES} or more of your classes with two or "
    "more images in some"
)
_OR_UNLABELLED = f", or on {MIN_UNLABELLED} or more unlabelled images of many classes"


class NoVerdictError(NotFittedError):
    """No threshold holds for these images. The message says what to supply."""


class LabelledPairs(NamedTuple):
    """Whether each pair is of one class, its distance, and the codes of its two classes.

    They stand for images like the ``reference``, which by default are the training images.
    """

    same: np.ndarray
    distances: np.ndarray
    classes: np.ndarray
    reference: Reference | None = None

    @classmethod
    def joined(cls, parts: Sequence["LabelledPairs"]) -> "LabelledPairs":
        same, distances, classes, _ = zip(*parts, strict=True)
        return cls(np.concatenate(same), np.concatenate(distances), np.concatenate(classes))

    @property
    def has_both_kinds(self) -> bool:
        return bool(self.same.any() and not self.same.all())

    def arrays(self) -> Arrays:
        return {"same": self.same, "distances": self.distances, "classes": self.classes}

    def weighted(self, weights: np.ndarray | list[float]) -> "LabelledPairs":
        """The pairs under a weighted sum of their columns of distances."""
        return self._replace(distances=self.distances @ weights)


def measured_pairs(
    X: np.ndarray,
    labels: Labels,
    model: Embed,
    *,
    among: np.ndarray | None = None,
    max_images: int = MAX_IMAGES,
    max_pairs: int = 2**62,
    rng: np.random.Generator | None = None,
) -> LabelledPairs:
    """The pairs within a sample of the labelled rows of ``X``, or of those ``among`` them."""
    rows, pairs = _sample(labels, among, max_images, max_pairs, rng or np.random.default_rng(0))
    codes = labels.codes[rows].astype(np.int32)
    classes = np.column_stack([codes[pairs.left], codes[pairs.right]])
    return LabelledPairs(pairs.same, _measure(model, X, rows, pairs), classes)


def held_out_pairs(
    X: np.ndarray, labels: Labels, folds: Sequence[Fold], models: Iterable[Embed]
) -> LabelledPairs:
    """The pairs within each fold's test rows, under the model that was fitted on its other rows."""
    parts = [
        measured_pairs(X, labels, model, among=test, max_pairs=_MAX_FOLD_PAIRS // 4)
        for (_, test), model in zip(folds, models, strict=True)
    ]
    return LabelledPairs.joined(parts)


def rescaled_pairs(
    X: np.ndarray,
    labels: Labels,
    folds: Sequence[Fold],
    models: Iterable[Embed],
    final: Embed,
    rng: np.random.Generator,
) -> LabelledPairs:
    """The same where each fit has a scale of its own: they are carried to that of ``final``.

    Without folds, these are the training pairs.
    """
    if not folds:
        return measured_pairs(X, labels, final, max_pairs=_MAX_FOLD_PAIRS, rng=rng)
    parts, log_ratios, max_pairs = [], [], _MAX_FOLD_PAIRS // len(folds)
    for (train, test), model in zip(folds, models, strict=True):
        rows, seen = _sample(labels, train, _SCALE_IMAGES, _SCALE_PAIRS, rng)
        source, target = (_measure(fit, X, rows, seen)[~seen.same] for fit in (model, final))
        held = measured_pairs(X, labels, model, among=test, max_pairs=max_pairs, rng=rng)
        learns = ~np.isclose(source, target, rtol=1e-4, atol=0).all(axis=0)
        signed = np.concatenate([held.distances, source, target]).min(axis=0) < 0
        parts.append(held._replace(distances=_rescale(held.distances, source, target, signed)))
        # Medians throughout: a few images that are far from all others would decide a mean.
        ratio = _ratio(np.median(held.distances[~held.same], axis=0), np.median(source, axis=0))
        log_ratios.append(np.log(np.where(learns & ~signed, ratio, 1)))
    # New images lie nearer together than training images do, for example because PCA keeps less of
    # them. The difference falls as 1 / n, so the final fit shows only a part of what a fold does.
    pairs = LabelledPairs.joined(parts)
    return pairs._replace(distances=pairs.distances / np.exp(np.mean(log_ratios, 0) / len(folds)))


def _sample(
    labels: Labels,
    rows: np.ndarray | None,
    max_images: int,
    max_pairs: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, PairLabels]:
    rows = np.arange(labels.n_images) if rows is None else rows
    if labels.classes is not None:  # Or the pairs of one large class would decide the rates.
        sizes = np.sort(np.bincount(labels.codes))[::-1]
        most = 2 * max(sizes[min(len(sizes) // 2, _LARGE_CLASSES)], 2)
        rows = rows[sample_per_class(labels.codes[rows], most, np.random.default_rng(0))]
    rows = rows[labels.subset(rows).sample(max_images)]
    pairs = labels.subset(rows).pairs(max_pairs, rng)
    if labels.classes is not None:
        return rows, pairs
    used = np.union1d(pairs.left, pairs.right)  # Listed pairs may leave most images out.
    return rows[used], pairs.subset(used)


def _measure(model: Embed, X: np.ndarray, rows: np.ndarray, pairs: PairLabels) -> np.ndarray:
    found = model(_safe_indexing(X, rows))
    if isinstance(found, Embedding):
        return found.listed(pairs.left, pairs.right)
    return np.column_stack([each.listed(pairs.left, pairs.right) for each in found]).astype(float)


def _rescale(
    distances: np.ndarray, source: np.ndarray, target: np.ndarray, signed: np.ndarray
) -> np.ndarray:
    """Carry a fold's distances to the final scale, going by negative pairs that both fits saw."""
    old, new = np.median(source, axis=0), np.median(target, axis=0)
    # Unconstrained weights give zero no special meaning, so there the spreads are matched instead.
    spreads = np.abs(target - new).mean(axis=0), np.abs(source - old).mean(axis=0)
    factor = np.where(signed, _ratio(*spreads), _ratio(new, old))
    return factor * distances + (new - factor * old)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """``above / below``, or one unless both are positive."""
    return np.divide(above, below, out=np.ones(np.shape(above)), where=(above > 0) & (below > 0))


@dataclass(frozen=True)
class Calibration:
    """A threshold with its rates, or else the reason why there is none.

    ``log_ratio`` holds the intercept and the slope, in the distance, of the log-likelihood ratio of
    "same" to "different". The threshold holds for images like the ``reference``.
    """

    point: CalibratedPoint | None = None
    log_ratio: tuple[float, float] = (np.nan, np.nan)
    reference: Reference | None = None
    refusal: str = ""

    def probability(self, distances: np.ndarray, prior: float) -> np.ndarray:
        """The probability of "same", where the share ``prior`` of all pairs is the same."""
        intercept, slope = self.log_ratio
        return with_prior(intercept + slope * np.asarray(distances, np.float64), prior)


def has_enough_classes(y: Target | None) -> bool:
    """Whether labels can place a threshold. That of labelled pairs is meant for their own kind."""
    if isinstance(y, PairLabels):
        return all(y.counts())
    return y is not None and all(ClassLabels(y).counts()) and len(np.unique(y)) >= MIN_CLASSES


def has_enough_unlabelled(X: np.ndarray, y: Target | None) -> bool:
    """Labels that put each image in a class of its own say as little as none."""
    is_unlabelled = y is None or (not isinstance(y, PairLabels) and len(np.unique(y)) == len(y))
    return is_unlabelled and len(X) >= MIN_UNLABELLED


def calibrate(
    X: np.ndarray,
    y: Target | None,
    pairs: LabelledPairs | Calibration | None,
    embed: Callable[[np.ndarray], Embedding],
    rate: float | None,
    open_set: bool,
) -> Calibration:
    """Use the best source that there is: labelled classes, a pool, or unlabelled images.

    Unless the distance is for an ``open_set`` of classes, two or three classes also give a default
    threshold, for those classes.
    """
    if isinstance(pairs, Calibration):
        return pairs
    pool = pairs.reference if pairs and isinstance(pairs.reference, PoolReference) else None
    may_use_own = open_set or pool is not None
    pairs = pairs if pairs is not None and pairs.has_both_kinds else None
    if pairs and not pool and (has_enough_classes(y) or (rate is None and not open_set)):
        return _from_pairs(pairs, rate)
    use_own = may_use_own and has_enough_unlabelled(X, y)
    reason = "it saw too few labelled classes" if y is not None else "it saw no labelled pairs"
    # Many images of one's own say more about their false positives than a pool does.
    if pairs and pool and not (use_own and rate):
        if pool.resembles(X):
            return _from_pairs(pairs, rate)
        reason += ", and its images are unlike the pool's"
    if use_own:
        return from_unlabelled(X, embed, rate)
    supply = _SUPPLY + _OR_UNLABELLED * may_use_own
    return Calibration(refusal=f"has no threshold, since {reason}. {supply}.")


def _from_pairs(pairs: LabelledPairs, rate: float | None) -> Calibration:
    n_classes = np.count_nonzero(np.bincount(pairs.classes.ravel()))
    if rate is not None and n_classes >= MIN_CLASSES:
        rate = _aim(rate, int(n_classes))
    point = operating_point(pairs.same, pairs.distances, false_positive_rate=rate)
    accepted = pairs.distances <= np.float64(point.threshold)
    intervals = (
        _interval(accepted[kind], pairs.classes[kind]) for kind in (pairs.same, ~pairs.same)
    )
    return Calibration(CalibratedPoint(point, *intervals), _log_ratio(pairs), pairs.reference)


def _aim(rate: float, n_classes: int) -> float:
    """A few look-alike classes make most false positives, and a sample of few may lack them."""
    return rate * n_classes / (n_classes + HALVING_CLASSES)


def _interval(accepted: np.ndarray, classes: np.ndarray) -> tuple[float, float]:
    """Where the rate on as many new classes lies nine times in ten, by a jackknife over classes."""
    size = classes.max() + 1
    first, second = classes.T
    other = first != second
    counts = np.bincount(first, minlength=size) + np.bincount(second[other], minlength=size)
    hits = np.bincount(first, accepted, size) + np.bincount(second[other], accepted[other], size)
    counts, hits, n_classes = counts[counts > 0], hits[counts > 0], np.count_nonzero(counts)
    if n_classes < MIN_CLASSES or counts.max() == len(accepted):
        return 0.0, 1.0
    without_each = (accepted.sum() - hits) / (len(accepted) - counts)
    rate = (accepted.sum() + 0.5) / (len(accepted) + 1)
    variance = (n_classes - 1) * without_each.var() / (rate * (1 - rate)) ** 2
    # It is never surer than independent pairs would be, and the new classes vary just as much.
    variance = 2 * max(variance, 1 / (len(accepted) * rate * (1 - rate)))
    margin = stdtrit(n_classes - 1, 0.95) * variance**0.5
    low, high = expit(logit(rate) + np.array([-margin, margin]))
    return float(min(low, accepted.mean())), float(max(high, accepted.mean()))


def _log_ratio(pairs: LabelledPairs) -> tuple[float, float]:
    """Platt's (1999) logistic regression on the distance, with equal weight on the two kinds."""
    levels = np.linspace(0.001, 0.999, 500)  # Quantiles stand for the pairs, without the outliers.
    kinds = pairs.distances[pairs.same], pairs.distances[~pairs.same]
    x = np.concatenate([np.quantile(kind, levels) for kind in kinds]).astype(np.float64)
    centre, scale = np.median(x), np.ptp(np.quantile(x, [0.1, 0.9])) or 1.0
    design = np.column_stack([np.ones(len(x)), np.clip((x - centre) / scale, -3, 3)])
    # Platt's targets keep the slope finite where the kinds do not overlap.
    targets = np.repeat([1 - 1 / (len(kinds[0]) + 2), 1 / (len(kinds[1]) + 2)], len(levels))
    weights = np.zeros(2)
    for _ in range(30):  # Newton's method.
        p = expit(design @ weights)
        curvature = design.T @ (design * (p * (1 - p))[:, None]) + 1e-6 * np.eye(2)
        weights += np.linalg.solve(curvature, design.T @ (targets - p))
    slope = min(weights[1], 0) / scale
    return float(weights[0] - slope * centre), float(slope)


def from_unlabelled(
    X: np.ndarray,
    embed: Callable[[np.ndarray], Embedding],
    rate: float | None,
    fitted_on: Callable[[np.ndarray], Embed] | None = None,
) -> Calibration:
    """A quantile of the images' own pairs, most of which differ.

    Clusters stand in for the classes, and a pair counts as far as it is likely to join two classes.
    A model that learns from unlabelled images spreads them out more than it does new classes. So it
    passes ``fitted_on``, which gives its fit to some rows of ``X``, and clusters are held out.
    """
    if len(X) < MIN_UNLABELLED / 2:  # The model has left out copies.
        reason = "has no threshold, since most of its images are copies."
        return Calibration(refusal=f"{reason} {_SUPPLY}{_OR_UNLABELLED}.")
    rate, rows = rate or _DEFAULT_UNLABELLED_RATE, sample_rows(len(X), _MAX_UNLABELLED)
    X = _safe_indexing(X, rows)
    distances = squareform(embed(X).pairwise(), checks=False).astype(np.float64)
    clusters, chances = _clusters(squareform(distances - distances.min()))
    classes = clusters[np.column_stack(np.triu_indices(len(X), 1))]
    same = classes[:, 0] == classes[:, 1]
    aim = _aim(rate, _LEAST_CLUSTERS)  # More clusters may be parts of these few classes.
    labels, shares, loosest = ClassLabels(clusters), [1 - same.mean(), same.mean()], np.inf
    if fitted_on and (folds := list(chain(*class_folds(labels, _CLUSTER_FOLDS)[:_CLUSTER_ROUNDS]))):
        loosest = _among_outlying(X, distances, same, aim)
        models = (fitted_on(rows[train]) for train, _ in folds)
        same, distances, classes, _ = held_out_pairs(X, labels, folds, models)
    # Folds keep all pairs within a cluster but few of the others, so their shares are restored.
    kinds = same.astype(int)
    weights = chances[*classes.T] * np.take(shares, kinds) / np.bincount(kinds)[kinds]
    quantile = np.quantile(distances, aim, weights=weights, method="inverted_cdf")
    threshold = np.nextafter(min(np.float64(quantile), loosest), -np.inf)
    low, high = np.minimum(np.multiply(_UNLABELLED_INTERVAL, [aim, rate]), 1).tolist()
    return Calibration(CalibratedPoint((float(threshold), np.nan, rate), (0, 1), (low, high)))


def _among_outlying(X: np.ndarray, distances: np.ndarray, same: np.ndarray, rate: float) -> float:
    """The threshold for the rows that lie far from the mean, or infinity if too few do.

    If most of ``X`` is of one class, so is its mean, and a model that centres on it finds all other
    classes alike. Their few pairs would not count in a quantile of all.
    """
    radii = np.square(X - X.mean(axis=0)).sum(axis=1)
    is_outlying = radii > _OUTLYING * np.median(radii)
    pairs = squareform(np.outer(is_outlying, is_outlying), checks=False) & ~same
    return float(np.quantile(distances[pairs], rate)) if pairs.sum() * rate >= 1 else np.inf


def _clusters(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's cluster, and for any two clusters the chance that their images differ in class.

    Several levels of clustering are often nearly as clear as the best. This is the finest of them,
    which hides the fewest pairs of look-alike classes. With no structure, each image is one.
    """
    n_images = len(distances)
    counts = np.geomspace(_LEAST_CLUSTERS, n_images // 3, 10).round().astype(int)
    levels = ward_clusters(np.sqrt(squareform(distances)), np.unique(counts).tolist())
    scores = [
        silhouette_score(distances, c, metric="precomputed") if c.any() else 0 for c in levels
    ]
    if max(scores) <= 0:
        return np.arange(n_images), np.ones_like(distances)
    finest = np.flatnonzero(np.array(scores) >= NEARLY_BEST * max(scores))[-1]
    clusters = levels[finest]
    # Two clusters that are less far apart than most are, for their widths, may be one class.
    means, sizes = class_means(class_means(distances, clusters).T, clusters), np.bincount(clusters)
    widths = np.diag(means) * sizes / np.maximum(sizes - 1, 1)
    widths[sizes == 1] = np.median(widths[sizes > 1])
    gaps = np.maximum(1 - (widths[:, None] + widths) / 2 / np.maximum(means, 1e-30), 1e-3)
    chances = np.minimum(gaps / np.median(squareform(gaps, checks=False)), 1) ** SEPARATION_POWER
    np.fill_diagonal(chances, np.exp(-scores[finest] / SILHOUETTE_SCALE))
    return clusters, chances
