"""The two matrices of hypothesis H2, computed from disjoint images so that its test is valid.

H2 says that classes which look alike are confused. Two classes whose images happen to be alike are
also confused on those images, so with one set of images and random labels, H2 would be significant
far too often.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._correlation import aggregate
from ._confusion import cross_validated_rates
from ._visual import Measure, Pairs

MAX_PAIRS = 1_000_000
MIN_CLASS_SIZE = 3  # One image to compare, one to train on and one to test.


def from_separate_images(
    measures: Mapping[str, Measure],
    classifier: Any,
    X: Any,
    classes: np.ndarray,
    codes: np.ndarray,
    cv: Any,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The confusions among two thirds of each class, and the visual similarity of the rest."""
    rng, sizes = np.random.default_rng([seed, 1]), np.bincount(codes)
    large = sizes >= MIN_CLASS_SIZE
    if large.sum() < 3:
        return np.eye(0), np.eye(0)
    order = np.lexsort((rng.random(len(codes)), codes))
    rank_in_class = np.argsort(order) - (sizes.cumsum() - sizes)[codes]
    compared, classified = (
        np.flatnonzero(large[codes] & ((rank_in_class % 3 == 0) == side)) for side in (True, False)
    )
    codes = (large.cumsum() - 1)[codes]
    X = X[classified] if isinstance(X, np.ndarray) else [X[row] for row in classified]
    n_folds = cv if isinstance(cv, int | np.integer) else 5  # A splitter may need all the rows.
    rates = cross_validated_rates(classifier, X, classes[large], codes[classified], n_folds, seed)
    pairs = Pairs.choose(codes[compared], MAX_PAIRS, rng)
    visual = {name: pairs.class_means(m.items[compared], m.compare) for name, m in measures.items()}
    return (rates + rates.T) / 2, aggregate(visual)
