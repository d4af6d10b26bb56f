"""A built-in descriptor as JSON and arrays, which is how it is stored without pickle."""

import json
import os
from typing import Any

import numpy as np

from .. import descriptors
from .._utils import RUNNING_OPTIONS, unfreeze
from ._base import ImageTransformer
from ._frozen import FrozenExtractor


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


def to_plain(extractor: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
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
