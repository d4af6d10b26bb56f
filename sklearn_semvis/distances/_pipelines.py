"""Fitting and applying several models that end in a distance, with equal steps run only once."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._utils import apply_steps, content_key, unfreeze, unwrap
from ..descriptors import ImageTransformer, describe
from ..model_selection import Labels, PairLabels
from ._base import BaseDistance
from ._plain import PlainDistance, is_built_in, own_step, transformer_steps


class Embedded(NamedTuple):
    """A fitted distance, and some images as the rows that it compares."""

    distance: BaseDistance
    rows: Any


class Fitted(NamedTuple):
    """A fitted model, and the training input of each of its steps."""

    model: Any
    inputs: list[Any]

    def embedded(self, n_jobs: int | None = None) -> Embedded:
        last = self.model[-1] if isinstance(self.model, Pipeline) else self.model
        return embed([last], [self.inputs[-1]], n_jobs)[0]


def unwrap_distance(model: Any) -> tuple[list[Any], BaseDistance]:
    """The steps before the distance that ends ``model``, and that distance."""
    steps, distance = unwrap(model)
    if not isinstance(distance, BaseDistance):
        raise TypeError(
            "Expected a distance, or a pipeline or search that ends in one, but this model ends "
            f"in {type(distance).__name__}. Add a last step such as DirectDistance()."
        )
    return steps, distance


def split_descriptor(model: Any) -> tuple[Any, Any]:
    """The descriptor that ``model`` starts with, or None, and a model that takes its rows."""
    if isinstance(model, Pipeline) and isinstance(unfreeze(model[0]), ImageTransformer):
        return model[0], model[1:]
    distance = unfreeze(model)
    takes_rows = hasattr(distance, "descriptor") and distance.image_shape is None
    return distance.descriptor() if takes_rows else None, model


def plain_distance(model: Any) -> PlainDistance:
    """A fitted distance, or a pipeline or search that ends in one, in its plain form."""
    steps, distance = unwrap_distance(model)
    check_is_fitted(distance)
    if is_built_in(distance):
        plain = distance._plain()
    else:
        has_metric = type(distance)._pairwise is BaseDistance._pairwise
        own = {"metric": "own", "function": distance._pairwise}
        comparison = {"metric": distance.metric_} if has_metric else own
        plain = PlainDistance([own_step(distance._rows)], comparison, distance._n_columns())
    return plain.after(transformer_steps(*steps))


def pair_probabilities(model: Any, X: Any, Y: Any, prior: float) -> tuple[np.ndarray, np.ndarray]:
    """The distance of each pair under a fitted model, and the probability of "same"."""
    steps, distance = unwrap_distance(model)
    distances = distance._calibrated_distances(apply_steps(steps, X), apply_steps(steps, Y))
    return distances, distance._calibration.probability(distances, prior)


def fit_models(
    models: Sequence[Any],
    inputs: Sequence[Any],
    labels: Labels | None,
    n_jobs: int | None = None,
    *,
    as_fold: bool = False,
) -> list[Fitted]:
    """Fit a clone of each distance, pipeline or search to its input.

    Only the distance sees pair labels. With ``as_fold``, it may skip choosing a threshold.
    """
    classes = None if labels is None else labels.classes
    keys = [_step_keys(model, X) for model, X in zip(models, inputs, strict=True)]
    shared: dict[str | None, tuple[Any, Any]] = {}
    fitted = []
    for model, X, step_keys in zip(models, inputs, keys, strict=True):
        if not isinstance(model, Pipeline):
            fitted.append(Fitted(_fit_distance(model, X, labels, as_fold), [X]))
            continue
        pipeline, outputs = clone(model), [X]
        for position, key in enumerate(step_keys):
            if key is None or key not in shared:
                shared[key] = _fit_step(
                    pipeline[position : position + 1], outputs[-1], classes, n_jobs
                )
            pipeline.steps[position] = pipeline.steps[position][0], shared[key][0]
            outputs.append(shared[key][1])
        (last,) = fit_models([model[-1]], outputs[-1:], labels, n_jobs, as_fold=as_fold)
        pipeline.steps[-1] = pipeline.steps[-1][0], last.model
        fitted.append(Fitted(pipeline, outputs))
    return fitted


def embed(
    models: Sequence[Any], inputs: Sequence[Any], n_jobs: int | None = None
) -> list[Embedded]:
    """Take each input through the steps of its fitted model."""
    outputs: dict[tuple[int, int], Any] = {}
    embedded = []
    for model, X in zip(models, inputs, strict=True):
        steps, distance = unwrap_distance(model)
        for step, following in pairwise([*steps, distance]):
            if (key := (id(step), id(X))) not in outputs:
                # Cached rows have no column names.
                needs_names = hasattr(following, "feature_names_in_")
                is_cached = isinstance(step, ImageTransformer) and not needs_names
                outputs[key] = describe(step, X, n_jobs=n_jobs) if is_cached else step.transform(X)
            X = outputs[key]
        embedded.append(Embedded(distance, distance._rows(X)))
    return embedded


def _step_keys(model: Any, X: Any) -> list[str | None]:
    """For each step before the distance, a key of the input and of the steps up to that one."""
    steps = [step for _, step in model.steps[:-1]] if isinstance(model, Pipeline) else []
    return [content_key(id(X), steps[: n + 1]) for n in range(len(steps))]


def _fit_step(head: Pipeline, X: Any, y: np.ndarray | None, n_jobs: int | None) -> tuple[Any, Any]:
    """The one step of ``head``, fitted, and its output."""
    if head.memory is None and isinstance(unfreeze(head[0]), ImageTransformer):
        return head[0].fit(X, None), describe(head[0], X, n_jobs=n_jobs)
    head.steps.append(("last step", "passthrough"))  # A pipeline's memory skips its last step.
    output = head.fit_transform(X, y)
    return head[0], output


def _fit_distance(model: Any, X: Any, labels: Labels | None, as_fold: bool) -> Any:
    if model is None or isinstance(model, str):
        raise TypeError(f"Expected a distance, such as DirectDistance(), but got {model!r}.")
    y = labels if labels is None or isinstance(labels, PairLabels) else labels.classes
    if isinstance(model, BaseDistance):
        return clone(model)._fit_fold(X, y) if as_fold else clone(model).fit(X, y)
    if isinstance(model, FrozenEstimator) or not hasattr(model, "refit"):
        unwrap_distance(model)  # This refuses all but a frozen distance.
        return model
    if isinstance(y, PairLabels):
        raise ValueError(
            f"This {type(model).__name__} needs the class of each image, which pair labels do not "
            "give. Search over the PairClassifier instead, or fit the search and wrap it in "
            "FrozenEstimator."
        )
    return clone(model).fit(X, y)
