"""The steps that take images to rows. Each is a dictionary: its operation, and the arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from ..._utils import signed_root, unit_rows, with_options
from ...descriptors import as_input, as_rows
from ...images import are_images
from ...pool import BackgroundPool
from .._background import is_flattened
from .._histograms import category_histograms, counted_neighbors
from ._step import Step


def _category_counts(X: np.ndarray, pool: BackgroundPool, k: int, **search: Any) -> np.ndarray:
    return category_histograms(pool, counted_neighbors(pool, X, k, **search), k).toarray()


def _remainder(X: np.ndarray) -> np.ndarray:
    squares = np.square(X, dtype=np.float64).sum(axis=1, keepdims=True)
    return np.sqrt(np.maximum(1 - squares, 0)).astype(X.dtype)


def _scatter(X: np.ndarray, columns: np.ndarray, n_columns: int) -> np.ndarray:
    rows = np.zeros((len(X), n_columns), X.dtype)
    rows[:, columns] = X
    return rows


ON_ROWS: dict[str, Callable[..., np.ndarray]] = {
    "add": lambda X, values: X + values,
    "category counts": _category_counts,
    "centre": lambda X: X - X.mean(axis=1, keepdims=True),
    "clip": lambda X, low, high: np.clip(X, low, high),
    "columns": lambda X, start, stop: X[:, start:stop],
    "gather": lambda X, columns: X[:, columns],
    "length": lambda X: np.linalg.norm(X, axis=1, keepdims=True),
    "log": np.log,
    "maximum": lambda X: X.max(axis=1, keepdims=True),
    "multiply": lambda X, values: X * values,
    "project": lambda X, axes: X @ axes.T,
    "remainder": _remainder,
    "root": signed_root,
    "scatter": _scatter,
    "softmax": lambda X: softmax(X, axis=1),
    "stretch": lambda X, axes, gain: X + gain * (X @ axes.T) @ axes,
    "unit": unit_rows,
}
OPERATIONS = (*ON_ROWS, "describe", "join", "sum")


def apply(steps: Sequence[Step], X: Any, n_jobs: int | None) -> np.ndarray:
    """The float32 rows of the images ``X``."""
    described: dict[tuple[int, int], Any] = {}  # Branches often share a descriptor.

    def describe(X: Any, descriptor: Any, checksum: str | None = None) -> Any:
        if not (are_images(X) or is_flattened(X, descriptor.image_shape)):
            return X  # An earlier step has described them.
        if checksum is not None:
            descriptor._check_weights(checksum)
        if (key := (id(descriptor), id(X))) not in described:
            described[key] = X, np.asarray(with_options(descriptor, n_jobs=n_jobs).transform(X))
        return described[key][1]

    def run(steps: Sequence[Step], X: Any) -> Any:
        for arguments in map(dict, steps):
            match operation := arguments.pop("operation"):
                case "describe":
                    X = describe(X, **arguments)
                case "own":
                    X = arguments["function"](as_input(None, X) if isinstance(X, list) else X)
                case "join":
                    X = np.hstack([_rows(run(branch, X)) for branch in arguments["branches"]])
                case "sum":
                    X = sum(_rows(run(branch, X)) for branch in arguments["branches"])
                case _:
                    X = ON_ROWS[operation](_rows(X), **arguments)
        return X

    return as_rows(_rows(run(steps, X)), len(X))


def _rows(X: Any) -> np.ndarray:
    if are_images(X):
        raise ValueError(
            "This model takes rows of features, not images. Put a descriptor before it, as in "
            "make_pipeline(GISTTransformer(), DirectDistance())."
        )
    return X.toarray() if hasattr(X, "toarray") else np.asarray(X)
