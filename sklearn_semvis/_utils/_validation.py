"""Checks of parameters, of labels, and that an extra is installed."""

from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._frames import plain_column


def check_number(
    value: Any, name: str, low: float, high: float = np.inf, *, also: Collection[object] = ()
) -> None:
    """Refuse a value that is neither a finite number within the limits nor one of ``also``.

    An integer ``low`` asks for an integer.
    """
    if isinstance(value, str | None) and value in also:
        return
    is_number = isinstance(value, Integral if isinstance(low, int) else Real)
    if isinstance(value, bool) or not (is_number and low <= value <= high and value < np.inf):
        kind = "an integer" if isinstance(low, int) else "a number"
        limits = f"of at least {low}" if high == np.inf else f"from {low} to {high}"
        others = "".join(f"{other!r} or " for other in also)
        raise ValueError(f"{name} must be {others}{kind} {limits}, not {value!r}.")


def check_choice(value: object, name: str, choices: Collection[object]) -> None:
    """Refuse a value that is not one of ``choices``."""
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; not {value!r}.")


def check_labels(y: ArrayLike | None, n_images: int) -> np.ndarray:
    """A new array with the class of each image: numbers, strings, or other values that sort."""
    if y is None:
        raise ValueError(
            "This needs labels: it requires y to be passed, but the target y is None. Give the "
            "class of each image."
        )
    y = plain_column(y) if hasattr(y, "to_pylist") else y
    # NumPy would silently turn a list that mixes strings with numbers or NaN into strings.
    labels = np.array(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            "y should be a 1d array, a list or a column, with one category for each image."
        )
    labels = labels.ravel()
    if len(labels) != n_images:
        raise ValueError(
            f"There are {n_images:,} images but {len(labels):,} labels, which are inconsistent "
            "numbers of samples. Give one label for each image."
        )
    if labels.dtype.kind in "OT":
        kinds = set(map(type, values := labels.tolist()))
        if any(all(issubclass(k, plain) for k in kinds) for plain in (str, bytes, Real | np.bool_)):
            labels = np.array(values)
    if labels.dtype.kind == "S":  # As from HDF5.
        labels = np.char.decode(labels, "utf-8")
    if not _are_classes(labels):
        raise ValueError(
            "y contains NaN or None, or mixes text with numbers. Labels must be all numbers or all "
            "strings, with none missing. Leave out the images that have no class."
        )
    return labels


def are_unlabelled(y: np.ndarray) -> np.ndarray:
    """Which labels are "", None or NaN, or else -1, unless that is one of the classes -1 and 1."""
    labels = [None if str(label) == "<NA>" else label for label in y.tolist()]  # As from pandas.
    given = {label for label in labels if label == label} - {"", None}
    if given not in ({-1, 1}, {"-1", "1"}, {"-1.0", "1.0"}):
        given -= {-1, "-1", "-1.0"}  # Beside text, NumPy makes -1 text.
    return np.array([label not in given for label in labels], bool)


def _are_classes(labels: np.ndarray) -> bool:
    if not labels.dtype.hasobject:
        return bool((labels == labels).all())
    try:
        return all(label is not None and label == label for label in np.unique(labels))
    except TypeError:  # Labels that do not sort, or pandas' NA.
        return False


def check_input_features(estimator: object, input_features: ArrayLike | None) -> None:
    """Refuse names that differ from those seen in ``fit``. Images have none to check."""
    from sklearn.base import OneToOneFeatureMixin

    if hasattr(estimator, "n_features_in_"):
        OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)


def import_extra(module: str, *, extra: str, needed_for: str) -> ModuleType:
    """Import ``module``, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{needed_for} needs {error.name or module}, which is not installed. In a clone of "
            f"sklearn-semvis, run: pip install '.[{extra}]' (the extra sklearn-semvis[{extra}]).",
            name=error.name,
        ) from error
