"""What the distances that learn from features share: a threshold from held-out classes."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ._base import BaseDistance, LabelledPairs
from ._held_out import Measure, check_numbers, generator, held_out_distances, require_pairs
from ._labels import ClassLabels, Labels, PairLabels


class LearnedDistance(BaseDistance):
    """A subclass also takes ``cv`` and ``random_state``, and implements ``_learn``."""

    cv: int | None
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @abstractmethod
    def _learn(self, X: np.ndarray, labels: Labels) -> None:
        """Learn from labels that have pairs of both kinds."""

    def _fit(self, X: Any, y: np.ndarray | None) -> None:
        assert y is not None
        self._check_and_learn(X, ClassLabels(y))

    def _threshold_pairs(self, X: Any, y: np.ndarray | None) -> LabelledPairs:
        assert y is not None
        return self._held_out_pairs(X, ClassLabels(y))

    def _check_and_learn(self, X: np.ndarray, labels: Labels) -> None:
        check_numbers(self, cv=2)
        require_pairs(labels)
        self._learn(X, labels)

    def _held_out_pairs(self, X: np.ndarray, labels: Labels) -> LabelledPairs:
        def measure_with(model: LearnedDistance) -> Measure:
            def measure(rows: np.ndarray, pairs: PairLabels) -> np.ndarray:
                return model._listed(model._embed(X[rows]), pairs.left, pairs.right)[:, None]

            return measure

        def refit(rows: np.ndarray) -> Measure:
            model = self._fold_model()
            model._learn(X[rows], labels.subset(rows))
            return measure_with(model)

        rng = generator(self.random_state)
        same, distances = held_out_distances(labels, measure_with(self), refit, cv=self.cv, rng=rng)
        return same, distances[:, 0]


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
