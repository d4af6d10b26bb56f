"""What every distance shares: input checks, the forward pass, the threshold and the score."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from math import prod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, _safe_indexing, gen_batches
from sklearn.utils.validation import check_is_fitted

from .._utils import ReleaseMixin, check_labels, row_blocks
from ..images import ImageArray, Samples, are_images, image_array, validate_input
from ..metrics import all_pairs_auc, check_false_positive_rate
from ..model_selection import ClassLabels, PairLabels, Target, as_labels
from ._calibration import (
    MAX_IMAGES,
    MIN_CLASSES,
    N_REFERENCES,
    Calibration,
    LabelledPairs,
    NoVerdictError,
    PoolReference,
    Reference,
    Traits,
    are_odd,
    calibrate,
    distinct_sample,
    measured_pairs,
    reference_sample,
)
from ._leaks import are_repeats, check_leaks, leaked_images, refuse_leaks, training_sample
from ._plain import Comparison, Embedding, Matrix, Step, compare, dense, own_comparison, run


def is_built_in(estimator: BaseEstimator) -> bool:
    """Whether its class is ours. A user's subclass may compute something else than its base."""
    return type(estimator).__module__.partition(".")[0] == __name__.partition(".")[0]


class StepTransformer(TransformerMixin, ReleaseMixin, BaseEstimator):
    """Runs the ``_steps`` that ``fit`` has left, on feature rows or on those of an extractor."""

    _steps: list[Step]
    _block_rows = 1024  # The most rows that are worked on at once.

    def transform(self, X: Samples) -> np.ndarray:
        """The representation in which images are compared.

        Images are refused if the model learned from a pool's copies of them, since a later step of
        a pipeline would look better on them than it is.
        """
        checked = self._checked(X)
        refuse_leaks(self, checked if isinstance(checked, ImageArray) else X)
        return self._transformed(checked)

    def fit_transform(self, X: Samples, y: ArrayLike | None = None) -> np.ndarray:
        """Fit to ``X`` and its classes ``y``, then transform ``X``."""
        self.fit(X, y)
        # A model may always learn from its training images, so they are not refused.
        is_checked = hasattr(self, "_leaked")
        return self._transformed(self._checked(X)) if is_checked else self.transform(X)

    def _transformed(self, X: np.ndarray) -> np.ndarray:
        if type(self)._embed is not StepTransformer._embed:  # A user's own has no steps.
            return self._embed(X)  # type: ignore[return-value]
        return dense(self._run(self._transform_steps(), X))

    def _checked(self, X: Samples) -> np.ndarray:
        self._check_fitted()
        return self._validate(X, reset=False)

    def _rows(self, X: Samples) -> Matrix:
        return self._embed(self._checked(X))

    def _check_fitted(self) -> None:
        check_is_fitted(self)
        if is_built_in(self) and not hasattr(self, "_steps"):
            raise NotFittedError(
                f"The fit of this {type(self).__name__} failed, or it was saved by another release "
                "of sklearn-semvis. Fit it again."
            )

    def _extractor(self) -> BaseEstimator | None:
        """What `_features` describes images with."""
        return None

    def _features(self, X: np.ndarray) -> np.ndarray:
        """Validated ``X`` as the rows that the steps take."""
        return X

    def _transform_steps(self) -> list[Step]:
        """The steps of ``transform``, which may omit some that only a comparison needs."""
        return self._steps

    def _embed(self, X: np.ndarray) -> Matrix:
        """Validated ``X`` as rows to compare: anything with ``shape`` that can be indexed."""
        return self._run(self._steps, X)

    def _run(self, steps: list[Step], X: np.ndarray) -> Matrix:
        if not steps:
            return self._features(X)
        dtype = np.float64 if X.dtype == np.float64 else np.float32
        for block in row_blocks(len(X), 32 * prod(X.shape[1:]), max_rows=self._block_rows):
            found = self._run_block(steps, self._features(X[block]))
            if not block.start:
                rows = np.empty((len(X), found.shape[1]), dtype)
            rows[block] = dense(found)
        return rows

    def _run_block(self, steps: list[Step], features: np.ndarray) -> Matrix:
        return run(steps, features)


