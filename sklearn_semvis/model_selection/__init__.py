"""Folds in which no class or image is on both sides, from class labels or from labelled pairs."""

from ._class_split import ClassDisjointKFold, DisjointKFold
from ._labels import (
    ClassLabels,
    Fold,
    Labels,
    PairLabels,
    Target,
    as_labels,
    class_folds,
    count_classes,
    disjoint_folds,
)

__all__ = [
    "ClassDisjointKFold",
    "ClassLabels",
    "DisjointKFold",
    "Fold",
    "Labels",
    "PairLabels",
    "Target",
    "as_labels",
    "class_folds",
    "count_classes",
    "disjoint_folds",
]
