import numpy as np
import pytest
from scipy import sparse

from sklearn_semvis.pairwise import METRICS, check_features, resolve_metric


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("container", [np.float32, np.float64, sparse.csr_array])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "inf")])
def test_values_must_be_finite(metric, container, value, name):
    with pytest.raises(ValueError, match=name):
        check_features(container([[1.0, value]]), metric)


def test_only_chi2_refuses_negative_values():
    with pytest.raises(ValueError, match=r"Negative.*cosine"):
        check_features([[1.0, -1e-30]], "chi2")
    for X, metric in ([[1.0, -0.0]], "chi2"), ([[-1e300, 1e300]], "l1"):
        assert check_features(X, metric).tolist() == X


def test_ready_features_are_not_copied():
    X = np.ones((2, 3), np.float32)
    assert check_features(X, "chi2") is X


def test_auto_follows_the_sign():
    assert resolve_metric("auto", sparse.eye(2)) == "chi2"
    assert resolve_metric("auto", -np.eye(2), signed="l2") == "l2"
    assert resolve_metric("l1", -np.eye(2)) == "l1"
    with pytest.raises(ValueError, match="one of"):
        resolve_metric("euclidean", np.eye(2))
