"""Reading a list of pairs as its distinct images and the pairs' row numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from ..images import Samples, are_images, image_array, image_key

Pairs = ArrayLike | Iterable[Samples]


def index_pairs(X: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct images or feature rows of ``X``, and each pair's two positions among them."""
    items = _flattened(X)
    if are_images(items):
        items = image_array(items)
        keys = (image_key(image) for image in items)
    elif np.ndim(items[0]) == 0:
        raise ValueError(
            "Each pair in X holds two numbers, not two images or two rows of features. If they "
            "are row numbers, pass images[X] or features[X]."
        )
    else:
        items = check_array(items, ensure_all_finite=False)  # Flat pixels must stay integers.
        keys = (row.tobytes() for row in items)
    first_seen: dict[bytes, int] = {}
    firsts = [first_seen.setdefault(key, position) for position, key in enumerate(keys)]
    distinct, positions = np.unique(firsts, return_inverse=True)
    return items[distinct], positions[0::2], positions[1::2]


def check_pair_labels(y: ArrayLike | None, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The label for "different" and that for "same", and whether each pair is the same."""
    if y is None:
        raise ValueError("Fitting pairs requires y to be passed, but the target y is None.")
    labels = column_or_1d(np.asarray(y), warn=True)
    check_consistent_length(left, labels)
    found = set(labels.tolist())
    if not (found <= {0, 1} or found <= {-1, 1}):
        raise ValueError(
            "Only binary classification is supported. Pair labels must be binary, and not "
            "continuous: 1 or True for the same category, and 0, False or -1 for different ones. "
            f"But y has {sorted(found, key=repr)[:6]}. From the classes of the "
            "two sides, pass left_class == right_class."
        )
    if len(found) < 2:
        raise ValueError(
            f"All pair labels are {labels[0]}, which is one class. Give pairs of both kinds."
        )
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    return np.unique(labels), labels == 1


def _flattened(X: Any) -> Any:
    """The first image of the first pair, then its second, and so on."""
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        if X.ndim >= 2 and X.shape[1] == 2 and len(X):
            items = X.reshape(-1, *X.shape[2:])
            return items.tolist() if items.dtype == object else items
    pairs = list(X) if np.iterable(X) else []  # NumPy would turn Pillow images into pixels.
    if pairs and all(isinstance(p, list | tuple | np.ndarray) and len(p) == 2 for p in pairs):
        return [item for pair in pairs for item in pair]
    shape = f" of shape {X.shape}" if hasattr(X, "shape") else ""
    raise ValueError(
        "X must hold at least one pair: (n_pairs, 2) images, or (n_pairs, 2, n_features) features. "
        f"Got {type(X).__name__}{shape}. With one row per image and its class, use the distance "
        "itself."
    )
