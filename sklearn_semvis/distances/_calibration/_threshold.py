"""From labelled pairs, a pool's pairs or unlabelled images to a threshold, or to a refusal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.special import expit, logit, stdtrit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import silhouette_score

from ..._utils import check_number, sample_rows
from ...metrics import CalibratedPoint, operating_point
from ...model_selection import ClassLabels, PairLabels
from ._pairs import LabelledPairs
from ._resemblance import PoolPairs, Resemblance

MIN_CLASSES, MIN_UNLABELLED = 4, 50
MIN_IMAGES_TO_CENTRE = 20  # The mean of fewer unlabelled images would reflect their own classes.
_MAX_UNLABELLED = 1000
_DEFAULT_UNLABELLED_RATE = 0.1  # Without labels, the equal-error point cannot be found.
# From few classes or images the rate is uncertain, so the threshold aims below the rate asked for.
# It aims at half of it with this many classes, and at all of it from this many unlabelled images.
_HALVING_CLASSES, _ENOUGH_UNLABELLED = 4, 120
_UNLABELLED_INTERVAL = 0.1, 2.0  # Measured, as multiples of the estimated rate.
_PAIRS_TO_JUDGE, _EXCESS_ALLOWED = 45, 0.3

_SUPPLY = (
    f"Distances still work. Fit it with y, on {MIN_CLASSES} or more of your classes with two or "
    "more images in some"
)
_OR_UNLABELLED = f", or on {MIN_UNLABELLED} or more unlabelled images of many classes"


class NoVerdictError(NotFittedError):
    """There is too little to place a threshold by. The message says what to supply."""


@dataclass(frozen=True)
class Calibration:
    """A threshold with its rates, or else the reason why there is none.

    ``log_ratio`` holds the intercept and the slope, in the distance, of the log-likelihood ratio of
    "same" to "different". A threshold from a pool holds only within its ``resemblance``.
    """

    point: CalibratedPoint | None = None
    log_ratio: tuple[float, float] = (np.nan, np.nan)
    resemblance: Resemblance | None = None
    refusal: str = ""

    def probability(self, distances: np.ndarray, prior: float) -> np.ndarray:
        """The probability of "same", where the share ``prior`` of all pairs is the same."""
        intercept, slope = self.log_ratio
        return with_prior(intercept + slope * np.asarray(distances, np.float64), prior)

    def check_queries(self, X: np.ndarray, distances: Callable[[np.ndarray], np.ndarray]) -> None:
        """Refuse queries for which a pool's threshold would not hold.

        ``distances`` gives the matrix among some rows of ``X``. Most of those pairs differ, so a
        threshold that accepts many more than it should is too loose for these images.
        """
        if self.resemblance is None or self.point is None:
            return
        among = distances(sample_rows(len(X), 40))
        among = among[np.triu_indices(len(among), 1)]
        among = among[among > among.min(initial=0) + 1e-6 * abs(self.point.threshold)]
        limit = self.point.false_positive_rate + _EXCESS_ALLOWED
        too_loose = len(among) >= _PAIRS_TO_JUDGE and np.mean(among <= self.point.threshold) > limit
        if too_loose or not self.resemblance.holds_for(X):
            raise NoVerdictError(
                "These images are unlike the pool's, or much more alike among themselves, so the "
                f"threshold from the pool would not hold for them. {_SUPPLY}{_OR_UNLABELLED}."
            )


def with_prior(log_ratios: np.ndarray, prior: float) -> np.ndarray:
    """The probability of "same", from log-likelihood ratios, by Bayes' rule."""
    check_number(prior, "prior", 1e-12, 1 - 1e-12)
    return expit(log_ratios + logit(prior))


def has_enough_classes(y: np.ndarray | PairLabels | None) -> bool:
    """Whether labels can place a threshold. That of labelled pairs is meant for their own kind."""
    if isinstance(y, PairLabels):
        return all(y.counts())
    return y is not None and all(ClassLabels(y).counts()) and len(np.unique(y)) >= MIN_CLASSES


