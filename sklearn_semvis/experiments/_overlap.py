"""What a set of images shares with the background pool."""

from typing import Any

import numpy as np

from ..descriptors import describe
from ..distances import flattened_shape, is_flattened
from ..images import ImageArray
from ..pool import BackgroundPool, find_copies
from ..taxonomy import Taxonomy, normalize
from ._pairs_result import PoolOverlap


def measure_overlap(
    pool: BackgroundPool, X: np.ndarray, classes: np.ndarray, *, n_jobs: int | None
) -> PoolOverlap:
    """The labels and the near-duplicates that ``X`` and the pool have in common."""
    features = _pool_features(pool, X, n_jobs)
    n_copies = None if features is None else len(set(find_copies(pool, features, n_jobs=n_jobs)[0]))
    pool_names = {normalize(label) for label in pool.classes.tolist()}
    pool_senses = {_senses(label) for label in pool.classes.tolist()} - {frozenset()}
    words_and_senses = pool_names.union(*pool_senses)
    # Two different words match only if they share all their senses, as a plural and its singular
    # do. A single shared sense could be a coincidence.
    shared = [
        label
        for label in classes.tolist()
        if normalize(label) in words_and_senses
        or pool_names & _senses(label)
        or _senses(label) in pool_senses
    ]
    return PoolOverlap(len(pool), len(pool.classes), shared, n_copies)


def overlap_notes(overlap: PoolOverlap, n_classes: int, n_images: int) -> list[str]:
    """The overlap in plain words."""
    notes = [f"{len(overlap.shared_labels)} of the {n_classes} labels are also pool categories."]
    if overlap.shared_labels:
        notes[0] += " That is easier than categories that the pool has never seen."
    if overlap.n_near_duplicates is None:
        notes.append("Near-duplicates were not counted: these are not the pool's kind of features.")
    else:
        notes.append(
            f"{overlap.n_near_duplicates} of the {n_images:,} images scored have a near-duplicate "
            "in the pool."
        )
        if overlap.n_near_duplicates:
            notes[1] += " No method finds or learns from those."
    return notes


def _pool_features(pool: BackgroundPool, X: np.ndarray, n_jobs: int | None) -> np.ndarray | None:
    """``X`` as the pool's kind of features, or None if it cannot be converted to them."""
    if isinstance(X, ImageArray) or is_flattened(X, flattened_shape(pool)):
        return None if pool.extractor is None else describe(pool.extractor, X, n_jobs=n_jobs)
    try:
        return pool.check_features(X)
    except ValueError:
        return None


def _senses(label: Any) -> frozenset[str]:
    return frozenset(Taxonomy.wordnet().senses(str(label)))
