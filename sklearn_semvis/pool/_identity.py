"""When two transformers are the same one, in a way that holds across clones and processes."""

import dis
import inspect
import os
from dataclasses import dataclass, replace
from functools import partial
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from ._files import json_digest

PACKAGE = __name__.partition(".")[0]
# These say how a transformer runs, not what it computes.
RUNNING_OPTIONS = ("n_jobs", "verbose", "device")


def parameters(estimator: BaseEstimator) -> dict[str, Any]:
    found = estimator.get_params(deep=False)
    return {name: value for name, value in found.items() if name not in RUNNING_OPTIONS}


def is_ours(estimator: Any) -> bool:
    return type(estimator).__module__.partition(".")[0] == PACKAGE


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
    """A digest of the class and parameters.

    With ``fitted`` it covers what was learned too. With ``code`` it covers a user's own code,
    which can change under the same name between one run and the next.
    """
    return json_digest(_Outline(fitted, code).of(transformer))


@dataclass(frozen=True)
class _Outline:
    """Turns an object into plain JSON values."""

    fitted: bool
    code: bool
    enclosing: tuple[int, ...] = ()

    def of(self, value: Any) -> Any:
        if id(value) in self.enclosing:
            return "cycle"
        inside = replace(self, enclosing=(*self.enclosing, id(value)))

        def inner(*parts: Any) -> list[Any]:
            return [inside.of(part) for part in parts]

        match value:
            case np.generic():
                return inside.of(value.item())
            case None | bool() | int() | float() | str():
                return value
            case os.PathLike():
                return os.fspath(value)
            case list() | tuple():
                return inner(*value)
            case set() | frozenset():
                return sorted(inner(*value), key=repr)
            case dict():
                return sorted(inner(*value.items()), key=repr)
            case np.ndarray() if not value.dtype.hasobject:
                return joblib.hash(np.ascontiguousarray(value))
            case FrozenEstimator():
                return replace(self, fitted=True).of(value.estimator)
            case BaseEstimator():
                state = fitted_state(value) if self.fitted else {}
                methods = _own_methods(type(value)) if self.code else []
                return [type(value).__name__, *inner(parameters(value), state, methods)]
            case FunctionType():
                return inner(*_behaviour(value)) if self.code else value.__name__
            case CodeType():
                return inner(value.co_name, value.co_code.hex(), value.co_consts, value.co_names)
            case MethodType():
                return inner(value.__func__, value.__self__)
            case partial():
                return inner(value.func, value.args, value.keywords)
            case ModuleType() | type():
                return value.__name__
            case object(fingerprint=str() as fingerprint):  # A pool.
                return fingerprint
        try:
            return joblib.hash(value)
        except (PicklingError, TypeError, AttributeError):
            return [type(value).__name__, os.getpid(), id(value)]  # Equal to itself alone.


def _own_methods(kind: type) -> list[Any]:
    """The behaviour of each method that comes from neither scikit-learn nor this package."""
    return [
        _behaviour(inspect.unwrap(method), containers=False)
        for base in kind.__mro__
        if base.__module__.partition(".")[0] not in ("sklearn", PACKAGE)
        for _, method in sorted(vars(base).items())
        if isinstance(method, FunctionType)
    ]


def _behaviour(function: FunctionType, *, containers: bool = True) -> list[Any]:
    """A function's code, with the values and the neighbouring functions that it refers to.

    An estimator's settings are its parameters, so ``containers`` that a method closes over are
    taken for logs or caches.
    """
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    cells = [cell for cell in cells if containers or not isinstance(cell, list | dict | set)]
    named = {name: function.__globals__.get(name) for name in _globals_read(function.__code__)}
    fixed = {
        name: value
        for name, value in named.items()
        if isinstance(value, int | float | str | tuple | np.ndarray)
        or (isinstance(value, FunctionType) and value.__module__ == function.__module__)
    }
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, fixed]


def _globals_read(code: CodeType) -> set[str]:
    steps = list(dis.get_instructions(code))
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    read.update(*(_globals_read(part) for part in code.co_consts if isinstance(part, CodeType)))
    return read - {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
