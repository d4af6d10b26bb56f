"""Folds in which no class or image is on both sides, from class labels or from labelled pairs."""

from ._class_split import ClassDisjointKFold as ClassDisjointKFold
from ._labels import ClassLabels as ClassLabels
from ._labels import Fold as Fold
from ._labels import Labels as Labels
from ._labels import PairLabels as PairLabels
from ._labels import Target as Target
from ._labels import as_labels as as_labels
from ._labels import class_folds as class_folds
from ._labels import count_classes as count_classes
from ._labels import disjoint_folds as disjoint_folds
