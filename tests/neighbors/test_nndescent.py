import numpy as np

from sklearn_semvis.neighbors import _graph
from tests.neighbors.test_search import assert_same, features, make_pool


def test_the_graph_finds_the_neighbours_in_any_batch():
    pool, X = make_pool(features(3000)), features(30, seed=1)
    distances, indices = pool.kneighbors(X, 20, algorithm="nndescent")
    assert (indices == pool.kneighbors(X, 20, algorithm="exact")[1]).mean() >= 0.99
    reverse = pool.kneighbors(X[::-1], 20, algorithm="nndescent")
    assert_same(reverse, (distances[::-1], indices[::-1]))


def test_missing_neighbours_are_never_returned(monkeypatch):
    class Island:
        """A graph that reaches rows 0 to 4, and marks the rest in both of pynndescent's ways."""

        def query(self, X, k):
            rows = np.r_[0:5, 77, np.full(k - 6, -1)]
            return rows[None], np.r_[np.ones(5), np.full(k - 5, np.inf)][None]

    monkeypatch.setattr(_graph, "_build_graph", lambda pool: Island())
    rows = features(2000, seed=5)
    pool, X = make_pool(rows), rows[[77, -1]]
    assert pool.kneighbors(X, 5, algorithm="nndescent")[1].max() == 4
    assert_same(pool.kneighbors(X, 6, algorithm="nndescent"), pool.kneighbors(X, 6))
