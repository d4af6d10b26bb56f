"""What the pair protocol finds: scores, the worst mistakes, and the overlap with the pool."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..descriptors import describe
from ..distances import flattened_shape, is_flattened
from ..images import ImageArray, read_image
from ..pool import BackgroundPool, find_copies
from ..taxonomy import Taxonomy, normalize

ROC_GRID = np.linspace(0, 1, 201)

_N_PAIRS = 4
_THUMBNAIL_SIDE = 160


@dataclass(frozen=True)
class MethodResult:
    """One method's scores, as fractions, averaged over folds and draws.

    Attributes
    ----------
    auc, accuracy_at_eer : float
        The area under the ROC curve, and the accuracy where both kinds of error are equal.
    auc_interval, accuracy_interval : (float, float)
        Their 95% intervals when the classes are resampled.
    auc_by_draw : list of float
        The AUC of each draw.
    fpr, tpr : ndarray
        The mean ROC curve.
    recall_at_1, map_at_r : float
        The retrieval scores, where each test image searches the others.
    """

    auc: float
    auc_interval: tuple[float, float]
    accuracy_at_eer: float
    accuracy_interval: tuple[float, float]
    auc_by_draw: list[float]
    fpr: np.ndarray = field(repr=False)
    tpr: np.ndarray = field(repr=False)
    recall_at_1: float
    map_at_r: float


@dataclass(frozen=True)
class PoolOverlap:
    """The pool, and what it shares with the images. Both kinds of overlap inflate a score.

    Attributes
    ----------
    n_images, n_categories : int
        The pool's size.
    shared_labels : list
        The images' classes that are also pool categories, by name or as a WordNet sense of it.
    n_near_duplicates : int or None
        The number of scored images that have a copy in the pool; None if they cannot be compared.
    """

    n_images: int
    n_categories: int
    shared_labels: list[Any]
    n_near_duplicates: int | None


class Mistake(NamedTuple):
    """A near pair of images from different classes, or a distant pair from the same class."""

    labels: tuple[Any, Any]
    images: tuple[np.ndarray, np.ndarray]
    distance: float


@dataclass(frozen=True)
class PairEvaluation:
    """The result of :func:`evaluate_pairs`.

    Attributes
    ----------
    methods : dict of str to MethodResult
        The methods that ran.
    absent : dict of str to str
        The methods that could not run, and why.
    auc_by_k : dict of str to dict of int to float
        For each ImageNet distance, its AUC against the number of neighbours (figure 7b).
    pool : PoolOverlap or None
        The background, if there was one.
    n_classes, n_images : int
        The classes, and the images in one draw.
    n_scored_images : int
        The distinct images in all draws.
    draws : int
        The number of draws.
    paper : bool
        Whether the paper's settings were used.
    notes : list of str
        What a reader should know before trusting the figures.
    mistakes : list of Mistake
        The pairs of images that the best method gets most wrong, in its first fold.
    """

    methods: dict[str, MethodResult]
    absent: dict[str, str]
    auc_by_k: dict[str, dict[int, float]]
    pool: PoolOverlap | None
    n_classes: int
    n_images: int
    n_scored_images: int
    draws: int
    paper: bool
    notes: list[str]
    mistakes: list[Mistake] = field(repr=False)

    def records(self) -> list[dict[str, Any]]:
        """One flat record for each method, ready for ``pandas.DataFrame``."""
        return [
            {
                "method": name,
                "auc": result.auc,
                "auc_low": result.auc_interval[0],
                "auc_high": result.auc_interval[1],
                "accuracy_at_eer": result.accuracy_at_eer,
                "accuracy_low": result.accuracy_interval[0],
                "accuracy_high": result.accuracy_interval[1],
                "recall_at_1": result.recall_at_1,
                "map_at_r": result.map_at_r,
            }
            for name, result in self.methods.items()
        ]


def worst_mistakes(distances: np.ndarray, images: np.ndarray, y: np.ndarray) -> list[Mistake]:
    """The nearest pairs from two classes, then the farthest from one. No class is used twice."""
    codes = np.unique(y, return_inverse=True)[1]
    same = codes[:, None] == codes
    mistakes = []
    for allowed, sign in ((~same, 1), (np.triu(same, 1), -1)):
        costs = np.where(allowed, sign * distances, np.inf)
        for _ in range(_N_PAIRS):
            i, j = np.unravel_index(costs.argmin(), costs.shape)
            if not np.isfinite(costs[i, j]):
                break
            first, second = (read_image(images[k], max_side=_THUMBNAIL_SIDE) for k in (i, j))
            mistakes.append(Mistake((y[i], y[j]), (first, second), float(distances[i, j])))
            used = same[i] | same[j]
            costs[used] = costs[:, used] = np.inf
    return mistakes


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


def _senses(label: object) -> frozenset[str]:
    return frozenset(Taxonomy.wordnet().senses(str(label)))
