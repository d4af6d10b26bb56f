"""A distance as a classifier of pairs."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..distances import embed, fit_model, unwrap_distance
from ..metrics import operating_point
from ..model_selection import PairLabels
from ._pairs import Pairs, check_pair_labels, index_pairs


class PairClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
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
        return self

    def decision_function(self, X: Pairs) -> np.ndarray:
        """How far each pair's distance is under the threshold."""
        distances = self._distances(X)
        # A threshold that accepts nothing is -inf, which would leave no ranking.
        threshold = self.threshold_ if np.isfinite(self.threshold_) else -1.0
        return np.nextafter(threshold, np.inf) - distances

    def predict(self, X: Pairs) -> np.ndarray:
        """Each pair's label."""
        same = self._distances(X) <= self.threshold_
        return self.classes_[same.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    def _distances(self, X: Pairs) -> np.ndarray:
        check_is_fitted(self)
        items, left, right = index_pairs(X)
        return embed(self.model_, items).listed(left, right).astype(np.float64)
