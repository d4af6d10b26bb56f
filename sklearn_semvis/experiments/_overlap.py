"""What a set of images shares with the background pool."""

import re
from typing import Any

import numpy as np

from .._memo import describe
from ..images import are_images
from ..pool import BackgroundPool
from ..pool._copies import find_copies
from ..taxonomy import Taxonomy
from ._pairs_result import PoolOverlap


def measure_overlap(
    pool: BackgroundPool, X: np.ndarray, classes: np.ndarray, *, n_jobs: int | None
) -> PoolOverlap:
    """The labels and the near-duplicates that ``X`` and the pool have in common."""
    n_copies = None
    if not are_images(X):
        n_copies = len(set(find_copies(pool, pool.check_features(X), n_jobs=n_jobs)[0]))
    elif pool.extractor is not None:
        features = describe(pool.extractor, X, n_jobs=n_jobs)
        n_copies = len(set(find_copies(pool, features, n_jobs=n_jobs)[0]))
    # Two plain names must match as words: any sense of one may differ from the other's.
    theirs = {_plain(label) for label in pool.classes.tolist()}
    their_senses = {sense for label in pool.classes.tolist() for sense in _senses(label)}
    shared = [
        label
        for label in classes.tolist()
        if _plain(label) in their_senses | theirs or theirs & _senses(label)
    ]
    return PoolOverlap(len(pool), len(pool.classes), shared, n_copies)


def overlap_notes(overlap: PoolOverlap, n_classes: int, n_images: int) -> list[str]:
    """The overlap in plain words."""
    notes = [f"{len(overlap.shared_labels)} of the {n_classes} labels are also pool categories."]
    if overlap.shared_labels:
        notes[0] += " That is easier than categories that the pool has never seen."
    if overlap.n_near_duplicates is not None:
        notes.append(
            f"{overlap.n_near_duplicates} of the {n_images:,} images scored have a near-duplicate "
            "in the pool."
        )
        if overlap.n_near_duplicates:
            notes[1] += " Those are left out of their neighbours, but can still flatter a result."
    return notes


def _plain(label: Any) -> str:
    return re.sub(r"[\s_-]+", " ", str(label)).casefold()


def _senses(label: Any) -> set[str]:
    return set(Taxonomy.wordnet().senses(str(label)))
