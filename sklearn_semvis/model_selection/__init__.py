"""Folds in which no class or image is on both sides, from class labels or from labelled pairs."""

from ._class_split import ClassDisjointKFold
from ._labels import ClassLabels, Fold, Labels, PairLabels, as_labels, disjoint_folds

__all__ = [
    "ClassDisjointKFold",
    "ClassLabels",
    "Fold",
    "Labels",
    "PairLabels",
    "as_labels",
    "disjoint_folds",
]
