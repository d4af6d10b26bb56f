"""What the pair protocol finds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._mistakes import Mistake

ROC_GRID = np.linspace(0, 1, 201)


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
