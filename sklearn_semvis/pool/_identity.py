"""When two transformers are the same one, in a way that holds across clones and processes."""

import os
from pickle import PicklingError
from types import FunctionType
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from ._files import json_digest

# These say how a transformer runs, not what it computes.
RUNNING_OPTIONS = ("n_jobs", "verbose", "device")


def parameters(estimator: BaseEstimator) -> dict[str, Any]:
    found = estimator.get_params(deep=False)
    return {name: value for name, value in found.items() if name not in RUNNING_OPTIONS}


def is_ours(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn_semvis.")


def fitted_state(estimator: BaseEstimator) -> dict[str, Any]:
    """The attributes that ``fit`` has set."""
    if not get_tags(estimator).requires_fit:
        return {}
    given = {*estimator.get_params(deep=False), "_sklearn_output_config", "_metadata_request"}
    state = {name: value for name, value in vars(estimator).items() if name not in given}
    if is_ours(estimator):
        return {name: value for name, value in state.items() if is_fitted_name(name)}
    return state


def is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def identity(transformer: Any, *, fitted: bool = True, code: bool = True) -> str:
    """A digest of the class's name and the parameters.

    With ``fitted`` it covers what was learned too. Without ``code``, a function among the
    parameters counts by its name alone.
    """
    return json_digest(_outline(transformer, fitted, code))


def _outline(value: Any, fitted: bool, code: bool) -> Any:
    """An object as JSON values. A pickle would differ with ``n_jobs``, and between equal copies."""

    def inner(*parts: Any) -> list[Any]:
        return [_outline(part, fitted, code) for part in parts]

    match value:
        case np.generic():
            return _outline(value.item(), fitted, code)
        case None | bool() | int() | float() | str():
            return value
        case os.PathLike():
            return os.fspath(value)
        case list() | tuple():
            return inner(*value)
        case dict():
            return sorted(inner(*value.items()), key=repr)
        case np.ndarray():
            return joblib.hash(np.ascontiguousarray(value))
        case FrozenEstimator():
            return _outline(value.estimator, True, code)
        case BaseEstimator():
            state = fitted_state(value) if fitted else {}
            return [type(value).__name__, *inner(parameters(value), state)]
        case object(fingerprint=str() as fingerprint):  # A pool.
            return fingerprint
        case FunctionType() if not code:
            return value.__name__
    try:
        return joblib.hash(joblib.wrap_non_picklable_objects(value) if callable(value) else value)
    except (PicklingError, TypeError, AttributeError):
        return [type(value).__name__, os.getpid(), id(value)]  # Equal to itself alone.
