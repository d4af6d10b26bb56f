"""What the distances that learn from features share: a threshold from held-out classes."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._utils import Seed, as_generator, check_number
from ..images import Samples
from ..metrics import require_both_kinds
from ..model_selection import Labels, Target, as_labels, disjoint_folds
from ._base import BaseDistance
from ._calibration import LabelledPairs, rescaled_pairs
from ._leaks import without_copies_or_outliers


class LearnedDistance(BaseDistance):
    """A subclass also takes ``cv`` and ``random_state``, and implements the abstract methods."""

    cv: int | None
    random_state: Seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @abstractmethod
    def _check_parameters(self, X: np.ndarray) -> None:
        """Refuse parameters that are wrong, or that do not suit ``X``."""

    @abstractmethod
    def _learn(self, X: np.ndarray, labels: Labels) -> Self:
        """Learn the steps from labels that have pairs of both kinds."""

    def _fit(self, X: np.ndarray, y: Target) -> LabelledPairs:  # type: ignore[override]
        check_number(self.cv, "cv", 2, also=[None])
        self._check_parameters(X)
        X, labels = without_copies_or_outliers(X, as_labels(y), self.n_jobs)
        self._learn(X, require_pairs(labels))
        rng = as_generator(self.random_state)
        folds = [] if self.cv is None else disjoint_folds(labels, self.cv, rng)
        models = (self._fold_model()._learn(X[a], labels.subset(a))._embedding for a, _ in folds)
        return rescaled_pairs(X, labels, folds, models, self._embedding, rng)

    def _fit_steps(self, X: np.ndarray, y: Target) -> None:  # type: ignore[override]
        self._check_parameters(X)
        self._learn(*without_copies_or_outliers(X, as_labels(y), self.n_jobs))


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
    def transform(self, X: Samples) -> np.ndarray:
        """The representation in which the distance compares images."""
        return super().transform(X)  # type: ignore[misc]

    @available_if(lambda self: self._has_transform())
    def fit_transform(self, X: Samples, y: ArrayLike | None = None) -> np.ndarray:
        """Fit to ``X`` and its classes ``y``, then transform ``X``."""
        return super().fit_transform(X, y)  # type: ignore[misc]
