import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel, cosine_distances
from sklearn.model_selection import GridSearchCV

import sklearn_semvis as sv
from sklearn_semvis.distances import BaseDistance

X = np.random.default_rng(0).random((20, 6))


def test_auto_metric_is_settled_in_fit():
    np.testing.assert_allclose(
        sv.DirectDistance().fit(X).pairwise_distances(X), -additive_chi2_kernel(X), rtol=1e-5
    )
    signed = sv.DirectDistance().fit(X - 0.5)
    np.testing.assert_allclose(signed.pairwise_distances(X), cosine_distances(X), atol=1e-6)


def test_no_threshold_without_labels():
    model = sv.DirectDistance().fit(X, np.arange(20) % 2).fit(X)
    assert not hasattr(model, "threshold_")
    with pytest.raises(ValueError, match="Fit it with y"):
        model.predict_pairs(X, X)


def test_refusals():
    with pytest.raises(ValueError, match="Negative values"):
        sv.DirectDistance("chi2").fit(X - 0.5)
    with pytest.raises(ValueError, match="GISTTransformer"):
        sv.DirectDistance().fit(["a.jpg", "b.jpg"])
    with pytest.raises(TypeError, match="ends in GISTTransformer"):
        sv.image_distances(sv.GISTTransformer(), ["a.jpg"])
    with pytest.raises(ValueError, match="Fit it first"):
        sv.image_distances(GridSearchCV(sv.DirectDistance(), {}), X)


def test_a_new_distance_needs_only_fit_and_embed():
    class Standardised(BaseDistance):
        metric_ = "l2"

        def __init__(self, false_positive_rate=None, n_jobs=None):
            self.false_positive_rate, self.n_jobs = false_positive_rate, n_jobs

        def _fit(self, X, y):
            self.scale_ = X.std(axis=0)

        def _embed(self, X):
            return X / self.scale_

    X, y = np.array([[0, 0], [1, 900], [10, 400], [11, 500]]), list("aabb")
    model = Standardised().fit(X, y)
    np.testing.assert_allclose(model.pairwise_distances(X), cdist(X, X, "seuclidean", V=X.var(0)))
    assert model.predict_pairs(X[[2, 0]], X[[3, 3]]).tolist() == [True, False]
