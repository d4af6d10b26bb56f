"""What every distance shares: input checks, the threshold and the score."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import pairwise
from .._utils import row_blocks
from ..images import are_images, image_array
from ..metrics import (
    OperatingPoint,
    WeightedPairs,
    all_pairs,
    check_false_positive_rate,
    operating_point,
    require_both_kinds,
    streamed_auc,
)
from ._labels import ClassLabels, PairLabels

# Whether each pair is of one class, and its distance.
LabelledPairs = tuple[np.ndarray, np.ndarray]

MAX_THRESHOLD_IMAGES = 1500  # A million pairs place a threshold well enough.
MAX_BLOCK_PAIRS = 2**22


class BaseDistance(TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """Base class of the distances. ``X`` has one row per image, and ``y`` is its class.

    A subclass takes the parameters ``false_positive_rate`` and ``n_jobs``, and implements ``_fit``
    and ``_embed``. Unless it overrides ``_pairwise`` and ``_paired``, the embedded rows are
    compared by its ``metric_``.

    Attributes
    ----------
    operating_point_ : OperatingPoint or None
        The threshold with its true-positive and false-positive rates, if there were pairs to
        choose it from.
    """

    false_positive_rate: float | None
    n_jobs: int | None
    metric_: str

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the distance, and choose its threshold from the classes ``y``."""
        check_false_positive_rate(self.false_positive_rate)
        X = self._validate(X, reset=True)
        needs_y = self.__sklearn_tags__().target_tags.required
        labels = check_labels(X, y) if needs_y or y is not None else None
        self._fit(X, labels)
        self._set_threshold(self._threshold_pairs(X, labels))
        return self

    def transform(self, X: Any) -> Any:
        """The representation in which the distance compares images."""
        return self._rows(X)

    def pairwise_distances(self, X: Any, Y: Any = None) -> np.ndarray:
        """The distance from every row of ``X`` to every row of ``Y``, or of ``X`` itself."""
        return self._pairwise(self._rows(X), None if Y is None else self._rows(Y))

    def paired_distances(self, X: Any, Y: Any) -> np.ndarray:
        """The distance from each row of ``X`` to the row of ``Y`` at the same position."""
        first, second = self._rows(X), self._rows(Y)
        if first.shape[0] != second.shape[0]:
            raise ValueError(
                f"X has {first.shape[0]} rows and Y has {second.shape[0]}, so they do not pair up. "
                "To compare each with each, use pairwise_distances."
            )
        return self._paired(first, second)

    def predict_pairs(self, X: Any, Y: Any) -> np.ndarray:
        """Whether each row of ``X`` shows the same category as its partner in ``Y``."""
        threshold = np.float64(self.threshold_)  # A Python float would be rounded to float32.
        return self.paired_distances(X, Y) <= threshold

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The AUC over all pairs of ``X``. A pair weighs the product of its images' weights."""
        rows = self._rows(X)
        codes = ClassLabels(check_labels(rows, y)).codes
        order = np.argsort(codes, kind="stable")
        weights = None
        if sample_weight is not None:
            weights = column_or_1d(check_array(sample_weight, ensure_2d=False, dtype=np.float64))
            check_consistent_length(codes, weights)
            if (weights < 0).any():
                raise ValueError("sample_weight has negative values.")
            order = order[weights[order] > 0]
            weights = weights[order]
        rows, codes = rows[order], codes[order]
        require_both_kinds(*ClassLabels(codes).counts())
        distances, pair_weights = zip(
            *self._pair_blocks(rows, codes, weights, same=True), strict=True
        )
        return streamed_auc(
            (np.concatenate(distances), None if weights is None else np.concatenate(pair_weights)),
            self._pair_blocks(rows, codes, weights, same=False),
        )

    @property
    def threshold_(self) -> float:
        """The largest distance at which two images are called the same category."""
        check_is_fitted(self)
        if self.operating_point_ is None:
            raise NotFittedError(
                f"This {type(self).__name__} has no threshold, since it saw no labelled pairs. "
                "Fit it with y, with two classes or more and two images in one of them."
            )
        return self.operating_point_.threshold

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = getattr(self, "metric", None) == "chi2"
        return tags

    @abstractmethod
    def _fit(self, X: Any, y: np.ndarray | None) -> None:
        """Learn from validated ``X`` and labels."""

    @abstractmethod
    def _embed(self, X: Any) -> Any:
        """Validated ``X`` as rows to compare: anything with ``shape`` that can be indexed."""

    def _fit_pairs(self, X: Any, pairs: PairLabels) -> None:
        """Fit from labelled pairs of the rows of validated ``X``, whose classes are unknown."""
        if self.__sklearn_tags__().target_tags.required:
            raise ValueError(
                f"This {type(self).__name__} learns from the class of each image, which pair "
                "labels do not give. Fit it on images and their classes and wrap it in "
                "FrozenEstimator, or use MaxMarginDistance, which learns from pairs."
            )
        self._fit(X, None)
        self._set_threshold((pairs.same, self._listed(self._embed(X), pairs.left, pairs.right)))

    def _fold_model(self) -> Self:
        """An unfitted copy for a part of the rows, with what this fit settled on all of them."""
        settled = {"metric": self.metric_} if getattr(self, "metric", None) == "auto" else {}
        return clone(self).set_params(**settled)

    def _listed(self, rows: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The distances of the pairs ``(rows[left], rows[right])``, in bounded memory."""
        if rows.shape[0] ** 2 <= min(40 * len(left), MAX_BLOCK_PAIRS):
            return self._pairwise(rows)[left, right]
        blocks = row_blocks(len(left), 16 * rows.shape[1], max_rows=2048)
        return np.concatenate([self._paired(rows[left[b]], rows[right[b]]) for b in blocks])

    def _pairwise(self, first: Any, second: Any = None) -> np.ndarray:
        return pairwise.pairwise_distances(first, second, metric=self.metric_, n_jobs=self.n_jobs)

    def _paired(self, first: Any, second: Any) -> np.ndarray:
        return pairwise.paired_distances(first, second, metric=self.metric_)

    def _validate(self, X: Any, *, reset: bool) -> Any:
        if are_images(X):
            raise ValueError(
                f"{type(self).__name__} takes one row of features per image, not images. Put a "
                f"descriptor before it: make_pipeline(GISTTransformer(), {type(self).__name__}())."
            )
        return self._validate_features(X, reset=reset)

    def _validate_features(self, X: Any, *, reset: bool) -> np.ndarray:
        return validate_data(self, X, reset=reset, dtype=[np.float64, np.float32], order="C")

    def _validate_images(self, X: Any, image_shape: Any = None, *, reset: bool) -> np.ndarray:
        if reset:
            forget_features(self)
        return image_array(X, image_shape)

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._embed(self._validate(X, reset=False))

    def _threshold_pairs(self, X: Any, y: np.ndarray | None) -> LabelledPairs | None:
        """The pairs that the threshold is chosen from."""
        if y is None:
            return None
        chosen = ClassLabels(y).sample(MAX_THRESHOLD_IMAGES)
        return all_pairs(self._pairwise(self._embed(X[chosen])), y[chosen])

    def _set_threshold(self, pairs: LabelledPairs | None) -> None:
        self.operating_point_: OperatingPoint | None = None
        if pairs is not None and pairs[0].any() and not pairs[0].all():
            rate = self.false_positive_rate
            self.operating_point_ = operating_point(*pairs, false_positive_rate=rate)

    def _pair_blocks(
        self, rows: Any, codes: np.ndarray, weights: np.ndarray | None, *, same: bool
    ) -> Iterator[WeightedPairs]:
        """The positive or the negative pairs of rows sorted by class, a block at a time."""
        n_rows = len(codes)
        class_end = np.searchsorted(codes, codes, side="right")
        for block in row_blocks(n_rows, 40 * n_rows, max_rows=max(1, MAX_BLOCK_PAIRS // n_rows)):
            ends = class_end[block, None]
            span = slice(block.start, ends[-1, 0]) if same else slice(ends[0, 0], n_rows)
            columns = np.arange(span.start, span.stop)
            if not len(columns):
                continue
            later = columns > np.arange(block.start, block.stop)[:, None]
            kept = later & (columns < ends) if same else columns >= ends
            yield (
                self._pairwise(rows[block], rows[span])[kept],
                None if weights is None else np.outer(weights[block], weights[span])[kept],
            )


def check_labels(X: Any, y: Any) -> np.ndarray:
    """``y`` as an array with one class for each row of ``X``."""
    if y is None:
        raise ValueError(
            "This requires y to be passed, but the target y is None. Give the class of each image."
        )
    labels = column_or_1d(y, warn=True)
    check_consistent_length(X, labels)
    try:
        usable = all(label is not None and label == label for label in np.unique(labels))
    except TypeError:  # Labels that do not sort, or pandas' NA.
        usable = False
    if not usable:
        raise ValueError(
            "y contains NaN or None, or mixes text with numbers. Leave out the images that have no "
            "class, and give all labels one type."
        )
    return labels


def forget_features(estimator: Any) -> None:
    """Images have no columns, so drop what an earlier fit on features recorded."""
    for name in ("n_features_in_", "feature_names_in_"):
        vars(estimator).pop(name, None)
