"""Splits in which no class is on both sides."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold
from sklearn.utils import check_consistent_length, check_random_state

from .._utils import Seed, check_labels
from ..images import Samples
from ._labels import Fold


class ClassDisjointKFold(KFold):
    """K-fold cross-validation over classes, so that every test class is unseen in training.

    Parameters
    ----------
    n_splits : int, default=2
        Number of folds. Each needs two classes, or it would have no negative pair.
    shuffle : bool, default=False
        Deal the classes at random rather than in sorted order.
    random_state : int, RandomState or None, default=None
        Seeds the shuffle.

    Examples
    --------
    >>> from sklearn_semvis import ClassDisjointKFold
    >>> y = ["ant", "ant", "bee", "bee", "cat", "cat", "dog", "dog"]
    >>> [test.tolist() for _, test in ClassDisjointKFold(2).split(y, y)]
    [[0, 1, 4, 5], [2, 3, 6, 7]]
    """

    def __init__(self, n_splits: int = 2, shuffle: bool = False, random_state: Seed = None) -> None:
        super().__init__(n_splits, shuffle=shuffle, random_state=random_state)

    def split(
        self, X: Samples, y: ArrayLike | None = None, groups: object = None
    ) -> Iterator[Fold]:
        """Yield the training and test indices of each fold. ``groups`` is ignored."""
        if y is None:
            raise ValueError("ClassDisjointKFold groups the images by class, so it needs y.")
        check_consistent_length(X, y)
        labels = check_labels(y, len(y))  # type: ignore[arg-type]
        _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if len(sizes) < 2 * self.n_splits:
            raise ValueError(
                f"{self.n_splits} folds need at least {2 * self.n_splits} classes, two a fold, "
                f"but y has {len(sizes)}. Use fewer folds or more classes."
            )
        order = np.arange(len(sizes))
        if self.shuffle:
            check_random_state(self.random_state).shuffle(order)
        # Classes of one image go last, so that the folds share out those with a positive pair.
        order = order[np.argsort(sizes[order] == 1, kind="stable")]
        folds = (np.argsort(order) % self.n_splits)[codes]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
