"""Lists of labelled pairs: a distance as their classifier, and folds that share no image."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from .._utils import ReleaseMixin, Seed, as_generator
from ..distances import check_kind, embed, fit_model, refuse_leaks, unwrap_distance
from ..images import Samples, are_images, image_array, image_key
from ..metrics import operating_point
from ..model_selection import Fold, PairLabels, disjoint_folds

Pairs = ArrayLike | Iterable[Samples]


class PairClassifier(ClassifierMixin, MetaEstimatorMixin, ReleaseMixin, BaseEstimator):
    """Says whether the two images of a pair show the same category.

    ``X`` is ``(n_pairs, 2)`` images or ``(n_pairs, 2, n_features)`` features. ``y = 1`` and a high
    decision value mean *same*. An image that is in many pairs is described once.

    Parameters
    ----------
    model : estimator
        A distance, or a pipeline that ends in one. A clone is fitted: its steps on the distinct
        images, without labels. Max-margin and combined distances learn from the pair labels, and
        LMNN refuses them. A ``FrozenEstimator`` is used as it is.

    Attributes
    ----------
    model_ : estimator
        The fitted model.
    classes_ : ndarray of shape (2,)
        The labels for different and for same: 0 and 1, False and True, or -1 and 1.
    threshold_ : float
        The largest distance that is called the same. It is chosen from the training pairs, even
        for a frozen model, at the distance's ``false_positive_rate`` or the equal-error point.

    See Also
    --------
    ImageDisjointKFold : Cross-validation that keeps an image out of both sides.

    Examples
    --------
    >>> from sklearn_semvis import DirectDistance, PairClassifier
    >>> pairs = [([9, 1], [8, 2]), ([1, 9], [2, 8]), ([9, 1], [1, 9]), ([8, 2], [2, 8])]
    >>> classifier = PairClassifier(DirectDistance()).fit(pairs, [1, 1, 0, 0])
    >>> classifier.predict([([7, 3], [9, 1]), ([7, 3], [2, 8])])
    array([1, 0])
    """

    def __init__(self, model: BaseEstimator) -> None:
        self.model = model

    def fit(self, X: Pairs, y: ArrayLike) -> Self:
        """Fit the model and the threshold to the pairs ``X`` and their labels ``y``."""
        items, left, right = index_pairs(X)
        classes, same = check_pair_labels(y, left)
        fitted = fit_model(self.model, items, PairLabels(len(items), left, right, same))
        last, distance = fitted.model, unwrap_distance(fitted.model)[1]
        while isinstance(last, Pipeline):
            last = last[-1]
        if isinstance(last, FrozenEstimator):
            distances, rate = fitted.embedding().listed(left, right), distance.false_positive_rate
            threshold = operating_point(same, distances, false_positive_rate=rate).threshold
        else:
            threshold = distance.threshold_
        self.model_, self.classes_, self.threshold_ = fitted.model, classes, threshold
        self._is_frozen = isinstance(last, FrozenEstimator)
        return self

    def decision_function(self, X: Pairs) -> np.ndarray:
        """How far each pair's distance is under the threshold."""
        distances = self._distances(*index_pairs(X))
        # A threshold that accepts nothing is -inf, which would leave no ranking.
        threshold = self.threshold_ if np.isfinite(self.threshold_) else -1.0
        return np.nextafter(threshold, np.inf) - distances

    def predict(self, X: Pairs) -> np.ndarray:
        """Each pair's label. Images of another kind than the training ones are refused."""
        items, left, right = index_pairs(X)
        same = self._distances(items, left, right) <= self.threshold_
        # A frozen model knows only its own training images, on which this threshold was not placed.
        if not self._is_frozen:
            check_kind(self.model_, items[np.unique(left)], items[np.unique(right)])
        return self.classes_[same.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    def _distances(self, items: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        refuse_leaks(self.model_, items)
        return embed(self.model_, items).listed(left, right).astype(np.float64)


class ImageDisjointKFold(KFold):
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
        super().__init__(n_splits, shuffle=shuffle, random_state=random_state)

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


def index_pairs(X: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct images or feature rows of ``X``, and each pair's two positions among them."""
    items = _flattened(X)
    if are_images(items):
        items = image_array(items)
        keys = (image_key(image) for image in items)
    elif np.ndim(items[0]) == 0:
        raise ValueError(
            "Each pair in X holds two numbers, not two images or two rows of features. If they "
            "are row numbers, pass images[X] or features[X]."
        )
    else:
        items = check_array(items, ensure_all_finite=False)  # Flat pixels must stay integers.
        keys = (row.tobytes() for row in items)
    first_seen: dict[bytes, int] = {}
    firsts = [first_seen.setdefault(key, position) for position, key in enumerate(keys)]
    distinct, positions = np.unique(firsts, return_inverse=True)
    return items[distinct], positions[0::2], positions[1::2]


def check_pair_labels(y: ArrayLike | None, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The label for "different" and that for "same", and whether each pair is the same."""
    if y is None:
        raise ValueError("Fitting pairs requires y to be passed, but the target y is None.")
    labels = column_or_1d(np.asarray(y), warn=True)
    check_consistent_length(left, labels)
    found = set(labels.tolist())
    if not (found <= {0, 1} or found <= {-1, 1}):
        raise ValueError(
            "Only binary classification is supported. Pair labels must be binary, and not "
            "continuous: 1 or True for the same category, and 0, False or -1 for different ones. "
            f"But y has {sorted(found, key=repr)[:6]}. From the classes of the "
            "two sides, pass left_class == right_class."
        )
    if len(found) < 2:
        raise ValueError(
            f"All pair labels are {labels[0]}, which is one class. Give pairs of both kinds."
        )
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    return np.unique(labels), labels == 1


def _flattened(X: Any) -> Any:
    """The first image of the first pair, then its second, and so on."""
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        if X.ndim >= 2 and X.shape[1] == 2 and len(X):
            items = X.reshape(-1, *X.shape[2:])
            return items.tolist() if items.dtype == object else items
    pairs = list(X) if np.iterable(X) else []  # NumPy would turn Pillow images into pixels.
    if pairs and all(isinstance(p, list | tuple | np.ndarray) and len(p) == 2 for p in pairs):
        return [item for pair in pairs for item in pair]
    shape = f" of shape {X.shape}" if hasattr(X, "shape") else ""
    raise ValueError(
        "X must hold at least one pair: (n_pairs, 2) images, or (n_pairs, 2, n_features) features. "
        f"Got {type(X).__name__}{shape}. With one row per image and its class, use the distance "
        "itself."
    )
