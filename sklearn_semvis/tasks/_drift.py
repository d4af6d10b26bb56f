"""Whether new images come from the same source as some reference images, with exact p-values."""

import warnings
from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, gen_batches, get_tags
from sklearn.utils.validation import check_is_fitted

from .._utils import (
    check_labels,
    check_number,
    counted,
    needs_classes,
    sample_rows,
    unwrap,
)
from ..copies import repeated_rows
from ..distances import (
    DeepDistance,
    DirectDistance,
    JobMixin,
    appearance_weights,
    between,
    compact,
    fit_model,
    model_traits,
    running_on,
)
from ..images import ImageArray, Samples, validate_inner_input
from ..model_selection import ClassLabels

_MAX_IMAGES, _MAX_FITTED = 1000, 200
_N_PERMUTATIONS = 1999
_ROUNDING = 1e-5
# What a lower and a higher value of each statistic of an image's appearance means.
_CHANGES = [
    ("less sharp", "sharper"),
    ("lower in contrast", "higher in contrast"),
    ("darker", "brighter"),
    ("less colourful", "more colourful"),
]


@dataclass(frozen=True)
class Drift:
    """The result of :meth:`DriftDetector.test`. Each array has one entry for each new image.

    Attributes
    ----------
    p_value : float
        How often a batch from the reference's source would differ this much. It is 0.0005 at least.
    changes : list of str
        How the batch differs, such as ``"darker"``, as far as that is significant at the detector's
        ``false_alarm_rate``. It is empty if ``p_value`` is over that rate.
    flagged : ndarray of bool
        Whether ``predict`` calls the image an outlier.
    novelty : ndarray of float
        How far it is from the nearest reference image, in standard deviations above the usual.
    nearest : ndarray of int
        The position of that image in the reference.
    false_alarm_rate : float
        The detector's.
    """

    p_value: float
    changes: list[str]
    flagged: np.ndarray
    novelty: np.ndarray
    nearest: np.ndarray
    false_alarm_rate: float

    @property
    def least_familiar(self) -> np.ndarray:
        """The positions of the images, by falling novelty."""
        return np.argsort(-self.novelty, kind="stable")

    @property
    def findings(self) -> list[str]:
        """The result in two sentences."""
        found = f"Drift: the new images are {', '.join(self.changes)}"
        return [
            f"{found if self.changes else 'No drift was found'} (p = {self.p_value:.2g}).",
            f"Flagged: {self.flagged.sum():,} of {counted(len(self.flagged), 'image')}, where "
            f"chance would flag about {self.false_alarm_rate * len(self.flagged):,.0f}.",
        ]


