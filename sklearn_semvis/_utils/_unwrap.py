"""Reach through scikit-learn's wrappers to the estimators inside."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from copy import copy
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_ESTIMATOR, _FROZEN, _PIPELINE = "base.BaseEstimator", "frozen.FrozenEstimator", "pipeline.Pipeline"


def unwrap(model: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The transformers that ``model`` applies in turn, and the estimator that ends it.

    Pipelines, fitted searches and frozen estimators are opened, however they are nested.
    """
    if not (estimators := _flatten(model)):
        raise TypeError(f"Expected an estimator, such as DeepDistance(), but got {model!r}.")
    *steps, last = estimators
    return steps, last


def apply_steps(steps: Iterable[BaseEstimator], X: Any) -> Any:
    """``X`` after each of the fitted ``steps``."""
    for step in steps:
        X = step.transform(X)
    return X


def unfreeze(estimator: BaseEstimator) -> BaseEstimator:
    """The estimator inside any number of ``FrozenEstimator`` wrappers."""
    return unfreeze(estimator.estimator) if _is(estimator, _FROZEN) else estimator


def with_options(estimator: BaseEstimator, **options: object) -> BaseEstimator:
    """A shallow copy, with those of ``options`` that the estimator has."""
    known = estimator.get_params(deep=False)
    return copy(estimator).set_params(**{k: v for k, v in options.items() if k in known})


def _flatten(model: BaseEstimator) -> list[BaseEstimator]:
    if model is None or isinstance(model, str):  # A pipeline's "passthrough".
        return []
    if _is(model, _FROZEN):
        return _flatten(model.estimator)
    if _is(model, _PIPELINE):
        return [inner for _, step in model.steps for inner in _flatten(step)]
    if hasattr(model, "best_estimator_"):
        return _flatten(model.best_estimator_)
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(
            f"This {type(model).__name__} has no best estimator. Fit it first, with refit on."
        )
    return [model]


def needs_classes(model: BaseEstimator) -> bool:
    """Whether the unfitted ``model`` is known to need ``y``."""
    if _is(model, _PIPELINE):
        return any(needs_classes(step) for _, step in model.steps)
    if _is(model, _FROZEN) or not _is(model, _ESTIMATOR):
        return False
    from sklearn.utils import get_tags

    return hasattr(model, "refit") or get_tags(model).target_tags.required


def needs_non_negative(model: BaseEstimator) -> bool:
    """Whether the first step of ``model`` refuses negative features."""
    from sklearn.utils import get_tags

    while _is(model, _PIPELINE) and model.steps:
        model = model.steps[0][1]
    return _is(model, _ESTIMATOR) and get_tags(model).input_tags.positive_only


def _is(model: object, name: str) -> bool:
    """``isinstance`` without importing scikit-learn: a class that is not loaded has no instance."""
    module, kind = name.split(".")
    return isinstance(model, getattr(sys.modules.get(f"sklearn.{module}"), kind, ()))
