"""Lets scikit-learn's estimator checks reach estimators that take images or pairs.

The checks pass only matrices, and scikit-learn leaves nearly all of them out for other input.
"""

import numpy as np
from sklearn.utils.validation import validate_data


class MatrixInput:
    """A mixin for a subclass that turns each row of a matrix into an image or a pair.

    It checks only what belongs to the matrix, such as its width. NaN and infinity pass through.
    """

    def rows(self, X, *, reset=False):
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)

    def images(self, X, *, reset=False):
        """Grey images whose pixels repeat each row's values, brought into [0, 1]."""
        X = self.rows(X, reset=reset)
        with np.errstate(invalid="ignore"):
            return np.stack([np.resize(row, (7, 7)) for row in 0.5 + 0.5 * X / (1 + abs(X))])

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.two_d_array = True
        inputs.one_d_array = inputs.three_d_array = inputs.string = False
        return tags
