"""Splits of labelled pairs in which no image is on both sides."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Seed, as_generator
from ..model_selection import DisjointKFold, Fold, PairLabels, disjoint_folds
from ._pairs import Pairs, check_pair_labels, index_pairs


class ImageDisjointKFold(DisjointKFold):
    """K-fold cross-validation over pairs, so that no test image is seen in training.

    Images that positive pairs connect stay in one fold, so test classes are unseen too, as far as
    the pairs reveal them. Where that leaves too few groups, single images are dealt out instead.
    A pair with one image on each side is left out of that split. None is lost if the pairs fall
    into many unconnected sets. An image is recognised by its file or by its content.

    Parameters
    ----------
    n_splits : int, default=3
        Number of folds. Of random negative pairs, one in ``n_splits ** 2`` is in each test set.
    shuffle : bool, default=False
        Deal the images at random rather than in order of appearance.
    random_state : int, RandomState or None, default=None
        Seeds the shuffle.

    Notes
    -----
    Where pairs are left out, the test sets do not cover all pairs, which ``cross_val_predict``
    requires.

    Examples
    --------
    >>> from sklearn_semvis import ImageDisjointKFold
    >>> a, b, c, d, e, f = [0], [1], [2], [3], [4], [5]
    >>> pairs, same = [(a, b), (a, c), (d, e), (d, f)], [1, 0, 1, 0]
    >>> [test.tolist() for _, test in ImageDisjointKFold(2).split(pairs, same)]
    [[0, 1], [2, 3]]
    """

    def __init__(self, n_splits: int = 3, shuffle: bool = False, random_state: Seed = None) -> None:
        super().__init__(n_splits, shuffle, random_state)

    def split(self, X: Pairs, y: ArrayLike | None = None, groups: object = None) -> Iterator[Fold]:
        """Yield the training and test pairs of each fold. ``groups`` is ignored.

        With ``y``, every set has pairs of both kinds.
        """
        items, left, right = index_pairs(X)
        same = np.ones(len(left), bool) if y is None else check_pair_labels(y, left)[1]
        folds = disjoint_folds(
            PairLabels(len(items), left, right, same),
            self.n_splits,
            as_generator(self.random_state) if self.shuffle else None,
            both_kinds=y is not None,
        )
        if not folds:
            raise ValueError(
                f"{len(left)} pairs of {len(items)} images do not make {self.n_splits} folds that "
                "share no image and have pairs of both kinds. Use fewer folds or more pairs."
            )
        for fold in folds:
            train, test = (np.isin(left, side) & np.isin(right, side) for side in fold)
            yield np.flatnonzero(train), np.flatnonzero(test)
