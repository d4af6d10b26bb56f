"""What every distance shares: input checks, the threshold and the score."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .. import pairwise
from .._utils import check_labels, row_blocks
from ..images import ImageArray, validate_input
from ..metrics import MAX_BLOCK_PAIRS, all_pairs_auc, check_false_positive_rate
from ..model_selection import PairLabels, as_labels
from ._calibration import LabelledPairs, Measure, calibrate, measured_pairs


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
    _takes_pairs = False  # Whether `_fit` can use `PairLabels` in place of classes.

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the distance, and choose its threshold from the classes ``y``."""
        check_false_positive_rate(self.false_positive_rate)
        X = self._validate(X, reset=True)
        y = self._check_target(y, len(X))
        pairs = self._fit(X, None if isinstance(y, PairLabels) and not self._takes_pairs else y)
        if not isinstance(pairs, LabelledPairs):
            pairs = None if y is None else measured_pairs(as_labels(y), self._measure(X))
        self.operating_point_ = calibrate(pairs, self.false_positive_rate)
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
        return all_pairs_auc(self._pairwise, self._rows(X), y, sample_weight)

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
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @abstractmethod
    def _fit(self, X: Any, y: Any) -> LabelledPairs | None:
        """Learn from validated ``X`` and its classes ``y``, which may be None.

        Return held-out pairs to choose the threshold from, or None if the training pairs serve.
        """

    @abstractmethod
    def _embed(self, X: Any) -> Any:
        """Validated ``X`` as rows to compare: anything with ``shape`` that can be indexed."""

    def _check_target(self, y: Any, n_images: int) -> Any:
        needs_y = self.__sklearn_tags__().target_tags.required
        if not isinstance(y, PairLabels):
            return check_labels(y, n_images) if needs_y or y is not None else None
        if needs_y and not self._takes_pairs:
            raise ValueError(
                f"This {type(self).__name__} learns from the class of each image, which pair "
                "labels do not give. Fit it on images and their classes and wrap it in "
                "FrozenEstimator, or use MaxMarginDistance, which learns from pairs."
            )
        return y

    def _fit_fold(self, X: Any, y: Any) -> Self:
        """Fit for another model's cross-validation, which has no use for a threshold."""
        return self.fit(X, y)

    def _fold_model(self) -> Self:
        """An unfitted copy for a part of the rows, with what this fit settled on all of them."""
        settled = {"metric": self.metric_} if getattr(self, "metric", None) == "auto" else {}
        return clone(self).set_params(**settled)

    def _measure(self, X: Any) -> Measure:
        """The distances of pairs among the rows of validated ``X``."""
        return lambda rows, pairs: self._listed(self._embed(X[rows]), pairs.left, pairs.right)

    def _listed(self, rows: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The distances of the pairs ``(rows[left], rows[right])``, in bounded memory."""
        if rows.shape[0] ** 2 <= min(40 * len(left) + 1, MAX_BLOCK_PAIRS):
            return self._pairwise(rows)[left, right]
        blocks = row_blocks(len(left), 16 * rows.shape[1], max_rows=2048)
        return np.concatenate([self._paired(rows[left[b]], rows[right[b]]) for b in blocks])

    def _pairwise(self, first: Any, second: Any = None) -> np.ndarray:
        return pairwise.pairwise_distances(first, second, metric=self.metric_, n_jobs=self.n_jobs)

    def _paired(self, first: Any, second: Any) -> np.ndarray:
        return pairwise.paired_distances(first, second, metric=self.metric_)

    def _validate(self, X: Any, *, reset: bool) -> Any:
        X = validate_input(self, X, reset=reset, dtype=[np.float64, np.float32], order="C")
        if isinstance(X, ImageArray):
            raise ValueError(
                f"{type(self).__name__} takes one row of features per image, not images. Put a "
                f"descriptor before it: make_pipeline(GISTTransformer(), {type(self).__name__}())."
            )
        return X

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._embed(self._validate(X, reset=False))
