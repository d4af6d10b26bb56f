"""Fitting and applying a model that ends in a distance: a pipeline, a search, or one alone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags

from .._utils import ReleaseMixin, apply_steps, content_key, needs_non_negative, unfreeze, unwrap
from ..descriptors import ImageTransformer, describe
from ..images import Samples
from ..model_selection import Labels, PairLabels
from ._base import BaseDistance, is_built_in
from ._calibration import Traits, distinct_sample
from ._plain import Embedding, Pass, Step, own_comparison, own_step, run


class JobMixin(ReleaseMixin):
    """For an estimator that hands its input to the distance in its parameter ``model``."""

    model: BaseEstimator | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = needs_non_negative(self.model)
        return tags


class Fitted(NamedTuple):
    """A fitted model, and the training input of each of its steps."""

    model: BaseEstimator
    inputs: list[Samples]

    @property
    def last_step(self) -> BaseEstimator:
        return self.model[-1] if isinstance(self.model, Pipeline) else self.model

    def embedding(self, n_jobs: int | None = None) -> Embedding:
        """The embedding of the training images."""
        return embed(self.last_step, self.inputs[-1], n_jobs)


def unwrap_distance(model: BaseEstimator) -> tuple[list[BaseEstimator], BaseDistance]:
    """The steps before the distance that ends ``model``, and that distance."""
    steps, distance = unwrap(model)
    if not isinstance(distance, BaseDistance):
        raise TypeError(
            "Expected a distance, or a pipeline or search that ends in one, but this model ends "
            f"in {type(distance).__name__}. Add a last step such as DirectDistance()."
        )
    return steps, distance


def split_descriptor(model: BaseEstimator) -> tuple[BaseEstimator | None, BaseEstimator]:
    """The descriptor that ``model`` starts with, or None, and a model that takes its rows."""
    if isinstance(model, Pipeline) and isinstance(unfreeze(model[0]), ImageTransformer):
        return model[0], model[1:]
    distance = unfreeze(model)
    if not hasattr(distance, "descriptor") or distance.image_shape is not None:
        return None, model
    descriptor = distance.descriptor()  # That of a frozen model must keep its precision.
    return descriptor if distance is model else FrozenEstimator(descriptor), model


def model_steps(model: BaseEstimator, method: str = "_rows") -> list[Step]:
    """The calls that take input through a fitted model, and end in its distance's ``method``."""
    transformers, distance = unwrap_distance(model)
    steps = []
    for transformer, following in pairwise([*transformers, distance]):
        # `describe` caches rows, which then have no column names.
        needs_names = hasattr(following, "feature_names_in_")
        is_cached = isinstance(transformer, ImageTransformer) and not needs_names
        steps.append(own_step(transformer, "describe" if is_cached else "transform"))
    return [*steps, own_step(distance, method)]


def embed(model: BaseEstimator, X: Samples, n_jobs: int | None = None) -> Embedding:
    """``X`` as the rows that a fitted model compares."""
    return embed_each([model], [X], n_jobs)[0]


def embed_each(
    models: Sequence[BaseEstimator], inputs: Sequence[Samples], n_jobs: int | None
) -> list[Embedding]:
    """`embed` for several models. A shared step is applied once to a shared input."""
    one_pass = Pass(n_jobs)
    return [
        Embedding(one_pass.run(model_steps(model), X), own_comparison(unwrap_distance(model)[1]))
        for model, X in zip(models, inputs, strict=True)
    ]


def embed_to_score(
    model: BaseEstimator, X: Samples, y: ArrayLike
) -> tuple[Embedding, np.ndarray, np.ndarray]:
    """The embedding, the checked labels, and a mask of the copies that would inflate a score."""
    steps, distance = unwrap_distance(model)
    return distance._to_score(apply_steps(steps, X), y, model, X)


def running_on(model: BaseEstimator, device: str | None, n_jobs: int | None) -> BaseEstimator:
    """The model, with the options that are not None on each part of it that runs a network.

    Only the estimators are copied, and a part that several others share stays one.
    """
    given = {k: v for k, v in {"device": device, "n_jobs": n_jobs}.items() if v is not None}
    return _with_running_options(model, given, {}) if given else model