def calibrate(
    X: Any,
    y: np.ndarray | PairLabels | None,
    evidence: LabelledPairs | PoolPairs | Calibration | None,
    distances: Callable[[np.ndarray], np.ndarray],
    rate: float | None,
    *,
    open_set: bool,
) -> Calibration:
    """Use the best source that there is: labelled classes, a pool, or unlabelled images.

    ``distances`` gives the matrix among some rows of ``X``. Unless the distance is for an
    ``open_set`` of classes, two or three classes also give a default threshold, for those classes.
    """
    if isinstance(evidence, Calibration):
        return evidence
    labels_serve = has_enough_classes(y) or (rate is None and not open_set)
    if isinstance(evidence, LabelledPairs) and evidence.has_both_kinds and labels_serve:
        return _from_pairs(evidence, rate)
    has_pool = isinstance(evidence, PoolPairs)
    # Labels that put each image in a class of its own say as little as none.
    is_unlabelled = y is None or (not isinstance(y, PairLabels) and len(np.unique(y)) == len(y))
    use_own = (open_set or has_pool) and is_unlabelled and len(X) >= MIN_UNLABELLED
    reason = "it saw too few labelled classes" if y is not None else "it saw no labelled pairs"
    # Many images of one's own say more about their false positives than a pool does.
    if isinstance(evidence, PoolPairs) and evidence.pairs.has_both_kinds and not (use_own and rate):
        if evidence.resemblance.holds_for(X):
            return replace(_from_pairs(evidence.pairs, rate), resemblance=evidence.resemblance)
        reason += ", and its images are unlike the pool's"
    if use_own:
        matrix = distances(sample_rows(len(X), _MAX_UNLABELLED))
        return _from_unlabelled(matrix, rate or _DEFAULT_UNLABELLED_RATE)
    supply = _SUPPLY + _OR_UNLABELLED * (open_set or has_pool)
    return Calibration(refusal=f"has no threshold, since {reason}. {supply}.")


def _from_pairs(pairs: LabelledPairs, rate: float | None) -> Calibration:
    n_classes = np.count_nonzero(np.bincount(pairs.classes.ravel()))
    if rate is not None and n_classes >= MIN_CLASSES:
        rate = rate / (1 + (_HALVING_CLASSES / n_classes) ** 2)
    point = operating_point(pairs.same, pairs.distances, false_positive_rate=rate)
    accepted = pairs.distances <= np.float64(point.threshold)
    intervals = (
        _interval(accepted[kind], pairs.classes[kind]) for kind in (pairs.same, ~pairs.same)
    )
    return Calibration(CalibratedPoint(point, *intervals), _log_ratio(pairs))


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


def _from_unlabelled(matrix: np.ndarray, rate: float) -> Calibration:
    """A quantile of the images' own pairs, most of which differ.

    The nearest pairs are mostly of one class. Where the images form clear clusters, the pairs
    within those count for less, or the threshold would accept hardly any other pair.
    """
    n_images, upper = len(matrix), np.triu_indices(len(matrix), 1)
    distances = matrix[upper].astype(np.float64)
    clusters, clarity = _clusters(distances, n_images)
    within = clusters[upper[0]] == clusters[upper[1]]
    order = np.argsort(distances)
    shares = np.cumsum(np.where(within, 1 - 0.87 * clarity, 1)[order])
    shares /= shares[-1]
    # A model that is fitted to a few large clusters puts new classes nearer together than those.
    aim = rate * min(1, n_images / _ENOUGH_UNLABELLED) / (1 + 13 * clarity * within.mean())
    threshold = np.nextafter(distances[order[np.searchsorted(shares, aim)]], -np.inf)
    estimate = rate * min(1, n_images / _ENOUGH_UNLABELLED)
    low, high = np.minimum(np.multiply(_UNLABELLED_INTERVAL, [estimate, rate]), 1).tolist()
    return Calibration(CalibratedPoint((float(threshold), np.nan, estimate), (0, 1), (low, high)))


def _clusters(distances: np.ndarray, n_images: int) -> tuple[np.ndarray, float]:
    """Eight or more clusters with the best silhouette, and how clear they are, from 0 to 1."""
    distances = distances - distances.min(initial=0)
    tree, matrix = linkage(distances, "ward"), squareform(distances)
    best, clusters = 0.0, np.arange(n_images)
    for count in np.unique(np.geomspace(8, n_images // 4, 10).round()):
        found = fcluster(tree, count, "maxclust")
        if (
            found.max() > 1
            and (score := silhouette_score(matrix, found, metric="precomputed")) > best
        ):
            best, clusters = score, found
    return clusters, float(np.clip((best - 0.05) / 0.25, 0, 1))
