import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from sklearn_semvis.neighbors import neighbor_graph, ward_clusters
from sklearn_semvis.pairwise import METRICS
from tests.neighbors.test_search import features
from tests.pairwise.reference import reference_distances


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("size", [1, 2])
def test_a_small_graph_matches_brute_force(metric, size):
    X, groups = features(300, 12, metric=metric), np.arange(300) // size
    distances, found = neighbor_graph(X, 3, metric=metric, groups=groups if size > 1 else None)
    matrix = np.where(groups[:, None] == groups, np.inf, reference_distances(X, X, metric))
    assert_array_equal(found, matrix.argsort(axis=1)[:, :3])
    assert_allclose(distances, np.sort(matrix)[:, :3], atol=1e-5)


@pytest.mark.parametrize("metric", ["cosine", "l2"])
def test_missing_neighbours_are_marked(metric):
    distances, found = neighbor_graph(features(3), 3, metric=metric, groups=np.array([0, 0, 1]))
    assert_array_equal(found[:2], [[2, -1, -1]] * 2)
    assert_array_equal(np.isinf(distances), found < 0)


def test_ward_clusters_are_those_of_scikit_learn():
    X = features(60)
    for count, found in zip([3, 12], ward_clusters(pdist(X), [3, 12]), strict=True):
        assert_array_equal(np.unique(found), np.arange(count))
        assert adjusted_rand_score(found, AgglomerativeClustering(count).fit_predict(X)) == 1
