import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_semvis as sv
from sklearn_semvis.tasks import _clustering, _partition

COSINE = sv.DirectDistance("cosine")


def draw(sizes, noise=0.6, seed=0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    centres = np.random.default_rng(99).normal(size=(len(sizes), 64))
    return centres[y] + noise * np.random.default_rng(seed).normal(size=(len(y), 64)), y


@parametrize_with_checks([sv.ImageClustering()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_clusters", [6, None])
@pytest.mark.parametrize(
    "model",
    [
        None,
        *map(sv.DirectDistance, ["cosine", "l1", "l2", "chi2"]),
        make_pipeline(StandardScaler(), COSINE),
        FrozenEstimator(sv.WhitenedDistance().fit(*draw([9] * 6, seed=5))),
    ],
)
def test_any_distance_finds_the_classes_and_places_new_images(model, n_clusters):
    X, y = draw([30, 25, 20, 18, 16, 14])
    new, new_y = draw([3] * 6, seed=1)
    clustering = sv.ImageClustering(n_clusters, model=model).fit(X + 6)
    assert clustering.labels_.tolist() == y.tolist()  # The largest is first.
    assert not clustering.strays_.any()
    assert pickle.loads(pickle.dumps(clustering)).predict(new + 6).tolist() == new_y.tolist()


def test_few_features_are_grouped_by_place_and_not_by_direction():
    X, y = make_blobs(120, centers=[[0, 0], [8, 8], [16, 16], [-8, -8], [8, -8]], random_state=0)
    found = sv.ImageClustering().fit_predict(pd.DataFrame(X, columns=["a", "b"]))
    assert adjusted_rand_score(y, found) == 1


@pytest.mark.parametrize("n_clusters", [5, None])
def test_strays_are_set_apart_and_take_no_group(n_clusters):
    X, y = draw([20] * 5 + [1] * 11)
    clustering = sv.ImageClustering(n_clusters, model=COSINE).fit(X)
    assert clustering.strays_.tolist() == (y >= 5).tolist()
    assert adjusted_rand_score(y[:100], clustering.labels_[:100]) == 1
    assert clustering.predict(X).tolist() == clustering.labels_.tolist()
    groups = clustering.describe(X)
    assert [group.name for group in groups] == [f"group {k}" for k in range(5)]
    assert sorted(np.concatenate([group.members for group in groups])) == list(range(100))
    assert all((np.diff(clustering.typicality_[group.members]) <= 0).all() for group in groups)


def test_a_large_loose_class_is_not_divided_while_small_ones_share_a_group():
    X, y = draw([60, 20, 5, 4, 3], noise=0.4)
    X[:60] += np.random.default_rng(1).normal(size=(60, 3)) @ draw([1] * 8, noise=0)[0][5:] * 0.3
    assert adjusted_rand_score(y, sv.ImageClustering(5, model=COSINE).fit_predict(X)) > 0.95


def test_copies_do_not_pass_for_groups():
    X, y = draw([15] * 5, noise=1)
    rows = np.tile(np.arange(len(X)), 4)
    noise = 0.1 * np.random.default_rng(1).normal(size=X[rows].shape)
    clustering = sv.ImageClustering().fit(X[rows] + noise)
    assert adjusted_rand_score(y[rows], clustering.labels_) == 1
    assert all(group.members[:12].max() < len(X) for group in clustering.describe(X[rows]))


@pytest.mark.parametrize("count", [2, 3, 9, 23, 41])
def test_the_number_of_clear_classes_is_found_exactly(count):
    X, y = draw([10] * count)
    assert adjusted_rand_score(y, sv.ImageClustering().fit_predict(X)) == 1


def test_coarse_groups_hold_the_finer_ones():
    X, y = draw([12] * 12, noise=0.3)
    X += draw([48] * 3, noise=0)[0][:, ::-1]
    clustering = sv.ImageClustering(12, model=COSINE).fit(X)
    assert adjusted_rand_score(y, clustering.labels_) == 1
    assert adjusted_rand_score(y // 4, clustering.parents_[clustering.labels_]) == 1


def test_many_images_are_first_reduced(monkeypatch):
    for module in _partition, _clustering:
        monkeypatch.setattr(module, "MAX_POINTS", 100)
    X, y = draw([60] * 8)
    assert adjusted_rand_score(y, sv.ImageClustering(model=COSINE).fit_predict(X)) == 1
    assert sv.ImageClustering(120, model=COSINE).fit(X).n_clusters_ == 120


@pytest.mark.parametrize("n_clusters", [1, 2, 7, 29, 30])
def test_there_are_as_many_groups_as_were_asked_for(n_clusters):
    labels = sv.ImageClustering(n_clusters).fit_predict(draw([10] * 3)[0])
    assert np.unique(labels).tolist() == list(range(n_clusters))


@pytest.mark.parametrize("shape", [(1, 20), (2, 20), (30, 20), (30, 2)])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_equal_images_are_one_group(shape, value):
    clustering = sv.ImageClustering().fit(np.full(shape, value))
    assert clustering.n_clusters_ == 1
    assert not clustering.strays_.any()


def test_silhouette_and_typicality_agree_with_brute_force():
    X, y = draw([9, 5, 1, 7], noise=2)
    squares = cdist(X, X, "sqeuclidean")
    expected = silhouette_score(squares, y, metric="precomputed")
    assert _clustering._silhouette(X, y) == pytest.approx(expected)
    others = (y[:, None] == y) & ~np.eye(len(y), dtype=bool)
    expected = ((1 - squares / 2) * others).sum(axis=1) / others.sum(axis=1).clip(1)
    np.testing.assert_allclose(_clustering._typicality(X, y), expected)


def test_bad_input_is_named():
    X = draw([5, 5])[0]
    with pytest.raises(ValueError, match="n_clusters must be None or an integer"):
        sv.ImageClustering(0).fit(X)
    with pytest.raises(ValueError, match="cannot be 11 groups of 10"):
        sv.ImageClustering(11).fit(X)
    with pytest.raises(ValueError, match="the 10 images of the fit"):
        sv.ImageClustering(2).fit(X).describe(X[:4])


def test_a_class_that_holds_most_images_stays_whole():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(10), [100] + [5] * 9)
    X = 1 + rng.normal(size=(10, 100))[y] + 0.8 * rng.normal(size=(len(y), 100))
    clustering = sv.ImageClustering(10).fit(X)
    assert adjusted_rand_score(y, clustering.labels_) > 0.9
    assert (clustering.predict(X) == clustering.labels_).all()
