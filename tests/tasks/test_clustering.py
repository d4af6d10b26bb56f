from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_semvis as sv


@parametrize_with_checks([sv.ImageClustering()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