def _with_running_options(value: Any, options: dict[str, Any], copies: dict[int, Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_with_running_options(each, options, copies) for each in value)
    if type(value) is dict:
        return {key: _with_running_options(each, options, copies) for key, each in value.items()}
    if isinstance(value, BaseEstimator) and id(value) not in copies:
        copies[id(value)] = copy = object.__new__(type(value))  # `copy` would pin a pool.
        vars(copy).update(_with_running_options(vars(value), options, copies))
        if "device" in vars(copy):
            vars(copy).update({name: options[name] for name in options.keys() & vars(copy)})
    return copies.get(id(value), value)


def model_traits(model: BaseEstimator, X: np.ndarray, n_jobs: int | None) -> Traits:
    """The features that a fitted model's distance gets of validated images, and their look."""
    distance, steps = unwrap_distance(model)[1], model_steps(model)[:-1]
    if not steps:
        return distance._traits(distance._checked(X))
    return Traits.of(X, distance._traits(distance._checked(run(steps, X, n_jobs))).rows, n_jobs)


def judge_pairs(
    model: BaseEstimator,
    X: Samples,
    Y: Samples,
    prior: float,
    device: str | None,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's distance, its probability of "same", and any reason to trust neither."""
    steps, distance = unwrap_distance(running_on(model, device, n_jobs))
    distance.threshold_  # noqa: B018  (It raises if there is none.)
    first, second = (distance._checked(apply_steps(steps, side)) for side in (X, Y))
    distances = distance._embedding(first).paired(distance._embedding(second))
    doubts, others = distance._doubts(first), distance._doubts(second)
    doubts = np.where(doubts == "", others, doubts)
    probability = distance._calibration.probability(distances, prior)
    probability[(doubts != "") & ~np.isnan(probability)] = prior
    return distances, probability, doubts


def check_kind(model: BaseEstimator, X: np.ndarray, Y: np.ndarray) -> None:
    """Refuse pairs of images for which the threshold of a fitted model does not hold."""
    steps, distance = unwrap_distance(model)
    sides = (apply_steps(steps, distinct_sample(side)) for side in (X, Y))
    distance._check_kind(*map(distance._checked, sides))


def fit_model(
    model: BaseEstimator,
    X: Samples,
    labels: Labels | None,
    n_jobs: int | None = None,
    *,
    as_fold: bool = False,
) -> Fitted:
    """Fit a clone. Only its distance sees pair labels. With ``as_fold`` it gets no threshold."""
    return fit_each([model], [X], labels, n_jobs, as_fold)[0]


def fit_each(
    models: Sequence[BaseEstimator],
    inputs: Sequence[Samples],
    labels: Labels | None,
    n_jobs: int | None,
    as_fold: bool,
) -> list[Fitted]:
    """`fit_model` for several. Equal leading steps on one input are fitted and applied once."""
    classes, fitted = None if labels is None else labels.classes, []
    shared: dict[str | None, tuple[BaseEstimator, Samples]] = {}
    for model, X, keys in zip(models, inputs, list(map(_step_keys, models, inputs)), strict=True):
        if not isinstance(model, Pipeline):
            fitted.append(Fitted(_fit_distance(model, X, labels, as_fold), [X]))
            continue
        pipeline, outputs = clone(model), [X]
        for k, key in enumerate(keys):
            if key is None or key not in shared:
                shared[key] = _fit_step(pipeline[k : k + 1], outputs[-1], classes, n_jobs)
            pipeline.steps[k] = pipeline.steps[k][0], shared[key][0]
            outputs.append(shared[key][1])
        last = fit_model(model[-1], outputs[-1], labels, n_jobs, as_fold=as_fold)
        pipeline.steps[-1] = pipeline.steps[-1][0], last.model
        fitted.append(Fitted(pipeline, outputs))
    return fitted


def _step_keys(model: BaseEstimator, X: Samples) -> list[str | None]:
    """For each step before the distance, a key of the input and of the steps up to that one."""
    steps = [step for _, step in model.steps[:-1]] if isinstance(model, Pipeline) else []
    return [content_key(id(X), steps[: n + 1]) for n in range(len(steps))]


def _fit_step(
    head: Pipeline, X: Samples, y: np.ndarray | None, n_jobs: int | None
) -> tuple[BaseEstimator, Samples]:
    """The one step of ``head``, fitted, and its output."""
    if head.memory is None and isinstance(unfreeze(head[0]), ImageTransformer):
        return head[0].fit(X, None), describe(head[0], X, n_jobs=n_jobs)
    head.steps.append(("last step", "passthrough"))  # A pipeline's memory skips its last step.
    output = head.fit_transform(X, y)
    return head[0], output


def _fit_distance(
    model: BaseEstimator, X: Samples, labels: Labels | None, as_fold: bool
) -> BaseEstimator:
    if model is None or isinstance(model, str):
        raise TypeError(f"Expected a distance, such as DirectDistance(), but got {model!r}.")
    y = labels if labels is None or isinstance(labels, PairLabels) else labels.classes
    if isinstance(model, BaseDistance):
        fit = clone(model)._fit_fold if as_fold and is_built_in(model) else clone(model).fit
        return fit(X, y)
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
