"""Held-out classes and pool categories, which give the recommended model its weight."""

import numpy as np

from ..metrics import all_pairs, pair_auc
from ..pairwise import pairwise_distances
from ..pool._cache import Arrays
from ._adaptation import damp
from ._base import LabelledPairs
from ._described_pool import DescribedPool
from ._labels import ClassLabels, Fold, Labels, disjoint_folds

MAX_FOLDS, CLASSES_PER_FOLD = 5, 3
POOL_WEIGHTS = np.arange(9) / 10


def variations(learned: Arrays) -> list[np.ndarray]:
    """The directions to ``damp``, from ``DescribedPool.learn``."""
    return [np.array(array) for name, array in learned.items() if name.startswith("variations")]


def class_folds(labels: Labels) -> list[Fold]:
    """As many as the classes allow, so that a fold's model is much like the final one."""
    if not all(labels.counts()):
        return []
    for n_splits in range(min(MAX_FOLDS, max(2, count_classes(labels) // CLASSES_PER_FOLD)), 1, -1):
        if folds := disjoint_folds(labels, n_splits, np.random.default_rng(0)):
            return folds
    return []


def classes_of(labels: Labels) -> np.ndarray:
    """Each image's class, or the group of images that positive pairs join it to."""
    return labels.codes if isinstance(labels, ClassLabels) else list(labels.groupings())[1]


def count_classes(labels: Labels) -> int:
    """The number of classes that hold a pair."""
    return int(np.sum(np.bincount(classes_of(labels)) > 1))


def best_weight(same: np.ndarray, distances: np.ndarray) -> float:
    """The share of the second column of distances that gives the best AUC."""
    if same.all() or not same.any():
        return 0.0
    scores = np.array([pair_auc(same, distances @ [1 - w, w]) for w in POOL_WEIGHTS])
    return float(np.median(POOL_WEIGHTS[scores == scores.max()]))


def cosine_matrix(rows: np.ndarray) -> np.ndarray:
    """All cosine distances. A projection with no directions tells no pair from another."""
    if not rows.shape[1]:
        return np.ones((len(rows), len(rows)), np.float32)
    return pairwise_distances(rows, metric="cosine")


def held_out_categories(source: DescribedPool, settings: tuple[int, float, float]) -> LabelledPairs:
    """Pairs from some pool categories, through a projection learned from the other categories."""

    def measure() -> Arrays:
        held, rows = source.held_out()
        features = np.vstack([batch for batch, _ in source.batches(rows)])
        if len(source.categories) >= len(held) + 2:
            learned = source.learn(settings, without=rows, ignored=held)
            features -= learned["mean"]
            projected = features[:, : learned["components"].shape[1]] @ learned["components"].T
            parts = damp(features, variations(learned)), projected
        else:  # Too few categories are left to learn from.
            parts = features - features.mean(axis=0), features[:, :0]
        pairs = [all_pairs(cosine_matrix(part), source.pool.codes[rows]) for part in parts]
        return {"same": pairs[0][0], "distances": np.column_stack([pair[1] for pair in pairs])}

    found = source.pool.cached(f"held-out pairs 2 {source.key} {settings}", measure)
    return found["same"], found["distances"]
