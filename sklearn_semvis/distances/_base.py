"""What every distance shares: input checks, the threshold and the score."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from .. import pairwise
from .._utils import check_labels, row_blocks
from ..images import ImageArray, validate_input
from ..metrics import MAX_BLOCK_PAIRS, all_pairs_auc, check_false_positive_rate
from ..model_selection import ClassLabels, Labels, PairLabels, as_labels
from ._calibration import (
    MAX_IMAGES,
    Calibration,
    LabelledPairs,
    Measure,
    NoVerdictError,
    PoolPairs,
    calibrate,
    check_paired,
    measured_pairs,
)
from ._leaks import are_repeats, check_leaks, leaked_images
from ._plain import Step, own_step

if TYPE_CHECKING:
    from ._plain import PlainDistance


class BaseDistance(TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """Base class of the distances. ``X`` has one row per image, and ``y`` is its class.

    A subclass takes the parameters ``false_positive_rate`` and ``n_jobs``, and implements ``_fit``
    and ``_embed``. Unless it overrides ``_pairwise`` and ``_paired``, the embedded rows are
    compared by its ``metric_``.

    Attributes
    ----------
    operating_point_ : CalibratedPoint or None
        The threshold, with its true-positive and false-positive rates and their intervals. It is
        None if there was too little to place it by, and ``threshold_`` then says what to supply.
    """

    false_positive_rate: float | None
    n_jobs: int | None
    metric_: str
    _takes_pairs = False  # Whether `_fit` can use `PairLabels` in place of classes.
    _open_set = False  # Whether verdicts are meant for unseen classes alone: see `calibrate`.

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the distance, and choose its threshold from the classes ``y``."""
        check_false_positive_rate(self.false_positive_rate)
        X = self._validate(X, reset=True)
        y = self._check_target(y, len(X))
        pairs = self._fit(X, None if isinstance(y, PairLabels) and not self._takes_pairs else y)
        if not isinstance(pairs, LabelledPairs | PoolPairs | Calibration):
            pairs = None if y is None else self._training_pairs(X, as_labels(y))
        among, rate = partial(self._among, X), self.false_positive_rate
        self._calibration = calibrate(X, y, pairs, among, rate, open_set=self._open_set)
        self.operating_point_ = self._calibration.point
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
        check_paired(first.shape[0], second.shape[0])
        return self._paired(first, second)

    def predict_pairs(self, X: Any, Y: Any) -> np.ndarray:
        """Whether each row of ``X`` shows the same category as its partner in ``Y``."""
        return self._calibrated_distances(X, Y) <= np.float64(self.threshold_)

    def predict_pairs_proba(self, X: Any, Y: Any, *, prior: float = 0.5) -> np.ndarray:
        """The probability that each pair shows one category, or NaN if no positive pair was seen.

        ``prior`` is the share of such pairs among those that you ask about.
        """
        return self._calibration.probability(self._calibrated_distances(X, Y), prior)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The AUC over all pairs of ``X``. A pair weighs the product of its images' weights.

        Copies would inflate it. Those within a class count once, and an image is left out if the
        model learned from the pool's copy of it. If over a fifth are, the score is refused.
        """
        X = list(X) if isinstance(X, Iterator) else X
        rows, y, left_out = self._rows_to_score(X, y, self, X)
        return all_pairs_auc(self._pairwise, rows, y, sample_weight, without=left_out)

    @property
    def threshold_(self) -> float:
        """The largest distance at which two images are called the same category."""
        check_is_fitted(self)
        if self.operating_point_ is None:
            raise NoVerdictError(f"This {type(self).__name__} {self._calibration.refusal}")
        return self.operating_point_.threshold

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = getattr(self, "metric", None) == "chi2"
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @abstractmethod
    def _fit(self, X: Any, y: Any) -> LabelledPairs | PoolPairs | Calibration | None:
        """Learn from validated ``X`` and its classes ``y``, which may be None.

        Return held-out pairs to calibrate on, or None if the training images themselves serve.
        """

    @abstractmethod
    def _embed(self, X: Any) -> Any:
        """Validated ``X`` as rows to compare: anything with ``shape`` that can be indexed."""

    def _plain_steps(self) -> list[Step]:
        """``transform`` as steps that an index can store. The default cannot be stored."""
        return [own_step(self._rows)]

    def _plain(self) -> "PlainDistance":
        """The whole distance in that form. It changes wherever ``_pairwise`` does."""
        from ._plain import PlainDistance  # It loads numba, which not every distance needs.

        return PlainDistance(self._plain_steps(), {"metric": self.metric_}, self._n_columns())

    def _n_columns(self) -> int:
        return getattr(self, "_n_features_out", 0) or getattr(self, "n_features_in_", 0)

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

    def _rows_to_score(self, X: Any, y: Any, model: Any, images: Any) -> tuple[Any, Any, Any]:
        """The rows of ``X``, its labels, and a mask of the copies to leave out.

        ``model`` is the pipeline that this distance ends, and ``images`` is its input.
        """
        check_is_fitted(self)
        X = self._validate(X, reset=False)
        y = check_labels(y, len(X))
        check_leaks(leaked := leaked_images(model, images), images)
        return self._embed(X), y, leaked | are_repeats(X, ClassLabels(y), self.n_jobs)

    def _training_pairs(self, X: Any, labels: Labels) -> LabelledPairs:
        rows = labels.sample(MAX_IMAGES)
        rows = rows[~are_repeats(_safe_indexing(X, rows), labels.subset(rows), self.n_jobs)]
        return measured_pairs(labels, self._measure(X), among=rows)

    def _calibrated_distances(self, X: Any, Y: Any) -> np.ndarray:
        """The pairs' distances, unless the calibration does not hold for these images."""
        self.threshold_  # noqa: B018  (It raises if there is none.)
        distances = self.paired_distances(X, Y)
        if self._calibration.resemblance is not None:
            sides = [self._validate(side, reset=False) for side in (X, Y)]
            if isinstance(sides[0], ImageArray) == isinstance(sides[1], ImageArray):
                sides = [np.concatenate(sides).view(type(np.asanyarray(sides[0])))]
            for side in sides:
                self._calibration.check_queries(side, partial(self._among, side))
        return distances

    def _among(self, X: Any, rows: np.ndarray) -> np.ndarray:
        return self._pairwise(self._embed(_safe_indexing(X, rows)))

    def _measure(self, X: Any) -> Measure:
        """The distances of pairs among the rows of validated ``X``."""
        return lambda rows, pairs: self._listed(
            self._embed(_safe_indexing(X, rows)), pairs.left, pairs.right
        )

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
