"""Seeded samples of rows, of classes and of labelled images."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def as_generator(random_state: Any) -> np.random.Generator:
    """A generator seeded by what scikit-learn accepts as a ``random_state``."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def sample_rows(n_rows: int, at_most: int, seed: int = 0) -> np.ndarray:
    """Sorted indices of up to ``at_most`` random rows."""
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(at_most, n_rows), replace=False))


def sample_per_class(codes: np.ndarray, per_class: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted indices of up to ``per_class`` random members of each class."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    sizes = np.bincount(codes)
    rank = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[rank < per_class])


def sample_for_pairs(codes: np.ndarray, max_images: int, seed: int = 0) -> np.ndarray:
    """Sorted indices of about ``max_images`` at most, in groups of one class.

    A plain random sample from thousands of classes would hold hardly any positive pair.
    """
    if len(codes) <= max_images:
        return np.arange(len(codes))
    rng = np.random.default_rng(seed)
    sizes = np.bincount(codes)
    per_class = max(5, max_images // int(np.count_nonzero(sizes)))
    classes = rng.permutation(len(sizes))
    classes = classes[np.argsort(sizes[classes] < 2, kind="stable")]  # Those with a pair first.
    classes = classes[np.cumsum(np.minimum(sizes[classes], per_class)) <= max_images]
    members = np.flatnonzero(np.isin(codes, classes))
    return members[sample_per_class(codes[members], per_class, rng)]
