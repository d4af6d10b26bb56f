from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_semvis import descriptors
from tests.matrix_input import MatrixInput


class RowsAsImages(MatrixInput):
    def fit(self, X, y=None):
        return super().fit(self.images(X, reset=True), y)

    def transform(self, X):
        return super().transform(self.images(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        # Overriding `fit` above must not change whether the descriptor needs it.
        tags.requires_fit = get_tags(type(self).__bases__[-1]()).requires_fit
        return tags


class GIST(RowsAsImages, descriptors.GISTTransformer):
    pass


class Color(RowsAsImages, descriptors.ColorHistTransformer):
    pass


class BoVW(RowsAsImages, descriptors.BoVWTransformer):
    pass


class Fisher(RowsAsImages, descriptors.FisherVectorTransformer):
    pass


def expected_failures(estimator):
    if get_tags(estimator).requires_fit:
        return {}
    return {"check_estimators_nan_inf": "fit reads no pixels, so only transform refuses NaN"}


@parametrize_with_checks(
    [
        GIST(orientations=(2,)),
        Color(bins=3),
        BoVW(4, image_size=16),
        Fisher(2, cues=("edges",), image_size=24),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
