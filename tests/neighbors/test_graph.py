import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from sklearn_semvis.neighbors import _graph, neighbor_graph, ward_clusters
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


@pytest.mark.parametrize("kind", ["l2", "chi2", "cosine", "int8"])
def test_a_large_graph_finds_nearly_all_neighbours_outside_the_group(kind, monkeypatch):
    metric, groups = kind.replace("int8", "cosine"), np.arange(4000) // 40
    X = features(4000, 24, metric=metric) / 4 + features(100, 24, 1, metric)[groups]
    X = np.rint(100 * X).astype(np.int8) if kind == "int8" else X
    true_distances, true = neighbor_graph(X, 5, metric=metric, groups=groups)
    monkeypatch.setattr(_graph, "_MAX_EXHAUSTIVE", 100)
    distances, found = neighbor_graph(X, 5, metric=metric, groups=groups, n_jobs=2)
    assert (groups[found] != groups[:, None]).all()
    assert np.mean((found[:, :, None] == true[:, None]).any(axis=2)) >= 0.99
    assert_allclose(distances[found == true], true_distances[found == true], rtol=1e-4)


def test_many_copies_of_a_row_hide_no_nearer_one(monkeypatch):
    monkeypatch.setattr(_graph, "_MAX_EXHAUSTIVE", 100)
    X = features(2000, 24, metric="l2")
    X[:1000], X[-2], X[-1] = X[0], X[0] + 0.02, X[0] + 0.021
    distances, found = neighbor_graph(X, 3, metric="l2")
    assert not distances[:1000].any() and (found != np.arange(2000)[:, None]).all()
    assert found[-1, 0] == 1998 and found[-1, 1:].max() < 1000
