"""Metrics over labelled pairs."""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d

from .._utils import axis_labels, check_labels, in_label_order

Interval = tuple[float, float]


class OperatingPoint(NamedTuple):
    """A threshold, and its rates on the pairs that it was chosen from."""

    threshold: float
    """Pairs at this distance or less are called the same category."""
    true_positive_rate: float
    """The share of same-category pairs that are called the same."""
    false_positive_rate: float
    """The share of other pairs that are called the same."""


class CalibratedPoint(OperatingPoint):
    """A distance's :class:`OperatingPoint`, with intervals for its rates on unseen classes.

    Attributes
    ----------
    true_positive_interval, false_positive_interval : (float, float)
        Where each rate lies, about nine times in ten, on as many new classes as it was found from.
    """

    true_positive_interval: Interval
    false_positive_interval: Interval

    def __new__(
        cls, point: Sequence[float], true_positive: Interval, false_positive: Interval
    ) -> Self:
        self = super().__new__(cls, *point)
        self.true_positive_interval, self.false_positive_interval = true_positive, false_positive
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (tuple(self), self.true_positive_interval, self.false_positive_interval)

    def __repr__(self) -> str:
        fields = (f"{name}={value}" for name, value in (self._asdict() | vars(self)).items())
        return f"{type(self).__name__}({', '.join(fields)})"


def all_pairs(distances: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Turn a square distance matrix and the images' classes into ``(same, distances)`` by pair.

    A data frame's columns, and a series ``y``, are aligned on the labels of its rows.

    Examples
    --------
    >>> from sklearn_semvis.metrics import all_pairs
    >>> all_pairs([[0, 1, 5], [1, 0, 4], [5, 4, 0]], ["cat", "cat", "dog"])
    (array([ True, False, False]), array([1, 5, 4]))
    """
    if (labels := axis_labels(distances)) is not None and np.ndim(y) == 1:
        y = in_label_order(y, labels, "y")
    distances = np.asarray(in_label_order(distances, None, "distances"))
    if distances.ndim != 2 or distances.shape[0] != distances.shape[1]:
        raise ValueError(f"distances must be a square matrix, not of shape {distances.shape}.")
    codes = np.unique(check_labels(y, len(distances)), return_inverse=True)[1]
    upper = ~np.tri(len(codes), dtype=bool)
    return (codes[:, None] == codes)[upper], distances[upper]


def pair_auc(same: ArrayLike, distances: ArrayLike) -> float:
    """Area under the ROC curve: the chance that a positive pair is nearer than a negative one.

    Examples
    --------
    >>> from sklearn_semvis.metrics import pair_auc
    >>> pair_auc([1, 1, 0, 0], [0.1, 0.5, 0.4, 0.9])
    0.75
    """
    positives, negatives = map(np.sort, _split_by_label(same, distances))
    # A tie counts in one of the two searches, so as a half.
    wins = sum(np.searchsorted(positives, negatives, side).sum() for side in ("left", "right"))
    return int(wins) / 2 / len(positives) / len(negatives)


def pair_roc_curve(same: ArrayLike, distances: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The false-positive and true-positive rates, as the threshold grows."""
    _, fps, tps = _cumulative_counts(same, distances)
    corners = np.ones(len(tps), bool)  # Collinear points are dropped.
    corners[2:-1] = np.diff(tps[1:], 2).astype(bool) | np.diff(fps[1:], 2).astype(bool)
    return fps[corners] / fps[-1], tps[corners] / tps[-1]


def accuracy_at_eer(same: ArrayLike, distances: ArrayLike) -> float:
    """Accuracy where both kinds of error are equally likely (Deselaers and Ferrari's "EER").

    Examples
    --------
    >>> from sklearn_semvis.metrics import accuracy_at_eer
    >>> accuracy_at_eer([1, 1, 0, 0], [0.1, 0.5, 0.4, 0.9])
    0.5
    """
    return equal_error_accuracy(*pair_roc_curve(same, distances))


def operating_point(
    same: ArrayLike, distances: ArrayLike, *, false_positive_rate: float | None = None
) -> OperatingPoint:
    """Choose a threshold: the equal-error point, or the loosest within ``false_positive_rate``.

    Examples
    --------
    >>> from sklearn_semvis.metrics import operating_point
    >>> operating_point([1, 1, 0, 0], [1.0, 2.0, 4.0, 9.0])
    OperatingPoint(threshold=3.0, true_positive_rate=1.0, false_positive_rate=0.0)
    """
    check_false_positive_rate(false_positive_rate)
    levels, fps, tps = _cumulative_counts(same, distances)
    fpr, tpr = fps / fps[-1], tps / tps[-1]
    if false_positive_rate is None:
        chosen = max(1, int(np.argmin(np.abs(tpr + fpr - 1))))
    else:
        chosen = int(np.searchsorted(fpr, false_positive_rate, side="right")) - 1
    # The threshold lies midway between two distances, so that rounding cannot change a verdict.
    edges = np.concatenate([[-np.inf], levels, levels[-1:]])
    threshold = (edges[chosen] + edges[chosen + 1]) / 2
    return OperatingPoint(float(threshold), float(tpr[chosen]), float(fpr[chosen]))


def check_false_positive_rate(rate: float | None) -> None:
    if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < 1):
        raise ValueError(
            "false_positive_rate must be between 0 and 1, or None for the equal-error point; "
            f"got {rate!r}."
        )


def equal_error_accuracy(fpr: np.ndarray, tpr: np.ndarray) -> float:
    """The true-positive rate at which a ROC curve crosses ``tpr = 1 - fpr``."""
    return float(np.interp(1, fpr + tpr, tpr))


def require_both_kinds(n_positive: int, n_negative: int) -> None:
    """Refuse a set of pairs that cannot be scored."""
    advice = "In cross-validation, pass cv=ClassDisjointKFold(), which keeps classes whole."
    if not n_positive:
        raise ValueError(
            f"There is no positive pair: no class has two images here, not counting copies. Add "
            f"some. {advice}"
        )
    if not n_negative:
        raise ValueError(
            f"There is no negative pair: all images are of one class. Add another. {advice}"
        )


def _cumulative_counts(
    same: ArrayLike, distances: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct distances, and the false and the true positives at each as a threshold.

    Position 0 of the counts accepts no pair, and position i those up to ``levels[i - 1]``.
    """
    positives, negatives = _split_by_label(same, distances)
    levels, counts = np.unique(np.concatenate([positives, negatives]), return_counts=True)
    tps = np.bincount(np.searchsorted(levels, np.sort(positives)), minlength=len(levels))
    return levels, np.append(0, np.cumsum(counts - tps)), np.append(0, np.cumsum(tps))


def _split_by_label(same: ArrayLike, distances: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The distances of the positive pairs, and those of the negative ones."""
    labels, values = column_or_1d(same), column_or_1d(distances, dtype=np.float64)
    check_consistent_length(labels, values)
    assert_all_finite(values, input_name="distances")
    if labels.dtype != bool and not np.isin(labels, (0, 1)).all():
        raise ValueError("Pair labels must be 1 for the same category and 0 for different ones.")
    positives, negatives = values[labels == 1], values[labels == 0]
    require_both_kinds(len(positives), len(negatives))
    return positives, negatives
