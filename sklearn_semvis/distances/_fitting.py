"""Fit models that end in a distance, from classes or from pairs, sharing their equal steps."""

from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from .._utils import unwrap
from ..descriptors import ImageTransformer, describe
from ..images import are_images, image_array
from ..metrics import check_false_positive_rate
from ._access import unwrap_distance
from ._base import BaseDistance, forget_features
from ._labels import Labels, PairLabels
from ._learned import LearnedDistance


class SharedSteps:
    """Fits and applies steps, doing each only once for one input object."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self._n_jobs = n_jobs
        self._fits: list[tuple[Any, Any, Any]] = []
        self._outputs: list[tuple[Any, Any, Any]] = []

    def fit(self, step: Any, X: Any, y: np.ndarray | None) -> tuple[Any, Any]:
        """A fitted clone of ``step``, and its output."""
        if step is None or isinstance(step, str):  # "passthrough"
            return step, X
        if isinstance(step, Pipeline):
            steps, X = self.fit_all(step.steps, X, y)
            return Pipeline(steps), X
        for other, source, fitted in self._fits:
            if source is X and _equal(other, step):
                return fitted, self.transform(fitted, X)
        fitted = clone(step)
        if is_label_free(fitted):
            fitted.fit(X, None)
        else:
            self._outputs.append((fitted, X, fitted.fit_transform(X, y)))
        self._fits.append((step, X, fitted))
        return fitted, self.transform(fitted, X)

    def fit_all(self, steps: list[Any], X: Any, y: np.ndarray | None) -> tuple[list[Any], Any]:
        """The same for a pipeline's named steps, in turn."""
        fitted_steps = []
        for name, step in steps:
            fitted, X = self.fit(step, X, y)
            fitted_steps.append((name, fitted))
        return fitted_steps, X

    def transform(self, step: Any, X: Any, *, named: bool = False) -> Any:
        """The output of the fitted ``step``. The memo has no column names, if those are needed."""
        before, step = unwrap(step)
        for inner in before:
            X = self.transform(inner, X)
        for other, source, output in self._outputs:
            if other is step and source is X:
                return output
        if isinstance(step, ImageTransformer) and not named:
            output = describe(step, X, n_jobs=self._n_jobs)
        else:
            output = step.transform(X)
        self._outputs.append((step, X, output))
        return output

    def rows(self, model: Any, X: Any) -> tuple[BaseDistance, Any]:
        """The distance that ends the fitted ``model``, and ``X`` as the rows that it compares."""
        steps, distance = unwrap_distance(model)
        for step, following in pairwise([*steps, distance]):
            X = self.transform(step, X, named=hasattr(following, "feature_names_in_"))
        return distance, distance._rows(X)


def fit_model(
    model: Any, X: Any, labels: Labels | None, shared: SharedSteps, *, fold: bool = False
) -> Any:
    """A fitted clone of a distance, or of a pipeline or search that ends in one.

    In a ``fold``, a learner places no threshold, and does not warn of what it failed to learn.
    """
    if model is None or isinstance(model, str):
        raise TypeError(f"Expected a distance, such as DirectDistance(), but got {model!r}.")
    y = None if labels is None else labels.classes
    if isinstance(model, Pipeline):
        steps, X = shared.fit_all(model.steps[:-1], X, y)
        name, last = model.steps[-1]
        return Pipeline([*steps, (name, fit_model(last, X, labels, shared, fold=fold))])
    if isinstance(model, FrozenEstimator) or not hasattr(model, "refit"):
        unwrap_distance(model)  # Refuses anything else before it is fitted.
    if isinstance(model, FrozenEstimator):
        return model
    if fold and labels is not None and isinstance(model, LearnedDistance):
        model = clone(model)
        model._learn(model._validate(X, reset=True), labels)
        return model
    if not isinstance(labels, PairLabels):
        return clone(model).fit(X, y)
    if not isinstance(model, BaseDistance):
        raise ValueError(
            f"This {type(model).__name__} needs the class of each image, which pair labels do not "
            "give. Search over the PairClassifier instead, or fit the search and wrap it in "
            "FrozenEstimator."
        )
    distance = clone(model)
    check_false_positive_rate(distance.false_positive_rate)
    distance._fit_pairs(distance._validate(X, reset=True), labels)
    return distance


def is_label_free(step: Any) -> bool:
    """Whether ``step`` is sure to learn nothing from labels, so that all folds may share it."""
    if isinstance(step, FrozenEstimator | ImageTransformer):
        return True
    if isinstance(step, Pipeline):
        return all(is_label_free(inner) for _, inner in step.steps)
    return isinstance(step, BaseEstimator) and not get_tags(step).requires_fit


def needs_classes(model: Any) -> bool:
    """Whether the unfitted ``model`` is known to need ``y``."""
    if isinstance(model, Pipeline):
        return any(needs_classes(step) for _, step in model.steps)
    if isinstance(model, FrozenEstimator) or not isinstance(model, BaseEstimator):
        return False
    return hasattr(model, "refit") or get_tags(model).target_tags.required


def needs_non_negative(model: Any) -> bool:
    """Whether the first step of ``model`` refuses negative features."""
    while isinstance(model, Pipeline) and model.steps:
        model = model.steps[0][1]
    return isinstance(model, BaseEstimator) and get_tags(model).input_tags.positive_only


def validate_input(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Images or features, ready to be indexed by row. The inner model checks their values."""
    is_table = hasattr(X, "columns") and X.shape[1] > 1
    if are_images(X) and not is_table:
        if reset:
            forget_features(estimator)
        return image_array(X)
    return validate_data(
        estimator, X, reset=reset, skip_check_array=hasattr(X, "columns"), ensure_all_finite=False
    )


def _equal(a: Any, b: Any) -> bool:
    """Whether two steps or parameters are the same recipe. In doubt, they are not."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, FrozenEstimator):
        return a.estimator is b.estimator
    if isinstance(a, BaseEstimator):
        return _equal(a.get_params(deep=False), b.get_params(deep=False))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    return isinstance(a, str | int | float | np.generic | np.ndarray) and np.array_equal(a, b)