class BaseDistance(StepTransformer, metaclass=ABCMeta):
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

    def fit(self, X: Samples, y: ArrayLike | PairLabels | None = None) -> Self:
        """Fit the distance, and choose its threshold from the classes ``y``."""
        check_false_positive_rate(rate := self.false_positive_rate)
        X = self._validate(X, reset=True)
        target = self._check_target(y, len(X))
        pairs = self._fit(X, self._to_learn_from(target))
        if not isinstance(pairs, LabelledPairs | Calibration):
            pairs = None if target is None else self._training_pairs(X, target)
        self._calibration = calibrate(X, target, pairs, self._embedding, rate, self._open_set)
        self.operating_point_ = self._calibration.point
        if self.operating_point_ is not None:
            self._reference = self._calibration.reference or self._own_reference(X, target)
        return self

    def pairwise_distances(self, X: Samples, Y: Samples | None = None) -> np.ndarray:
        """The distance from every row of ``X`` to every row of ``Y``, or of ``X`` itself."""
        return self._pairwise(self._rows(X), None if Y is None else self._rows(Y))

    def paired_distances(self, X: Samples, Y: Samples) -> np.ndarray:
        """The distance from each row of ``X`` to the row of ``Y`` at the same position."""
        first, second = (self._embedding(self._checked(side)) for side in (X, Y))
        return first.paired(second)

    def predict_pairs(self, X: Samples, Y: Samples) -> np.ndarray:
        """Whether each row of ``X`` shows the same category as its partner in ``Y``.

        New classes get an answer. Another kind of image raises a ``ValueError``.
        """
        return self._calibrated_distances(X, Y) <= np.float64(self.threshold_)

    def predict_pairs_proba(self, X: Samples, Y: Samples, *, prior: float = 0.5) -> np.ndarray:
        """The probability that each pair shows one category, or NaN if no positive pair was seen.

        ``prior`` is the share of such pairs among those that you ask about.
        """
        return self._calibration.probability(self._calibrated_distances(X, Y), prior)

    def score(self, X: Samples, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The AUC over all pairs of ``X``. A pair weighs the product of its images' weights.

        Copies would inflate it. Those within a class count once, and an image is left out if the
        model learned from the pool's copy of it. If over a fifth are, the score is refused.
        """
        X = list(X) if isinstance(X, Iterator) else X
        images, labels, left_out = self._to_score(X, y, self, X)
        return all_pairs_auc(Embedding.pairwise, images, labels, sample_weight, without=left_out)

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
    def _fit(self, X: np.ndarray, y: Target | None) -> LabelledPairs | Calibration | None:
        """Learn from validated ``X`` and its classes ``y``. A built-in distance stores `_steps`.

        Return held-out pairs to calibrate on, or None if the training images themselves serve.
        """

    def _fit_steps(self, X: np.ndarray, y: Target | None) -> object:
        """Store the steps that `_fit` would. A distance may spare itself the held-out pairs."""
        return self._fit(X, y)

    def _fit_fold(self, X: Samples, y: Target | None) -> Self:
        """Fit without choosing a threshold, as for a fold, an index or a clustering."""
        X = self._validate(X, reset=True)
        self._fit_steps(X, self._to_learn_from(self._check_target(y, len(X))))
        return self

    def _fold_model(self) -> Self:
        """An unfitted copy for a part of the rows, with what this fit settled on all of them."""
        settled = {"metric": self.metric_} if getattr(self, "metric", None) == "auto" else {}
        return clone(self).set_params(**settled)

    def _check_target(self, y: ArrayLike | PairLabels | None, n_images: int) -> Target | None:
        needs_y = self.__sklearn_tags__().target_tags.required
        if not isinstance(y, PairLabels):
            return _check_classes(y, n_images) if needs_y or y is not None else None
        if needs_y and not self._takes_pairs:
            raise ValueError(
                f"This {type(self).__name__} learns from the class of each image, which pair "
                "labels do not give. Fit it on images and their classes and wrap it in "
                "FrozenEstimator, or use MaxMarginDistance, which learns from pairs."
            )
        return y

    def _to_learn_from(self, y: Target | None) -> Target | None:
        return None if isinstance(y, PairLabels) and not self._takes_pairs else y

    def _training_pairs(self, X: np.ndarray, y: Target) -> LabelledPairs:
        labels = as_labels(y)
        rows = labels.sample(MAX_IMAGES)
        rows = rows[~are_repeats(_safe_indexing(X, rows), labels.subset(rows), self.n_jobs)]
        return measured_pairs(X, labels, self._embedding, among=rows)

    def _to_score(
        self, X: Samples, y: ArrayLike, model: BaseEstimator, images: Samples
    ) -> tuple[Embedding, np.ndarray, np.ndarray]:
        """The embedding of ``X``, its labels, and a mask of the copies to leave out.

        ``model`` is the pipeline that this distance ends, and ``images`` is its input.
        """
        X = self._checked(X)
        y = _check_classes(y, len(X))
        check_leaks(leaked := leaked_images(model, images), images)
        # Pixels show edited copies. A table may hold other columns beside its images.
        has_pixels = not hasattr(images, "columns") and are_images(images)
        originals = image_array(images) if has_pixels else X
        return self._embedding(X), y, leaked | are_repeats(originals, ClassLabels(y), self.n_jobs)

    def _calibrated_distances(self, X: Samples, Y: Samples) -> np.ndarray:
        """The pairs' distances, unless the calibration does not hold for these images."""
        self.threshold_  # noqa: B018  (It raises if there is none.)
        sides = self._checked(X), self._checked(Y)
        distances = self._embedding(sides[0]).paired(self._embedding(sides[1]))
        self._check_kind(*sides)
        return distances

    def _check_kind(self, X: np.ndarray, Y: np.ndarray) -> None:
        """Refuse pairs of validated images if either side, taken together, is of another kind.

        Less evidence will do if both sides are odd, since a model finds all odd images alike.
        """
        sides = distinct_sample(X), distinct_sample(Y)
        both_odd = all(are_odd(self._novelty(side)).mean() > 0.5 for side in sides)
        if both_odd or not all(map(self._threshold_holds, sides)):
            raise NoVerdictError(
                f"{self._reference.doubt} Distances still work. For verdicts, fit it on images of "
                f"this kind, of {MIN_CLASSES} or more classes."
            )

    def _doubts(self, X: np.ndarray) -> np.ndarray:
        """Why each image may be of another kind, or "". If all together are, each one is."""
        if not self._threshold_holds(distinct_sample(X)):
            return np.full(len(X), self._reference.doubt)
        return np.where(are_odd(self._novelty(X)), self._reference.doubt, "")

    def _novelty(self, X: np.ndarray) -> np.ndarray:
        blocks = (_safe_indexing(X, block) for block in gen_batches(len(X), N_REFERENCES))
        return np.hstack([self._reference.measure(self._query_traits(b))[0] for b in blocks])

    def _threshold_holds(self, X: np.ndarray) -> bool:
        """Whether it does for a few distinct images."""
        assert self.operating_point_ is not None
        accepted = np.eye(len(X), dtype=bool)
        if len(X) > 1:
            accepted |= self._embedding(X).pairwise() <= self.threshold_
        return self._reference.holds_for(self._query_traits(X), accepted, self.operating_point_)

    def _own_reference(self, X: np.ndarray, y: Target | None) -> Reference:
        """A sample of the training images, from among those that a fit has described."""
        described, labels = training_sample(np.arange(len(X)), y)
        rows, codes = reference_sample(len(described), labels)
        return Reference(self._traits(_safe_indexing(X, described[rows])), codes)

    def _query_traits(self, X: np.ndarray) -> Traits:
        reference = self._reference
        return reference.traits(X) if isinstance(reference, PoolReference) else self._traits(X)

    def _traits(self, X: np.ndarray) -> Traits:
        """The features and appearance of validated images, which do not depend on the fit."""
        return Traits.of(X, self._features(X), self.n_jobs)

    def _comparison(self) -> Comparison:
        """How two rows are compared, in the form that an index stores."""
        return {"metric": self.metric_}

    def _pairwise(self, first: Matrix, second: Matrix | None = None) -> np.ndarray:
        return compare(self._comparison(), first, second, n_jobs=self.n_jobs)

    def _paired(self, first: Matrix, second: Matrix) -> np.ndarray:
        return compare(self._comparison(), first, second, paired=True)

    def _embedding(self, X: np.ndarray) -> Embedding:
        return Embedding(self._embed(X), own_comparison(self))

    def _validate(self, X: Samples, *, reset: bool) -> np.ndarray:
        X = validate_input(self, X, reset=reset, dtype=[np.float64, np.float32], order="C")
        if isinstance(X, ImageArray):
            raise ValueError(
                f"{type(self).__name__} takes one row of features per image, not images. Put a "
                f"descriptor before it: make_pipeline(GISTTransformer(), {type(self).__name__}())."
            )
        return X


def _check_classes(y: ArrayLike | None, n_images: int) -> np.ndarray:
    labels = check_labels(y, n_images)
    if labels.dtype.kind == "U" and "" in labels:
        raise ValueError(
            'y holds the label "", which marks an image with no class. Leave out those images. A '
            "distance that needs no labels can also be fitted on all of them, without y."
        )
    return labels