class DriftDetector(OutlierMixin, JobMixin, BaseEstimator):
    """Finds the images, and the batches, that are unlike some reference images.

    An image is judged by its distance to the nearest reference image, in features and, if it has
    pixels, in sharpness, contrast, brightness and colourfulness. Its p-value is conformal, and a
    batch's comes from a permutation test. So the false alarm rate holds for any number of images,
    if the reference is a random sample of their source. A new class counts as drift.

    Parameters
    ----------
    model : estimator or None, default=None
        A distance, or a pipeline that ends in one. Images are compared by the features that it
        starts from, since a fit learns to ignore much of what drifts. The default is
        :class:`DeepDistance` for images, and the rows themselves for feature rows.
    false_alarm_rate : float, default=0.05
        The share of images from the same source that may be flagged.
    device : str or None, default=None
        Where a network runs, such as ``"cuda"``. By default, where ``model`` would run it.
    n_jobs : int or None, default=None
        Number of threads. By default, as many as ``model`` would take.

    Attributes
    ----------
    model_ : estimator
        The fitted model.
    references_ : ndarray of int
        The positions of the reference images in use: at most 1,000, without copies, and without
        those that a step of a pipeline was fitted on.
    offset_ : float
        What ``decision_function`` subtracts from ``score_samples``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_semvis import DriftDetector
    >>> X, y = load_digits(return_X_y=True)
    >>> detector = DriftDetector().fit(X[y < 5][::2])
    >>> detector.test(X[y < 5][1::2]).p_value > 0.05, detector.test(X[y < 6][1::2]).p_value
    (True, 0.0005)
    """

    def __init__(
        self,
        model: BaseEstimator | None = None,
        *,
        false_alarm_rate: float = 0.05,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.false_alarm_rate = false_alarm_rate
        self.device = device
        self.n_jobs = n_jobs

    def fit(self, X: Samples, y: ArrayLike | None = None) -> Self:
        """Take ``X`` as the reference. Only a ``model`` that needs classes uses ``y``."""
        check_number(rate := self.false_alarm_rate, "false_alarm_rate", 1e-3, 1 - 1e-3)
        X = validate_inner_input(self, X, reset=True)
        default = DeepDistance() if isinstance(X, ImageArray) else DirectDistance("l2")
        model = running_on(default if self.model is None else self.model, self.device, self.n_jobs)
        rows = np.random.default_rng(0).permutation(len(X))
        train = rows[:_MAX_FITTED]
        if isinstance(model, Pipeline) and any(get_tags(s).requires_fit for s in unwrap(model)[0]):
            train, rows = np.split(rows, [min(len(X) // 3, _MAX_FITTED)])  # They would look usual.
        rows = np.sort(rows[:_MAX_IMAGES])
        if len(rows) < 2:
            raise ValueError("A reference of 1 sample shows nothing of how its images vary.")
        labels = ClassLabels(check_labels(y, len(X))[train]) if needs_classes(model) else None
        fitted = fit_model(model, _safe_indexing(X, train), labels, self.n_jobs, as_fold=True).model

        features, looks = model_traits(fitted, _safe_indexing(X, rows), self.n_jobs)
        self._root = features.min(initial=0) >= 0
        features = compact(features, self._root).astype(np.float32)
        if (kept := _are_distinct(features)).sum() < 2:
            raise ValueError("A reference of copies of one image shows nothing of how images vary.")
        self.model_, self.references_, self.offset_ = fitted, rows[kept], np.nextafter(rate, 1)
        self._views = [view[kept] for view in (features, looks) if view.size]
        self._gaps = [_to_others(view, view).min(axis=1) for view in self._views]
        if (kept.sum() + 1) * rate < 1:
            warnings.warn(
                f"No image can be flagged at false_alarm_rate={rate}, which takes "
                f"{ceil(1 / rate - 1)} reference images, and there are {kept.sum()}. Batches can "
                "still be tested.",
                stacklevel=2,
            )
        return self

    def score_samples(self, X: Samples) -> np.ndarray:
        """Each image's p-value: the share of images from the same source that are less familiar."""
        return self._judge(self._describe(X))[0]

    def decision_function(self, X: Samples) -> np.ndarray:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Samples) -> np.ndarray:
        """-1 for an image that is unlike the reference, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def test(self, X: Samples) -> Drift:
        """Judge a batch as a whole, by up to 1,000 of its images, and each image by itself."""
        views = self._describe(X)
        p_values, novelty, nearest = self._judge(views)
        rows = sample_rows(len(novelty), _MAX_IMAGES)
        rows = rows[_are_distinct(views[0][rows])]
        pooled = [np.vstack([new[rows], old]) for new, old in zip(views, self._views, strict=False)]
        found = _permutation_test(pooled, len(rows))
        changes = [name for name, p_value in found.items() if p_value < self.offset_]
        each = p_values < self.offset_, novelty, self.references_[nearest]
        return Drift(min(found.values()), changes, *each, self.false_alarm_rate)

    def _describe(self, X: Samples) -> list[np.ndarray]:
        """The features, and the appearance if both these images and the reference have pixels."""
        check_is_fitted(self, "model_")
        X, parts = validate_inner_input(self, X, reset=False), []
        for block in gen_batches(len(X), _MAX_IMAGES):
            features, looks = model_traits(self.model_, _safe_indexing(X, block), self.n_jobs)
            parts.append([compact(features, self._root).astype(np.float32), looks])
        return [view for view in map(np.vstack, zip(*parts, strict=True)) if view.size]

    def _judge(self, views: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each image's p-value, novelty and nearest reference.

        This is full conformal prediction (Vovk et al., 2005): the image joins the reference, all
        are scored alike, and its p-value is its rank among them.
        """
        found = []
        for block in gen_batches(len(views[0]), _MAX_IMAGES):
            matrices = [_to_others(a[block], b) for a, b in zip(views, self._views, strict=False)]
            scores = np.max(list(map(_joint_scores, matrices, self._gaps)), axis=0)
            p_values = np.mean(scores >= scores[:, :1] - _ROUNDING, axis=1)
            found.append((p_values, scores[:, 0], matrices[0].argmin(axis=1)))
        p_values, novelty, nearest = map(np.concatenate, zip(*found, strict=True))
        return p_values, novelty, nearest


def _are_distinct(rows: np.ndarray) -> np.ndarray:
    """Copies are no independent draws, and would make the others look far apart."""
    if not np.ptp(rows, axis=0).any():  # No spread is left to judge a copy by.
        return np.arange(len(rows)) == 0
    return ~repeated_rows(rows, np.zeros(len(rows), int))


def _to_others(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Distances, but the greatest in place of zero, so that no image is its own neighbour."""
    distances = between(X, Y)
    farthest = distances.max(axis=1, keepdims=True)
    return np.where(distances > _ROUNDING * farthest, distances, farthest)


def _joint_scores(distances: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """For each new image, its standardised distance to a neighbour, and then each reference's."""
    nearest = np.column_stack([distances.min(axis=1), np.minimum(distances, gaps)])
    return _standardised(nearest**0.5)  # The roots are about normal, so that views are comparable.


def _standardised(rows: np.ndarray) -> np.ndarray:
    deviations = rows.std(axis=1, keepdims=True)
    return (rows - rows.mean(axis=1, keepdims=True)) / np.where(deviations > 1e-12, deviations, 1)


def _permutation_test(views: list[np.ndarray], n_new: int) -> dict[str, float]:
    """The p-value of each way in which the first ``n_new`` rows differ from the rest.

    Every statistic is computed again for each random choice of as many rows, and compared with the
    largest of them (Westfall and Young, 1993). So the least p-value is valid too.
    """
    is_new = np.tile(np.arange(len(views[0])) < n_new, (_N_PERMUTATIONS + 1, 1))
    is_new[1:] = np.random.default_rng(0).permuted(is_new[1:], axis=1)
    rows, looks = views[0], views[1] if len(views) > 1 else views[0][:, :0]
    gap = np.quantile(_to_others(rows, rows).min(axis=1), 0.95)
    apart = _apart_from_the_rest(np.hstack([rows, gap * looks * appearance_weights(looks)]), is_new)
    shifts = (rankdata(looks, axis=0) - (len(looks) + 1) / 2).T @ is_new.T
    scores = np.vstack([_standardised(apart).max(axis=0), np.abs(_standardised(shifts))])
    names = [pair[int(shift > 0)] for pair, shift in zip(_CHANGES, shifts[:, 0], strict=False)]
    p_values = np.mean(scores.max(axis=0) >= scores[:, :1] - _ROUNDING, axis=1)
    return dict(zip(["different in content", *names], p_values.tolist(), strict=True))


def _apart_from_the_rest(rows: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """For each mask, two sums over its rows. They are of squares, so that a few rows can decide.

    One is of how far the nearest row outside the mask is beyond the usual, which shows outliers.
    The other is of how many rows inside come before that one, which shows a group that keeps to
    itself (Schilling, 1986), even in the midst of a varied reference.
    """
    distances, totals = _to_others(rows, rows), np.zeros((2, len(is_new)))
    excess = np.maximum(distances - np.median(distances.min(axis=1)), 0) ** 2
    masks, members = np.nonzero(is_new)
    for n_nearer, neighbours in enumerate(np.argsort(distances, axis=1).T):
        is_found = ~is_new[masks, neighbours[members]]
        found = members[is_found]
        totals[0] += np.bincount(masks[is_found], excess[found, neighbours[found]], len(is_new))
        totals[1] += np.bincount(masks[is_found], minlength=len(is_new)) * n_nearer**2
        masks, members = masks[~is_found], members[~is_found]
    return totals
