import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import sklearn_semvis as sv
from sklearn_semvis._utils import are_unlabelled
from sklearn_semvis.tasks._graph import ImageGraph

X = load_digits().data[:200] + np.random.default_rng(0).random((200, 64))


@pytest.mark.parametrize("metric", ["cosine", "l2", "l1", "chi2"])
def test_neighbours_are_those_of_the_distance(metric):
    graph = ImageGraph(sv.DirectDistance(metric), X)
    truth = graph.model.pairwise_distances(X) + np.diag(np.full(len(X), np.inf))
    found = np.take_along_axis(truth, graph.neighbors, axis=1)
    np.testing.assert_allclose(found, np.sort(truth, axis=1)[:, :7], rtol=1e-2)
    squares = cdist(graph.points, graph.points, "sqeuclidean")
    expected = 1 - np.take_along_axis(squares, graph.neighbors, axis=1) / 2
    np.testing.assert_allclose(graph.similarities, expected, atol=1e-4)
    weights = np.take_along_axis(graph.edges().toarray(), graph.neighbors, axis=1)
    np.testing.assert_allclose(weights, expected.clip(0.01) ** 3, atol=1e-3)
    assert graph.links(graph.embed(X[:9])).toarray().argmax(axis=1).tolist() == list(range(9))


@pytest.mark.parametrize("metric", ["cosine", "l2", "l1"])
@pytest.mark.parametrize("n_images", [1, 2, 20])
def test_equal_images_all_get_edges(metric, n_images):
    graph = ImageGraph(sv.DirectDistance(metric), np.ones((n_images, 3)))
    assert np.isfinite(graph.points).all()
    assert graph.edges().sum(axis=1).min() > 0


def test_a_model_that_needs_classes_is_refused():
    with pytest.raises(ValueError, match="FrozenEstimator"):
        ImageGraph(sv.LMNN(), X)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["cat", "", None, "-1", -1, np.nan, pd.NA], [1, 2, 3, 4, 5, 6]),
        ([0, 1, -1.0], [2]),
        ([-1, 1, None], [2]),
        (["-1", "1", "nan"], [0]),
    ],
)
def test_the_marks_of_an_unlabelled_image(labels, expected):
    assert np.flatnonzero(are_unlabelled(np.array(labels, object))).tolist() == expected
