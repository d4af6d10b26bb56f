import pickle

import numpy as np
import pytest
import sklearn
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis.distances._lmnn import lmnn_loss, objective, target_neighbors

from .synthetic import classes_in_noise

X, y = classes_in_noise(signed=True)
UNEVEN = np.repeat(np.arange(5), [1, 2, 3, 6, 8])


def uneven_problem():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(len(UNEVEN), 4))
    return rng.normal(size=(4, 4)), points, UNEVEN, target_neighbors(points, UNEVEN, 3)


def test_loss_is_the_sum_over_triplets():
    L, points, codes, targets = uneven_problem()
    before, after = cdist(points, points), cdist(points @ L.T, points @ L.T, "sqeuclidean")
    expected = 0
    for i, code in enumerate(codes):
        for j in [j for j in np.argsort(before[i])[1:] if codes[j] == code][:3]:
            expected += after[i, j] + np.maximum(0, 1 + after[i, j] - after[i, codes != code]).sum()
    assert lmnn_loss(L, points, codes, targets)[0] == pytest.approx(expected / 2)


@pytest.mark.parametrize("working_memory", [1024, 0.001])
@pytest.mark.parametrize("function", [lmnn_loss, lambda *problem: objective(*problem, 0.7)])
def test_gradient_is_the_numerical_one(function, working_memory):
    L, *problem = uneven_problem()
    with sklearn.config_context(working_memory=working_memory):
        numerical = approx_fprime(L.ravel(), lambda v: function(v.reshape(4, 4), *problem)[0])
        np.testing.assert_allclose(
            function(L, *problem)[1].ravel(), numerical, rtol=1e-4, atol=1e-5
        )


# metric-learn's accuracies on these folds, from `python -m benchmarks lmnn_accuracy`.
@pytest.mark.parametrize(
    ("load", "n_folds", "peer"), [(load_wine, 5, 95.0), (load_digits, 2, 98.2)]
)
def test_accuracy_is_within_a_point_of_metric_learn(load, n_folds, peer):
    model = make_pipeline(sv.LMNN(cv=None), KNeighborsClassifier(3))
    folds = StratifiedKFold(n_folds, shuffle=True, random_state=0)
    assert 100 * cross_val_score(model, *load(return_X_y=True), cv=folds).mean() >= peer - 1


def test_few_images_suffice_to_undo_a_wrong_unit():
    wine, classes = load_wine(return_X_y=True)
    model = make_pipeline(sv.LMNN(), KNeighborsClassifier(3)).fit(wine[::4], classes[::4])
    assert model.score(wine[1::2], classes[1::2]) > 0.9  # Euclidean has about 0.7.


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_scale_of_the_features_does_not_matter(unit):
    matrix = sv.LMNN().fit(X, y).pairwise_distances(X)
    moved = unit * (X + 1000)
    np.testing.assert_allclose(sv.LMNN().fit(moved, y).pairwise_distances(moved), matrix, rtol=0.05)


def test_many_images_in_single_precision_learn_as_well():
    model = sv.LMNN(alpha=0.3, cv=None).fit(*classes_in_noise(1, 200, signed=True))
    assert model.score(X, y) > 0.9 > 0.75 > sv.DirectDistance("l2").fit(X).score(X, y)


def test_the_hold_is_loosened_where_held_out_classes_gain():
    train, test = (classes_in_noise(seed, 30, n_noise=50, signed=True) for seed in (0, 1))
    model = sv.LMNN(cv=None).fit(*train)
    assert model.alpha_ < 0.3
    assert model.score(*test) > sv.LMNN(alpha=0.3, cv=None).fit(*train).score(*test) + 0.2


def test_n_components_reduces_by_pca_first():
    wide, labels = classes_in_noise(n_classes=20, n_noise=120, signed=True)
    model = sv.LMNN(n_components=100, alpha=0.3, cv=None).fit(wide, labels)
    assert model.transform(wide).shape == (160, 100)
    np.testing.assert_allclose(
        model.components_ @ PCA().fit(wide).components_[100:].T, 0, atol=1e-9
    )
    np.testing.assert_allclose(
        model.pairwise_distances(wide), cdist(*[wide @ model.components_.T] * 2), atol=1e-5
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fewer_images_than_features(dtype):
    wide, labels = classes_in_noise(n_classes=4, per_class=3, n_noise=40)
    wide = wide.astype(dtype)
    assert sv.LMNN(n_components=30).fit_transform(wide, labels).shape == (12, 30)
    assert (
        np.linalg.cond(sv.LMNN(alpha=0.3).fit(wide, labels).components_) < 10
    )  # Nothing is discarded.


def test_wide_features_need_no_square_matrix():
    wide, labels = classes_in_noise(n_classes=4, per_class=3, n_noise=2000)
    model = sv.LMNN().fit(wide, labels)
    assert len(pickle.dumps(model)) < 3 * wide.nbytes
    new = wide[:2] ** 2
    expected = (new - model.mean_) @ model.components_.T
    np.testing.assert_allclose(model.transform(new), expected, atol=1e-9)


def test_constant_features_and_repeated_rows():
    assert sv.LMNN().fit(np.ones((8, 3)), np.arange(8) % 2).pairwise_distances(np.eye(3)).max() > 0
    repeated = np.column_stack([X[y], np.full(len(X), 0.1)])
    with pytest.raises(ValueError, match="not counting copies"):
        sv.LMNN().fit(repeated, y)
    assert sv.LMNN().fit(repeated[:, [0, 1, -1]], y).score(repeated[:, [0, 1, -1]], y) == 1


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        sv.LMNN(max_iter=2).fit(X, y)


def test_refusals():
    with pytest.raises(ValueError, match="n_components=10 is more than the 9"):
        sv.LMNN(n_components=10).fit(X, y)
    with pytest.raises(ValueError, match="n_neighbors must be an integer"):
        sv.LMNN(n_neighbors=0).fit(X, y)
    with pytest.raises(ValueError, match=r"at most 2048.*Set n_components"):
        sv.LMNN().fit(np.zeros((2050, 2050), np.float32), np.arange(2050) % 2)
