"""Pairs from held-out training classes and pool categories, and the weight that they favour."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._utils import Arrays
from ...metrics import pair_auc
from ...model_selection import ClassLabels, Fold, Labels, PairLabels, disjoint_folds
from ...pairwise import pairwise_distances
from .._calibration import LabelledPairs, Measure, measured_pairs
from .._projection import PoolStatistics
from .._whitening import whiten_in_place
from ._adaptation import Parts

MAX_FOLDS, CLASSES_PER_FOLD, MAX_FOLD_PAIRS = 5, 3, 50_000
HELD_OUT_CATEGORIES, HELD_OUT_IMAGES = 40, 800
POOL_WEIGHTS = np.arange(9) / 10


def class_folds(labels: Labels) -> list[Fold]:
    """As many folds as the classes allow, so that a fold's model is much like the final one."""
    most = min(MAX_FOLDS, max(2, count_classes(labels) // CLASSES_PER_FOLD))
    attempts = (disjoint_folds(labels, n, np.random.default_rng(0)) for n in range(most, 1, -1))
    return next(filter(None, attempts), []) if all(labels.counts()) else []


def count_classes(labels: Labels) -> int:
    """The number of classes that hold a pair."""
    return int(np.sum(np.bincount(labels.codes) > 1))


def fold_pairs(
    parts: Parts, labels: Labels, test: np.ndarray, model: Callable[[Parts], Any]
) -> LabelledPairs:
    """Pairs of the ``test`` rows under a model that was fitted on the others."""
    measure = _cosines(lambda rows: model([part[rows] for part in parts]))
    return measured_pairs(labels, measure, among=test, max_pairs=MAX_FOLD_PAIRS)


def pool_pairs(statistics: PoolStatistics) -> LabelledPairs:
    """Pairs from some pool categories, under a projection that is learned from the others."""
    codes = statistics.pool.codes
    # Up to half of the categories are held out, and those that hold a pair come first.
    present, sizes = np.unique(codes[statistics.rows], return_counts=True)
    order = np.lexsort([np.random.default_rng(0).random(len(sizes)), sizes < 2])
    held = present[order[: min(HELD_OUT_CATEGORIES, max(2, len(present) // 2))]]

    def embed(rows: np.ndarray) -> Parts:
        features = statistics.normalised(statistics.reader.take(rows))
        if len(present) < len(held) + 2:  # Too few categories are left to learn from.
            return features - features.mean(axis=0), features[:, :0]
        mean, components, _, factors = statistics.discriminant(without=rows, ignored=held)
        features -= mean
        projected = features[:, : components.shape[1]] @ components.T
        return whiten_in_place(features, factors), projected

    def measure() -> Arrays:
        among = statistics.rows[np.isin(codes[statistics.rows], held)]
        labels, cosines = ClassLabels(codes), _cosines(embed)
        return measured_pairs(labels, cosines, among=among, max_images=HELD_OUT_IMAGES)._asdict()

    key = "held-out pairs", *statistics.key, statistics.settings
    return LabelledPairs(**statistics.reader.cached(key, measure))


def best_weight(pairs: LabelledPairs) -> float:
    """The share of the second column of distances that gives the best AUC."""
    if not pairs.has_both_kinds:
        return 0.0
    scores = np.array([pair_auc(*pairs.weighted([1 - w, w])) for w in POOL_WEIGHTS])
    return float(np.median(POOL_WEIGHTS[scores == scores.max()]))


def _cosines(embed: Callable[[np.ndarray], Any]) -> Measure:
    """Cosine distances of the rows that ``embed`` gives, or a column for each of its parts."""

    def listed(rows: Any, pairs: PairLabels) -> np.ndarray:
        if not isinstance(rows, np.ndarray):
            return np.column_stack([listed(part, pairs) for part in rows])
        if not rows.size:  # A projection with no directions tells no pair from another.
            return np.ones(len(pairs.same), np.float32)
        return pairwise_distances(rows, metric="cosine")[pairs.left, pairs.right]

    return lambda rows, pairs: listed(embed(rows), pairs)
