"""What the distances that learn from features share: a threshold from held-out classes."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._utils import as_generator, check_number
from ..metrics import require_both_kinds
from ..model_selection import Labels, as_labels
from ._base import BaseDistance
from ._calibration import LabelledPairs, Measure, cross_validated_pairs
from ._leaks import without_copies_or_outliers


class LearnedDistance(BaseDistance):
    """A subclass also takes ``cv`` and ``random_state``, and implements ``_learn``."""

    cv: int | None
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @abstractmethod
    def _learn(self, X: np.ndarray, labels: Labels) -> None:
        """Learn from labels that have pairs of both kinds."""

    def _fit(self, X: Any, y: Any) -> LabelledPairs:
        def refit(rows: np.ndarray) -> Measure:
            model = self._fold_model()
            model._learn(X[rows], labels.subset(rows))
            return model._measure(X)

        check_number(self.cv, "cv", 2, also=[None])
        X, labels = without_copies_or_outliers(X, as_labels(y), self.n_jobs)
        self._learn(X, require_pairs(labels))
        rng = as_generator(self.random_state)
        return cross_validated_pairs(labels, self._measure(X), refit, cv=self.cv, rng=rng)

    def _fit_fold(self, X: Any, y: Any) -> Self:
        X = self._validate(X, reset=True)
        self._learn(*without_copies_or_outliers(X, as_labels(y), self.n_jobs))
        return self


def require_pairs(labels: Labels) -> Labels:
    """Refuse labels that nothing can be learned from."""
    if labels.n_images == 1:
        raise ValueError("Learning a distance takes pairs, but there is only 1 sample.")
    require_both_kinds(*labels.counts())
    return labels


class OptionalTransformMixin:
    """Hides ``transform`` where ``_has_transform`` is false.

    It stands outside ``TransformerMixin``, whose output wrapper would undo the hiding.
    """

    def _has_transform(self) -> bool:
        raise NotImplementedError

    @available_if(lambda self: self._has_transform())
    def transform(self, X: Any) -> Any:
        """The representation in which the distance compares images."""
        return super().transform(X)  # type: ignore[misc]

    @available_if(lambda self: self._has_transform())
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit to ``X`` and its classes ``y``, then transform ``X``."""
        return super().fit_transform(X, y)  # type: ignore[misc]
