"""The two matrices of hypothesis H2, computed from disjoint images so that its test is valid.

H2 says that classes which look alike are confused. Two classes whose images happen to be alike are
also confused on those images, so with one set of images and random labels, H2 would be significant
far too often.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._correlation import aggregate
from ._confusion import cross_validated_rates
from ._visual import Measure, Pairs

MAX_PAIRS = 1_000_000
MIN_CLASS_SIZE = 3  # One image to compare, one to train on and one to test.


class SeparateImages(NamedTuple):
    """The confusions among two thirds of each class, and the rows of the other third.

    Small classes are left out, and ``codes`` number the others.
    """

    confusion: np.ndarray
    rows: np.ndarray
    codes: np.ndarray
    rng: np.random.Generator

    def with_measures(self, measures: Mapping[str, Measure]) -> tuple[np.ndarray, np.ndarray]:
        """The confusions, and the mean of V1 to V4."""
        if not len(self.rows):
            return self.confusion, self.confusion
        pairs = Pairs.choose(self.codes, MAX_PAIRS, self.rng)
        visual = {k: pairs.class_means(m.items[self.rows], m.compare) for k, m in measures.items()}
        return self.confusion, aggregate(visual)


class Confusions(NamedTuple):
    """The rates on all the images. ``separate`` is None if the user gave them."""

    rates: np.ndarray
    separate: SeparateImages | None = None

    @classmethod
    def of(
        cls, classifier: Any, X: Any, classes: np.ndarray, codes: np.ndarray, cv: Any, seed: int
    ) -> "Confusions":
        rates = cross_validated_rates(classifier, X, classes, codes, cv, seed)
        rank_in_class, rng = shuffle_classes(codes, seed)
        large = np.bincount(codes) >= MIN_CLASS_SIZE
        if large.sum() < 3:
            return cls(rates, SeparateImages(np.eye(0), codes[:0], codes[:0], rng))
        compared, classified = (
            np.flatnonzero(large[codes] & ((rank_in_class % 3 == 0) == side))
            for side in (True, False)
        )
        codes = (large.cumsum() - 1)[codes]
        X = X[classified] if isinstance(X, np.ndarray) else [X[row] for row in classified]
        n_folds = cv if isinstance(cv, int | np.integer) else 5  # A splitter may need all the rows.
        part = cross_validated_rates(
            classifier, X, classes[large], codes[classified], n_folds, seed
        )
        return cls(rates, SeparateImages((part + part.T) / 2, compared, codes[compared], rng))


def shuffle_classes(codes: np.ndarray, seed: int) -> tuple[np.ndarray, np.random.Generator]:
    """Each image's place in a random order of its class, and the generator that drew it."""
    rng, sizes = np.random.default_rng([seed, 1]), np.bincount(codes)
    order = np.lexsort((rng.random(len(codes)), codes))
    return np.argsort(order) - (sizes.cumsum() - sizes)[codes], rng
