"""Extractors that are fitted once and then frozen, and a built-in one as JSON and arrays."""

import copy
import json
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .. import descriptors
from .._utils import RUNNING_OPTIONS, content_key, sample_rows, unfreeze, with_options
from ..images import ImageLike
from ._base import ImageTransformer
from ._describe import as_input, on_readable

FIT_SAMPLE = 4000


class FrozenExtractor(FrozenEstimator):
    """A fitted extractor that ``clone`` and ``fit`` leave as it is, with or without labels."""

    def fit(self, X: object, y: object = None, *args: object, **kwargs: object) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True


def is_fitted(extractor: BaseEstimator) -> bool:
    if not isinstance(extractor, BaseEstimator) or not hasattr(extractor, "transform"):
        raise TypeError(
            f"Expected a scikit-learn transformer such as GISTTransformer(), not {extractor!r}. "
            "Wrap a function in sklearn.preprocessing.FunctionTransformer."
        )
    try:
        if hasattr(extractor, "fit"):
            check_is_fitted(extractor)
    except NotFittedError:
        return False
    return True


def freeze(fitted: BaseEstimator) -> FrozenExtractor:
    """A frozen copy, which a later change to the caller's object does not reach."""
    if isinstance(fitted, FrozenExtractor):
        return fitted
    copied = copy.deepcopy(unfreeze(fitted))
    # A network works unfitted, but its weights and its precision are frozen too.
    return FrozenExtractor(copied.pinned() if hasattr(copied, "pinned") else copied)


def fit_extractor(
    extractor: BaseEstimator, images: Sequence[ImageLike], labels: np.ndarray, n_jobs: int | None
) -> FrozenExtractor:
    """Freeze ``extractor``. One that needs it is first fitted on a seeded sample."""
    if is_fitted(extractor):
        return freeze(extractor)
    rows = sample_rows(len(images), FIT_SAMPLE)
    sample = [images[row] for row in rows.tolist()]
    options = {} if n_jobs is None else {"n_jobs": n_jobs}

    def fit(kept: list[int]) -> Any:
        unfitted = with_options(clone(extractor), **options)
        return unfitted.fit(as_input(extractor, [sample[i] for i in kept]), labels[rows[kept]])

    fitted, failures = on_readable(fit, sample)
    if fitted is None:
        raise ValueError(f"None of the images could be read. The first: {failures[0]}")
    return FrozenExtractor(with_options(fitted, n_jobs=getattr(extractor, "n_jobs", None)))


def is_same_extractor(frozen: FrozenExtractor | None, other: BaseEstimator) -> bool:
    """Whether ``other`` is ``frozen``, or an unfitted estimator with the same parameters."""
    mine, theirs, fitted = unfreeze(frozen), unfreeze(other), is_fitted(other)
    if mine is theirs or type(mine) is not type(theirs):
        return mine is theirs
    key = content_key(theirs)
    return key is not None and key == content_key(mine if fitted else clone(mine))


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _built_in_class(name: str) -> Any:
    found = getattr(descriptors, name) if name in vars(descriptors)["__all__"] else None
    return found if isinstance(found, type) and issubclass(found, ImageTransformer) else None


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.random.RandomState):
        return None  # Only fitting uses it.
    return os.fspath(value)  # A TypeError for anything else, as json expects.


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def to_plain(extractor: BaseEstimator) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """A built-in extractor as JSON and arrays, or None for one that holds a user's code."""
    extractor = unfreeze(extractor)
    name = type(extractor).__name__
    if type(extractor) is not _built_in_class(name):
        return None
    state = {key: value for key, value in vars(extractor).items() if _is_fitted_attribute(key)}
    parameters = {k: v for k, v in extractor.get_params(False).items() if k not in RUNNING_OPTIONS}
    arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
    scalars = {key: value for key, value in state.items() if key not in arrays}
    record = {"name": name, "parameters": parameters, "scalars": scalars}
    try:
        return json.loads(json.dumps(record, default=_plain)), arrays
    except TypeError:
        return None


def from_plain(record: dict[str, Any], arrays: dict[str, np.ndarray]) -> FrozenExtractor:
    """The inverse of ``to_plain``. Only a class that ``descriptors`` exports can come of it."""
    kind = _built_in_class(record["name"])
    if kind is None:
        raise ValueError(f"{record['name']!r} is not a built-in extractor")
    extractor = kind(**{name: _tuples(value) for name, value in record["parameters"].items()})
    for name, value in (record["scalars"] | arrays).items():
        if not _is_fitted_attribute(name):
            raise ValueError(f"{name!r} is not a fitted attribute")
        vars(extractor)[name] = _tuples(value)
    return FrozenExtractor(extractor)
