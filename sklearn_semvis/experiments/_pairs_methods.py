"""The models that the pair protocol makes from the names of methods."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._utils import unwrap
from ..distances import LMNN, MaxMarginDistance
from ..images import ImageArray
from ..pool import BackgroundPool
from ..recipes import (
    DEFAULT_METHODS,
    MethodUnavailableError,
    check_method_name,
    check_pool_takes_images,
    make_method,
)

# On features, each of these names means the final distance of the given method on images.
_FEATURE_METHODS = {
    "direct": "gist",
    "learned": "gist-learned",
    "lmnn": "gist-lmnn",
    "imagenet-jc": "imagenet-jc",
    "imagenet-ch": "imagenet-ch",
    "imagenet-soft": "imagenet-soft",
    "best": "best",
}


def method_names(methods: Iterable[str] | None, X: np.ndarray) -> list[str]:
    """The names that were asked for, or the default ones, checked against the kind of ``X``."""
    on_images = isinstance(X, ImageArray)
    if methods is None:
        return list(DEFAULT_METHODS if on_images else _FEATURE_METHODS)
    names = [methods] if isinstance(methods, str) else list(methods)
    if not all(isinstance(name, str) for name in names):
        raise ValueError("Give methods as a list of names, or as a dict from names to models.")
    for name in names:
        if not on_images and name not in _FEATURE_METHODS and not name.startswith("gist"):
            raise ValueError(
                f"X holds features, for which there is no method {name!r}. "
                f"Choose from: {', '.join(_FEATURE_METHODS)}."
            )
        check_method_name(name if on_images else _FEATURE_METHODS.get(name, name))
    return names


def named_models(
    names: list[str], X: np.ndarray, background: BackgroundPool | None, **options: Any
) -> tuple[dict[str, BaseEstimator], dict[str, str]]:
    """The model of each method that can run, and for each other one the reason why not."""
    models, absent, on_images = {}, {}, isinstance(X, ImageArray)
    for name in names:
        try:
            check_pool_takes_images(name, background if on_images else None)
            model = make_method(_FEATURE_METHODS.get(name, name), background, **options)
        except MethodUnavailableError as error:
            absent[name] = str(error)
            continue
        distance = unwrap(model)[1]
        if isinstance(distance, MaxMarginDistance | LMNN):
            distance.set_params(cv=None)  # The threshold, which needs more fits, is not scored.
        if isinstance(distance, LMNN) and not on_images:
            distance.set_params(n_components=min(distance.n_components or X.shape[1], X.shape[1]))
        models[name] = model if on_images else distance
    return models, absent
