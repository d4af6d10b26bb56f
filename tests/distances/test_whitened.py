import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power
from scipy.optimize import minimize_scalar

import sklearn_semvis as sv
from sklearn_semvis._utils import unit_rows
from sklearn_semvis.distances._plain import run
from sklearn_semvis.distances._whitened import (
    _block_steps,
    _TrainingSet,
    fitted_weights,
    trusted_weights,
)
from sklearn_semvis.model_selection import ClassLabels


def with_nuisance(width, n_classes=60, per_class=8, seed=0):
    """Rows in which every class varies widely along the same three directions."""
    rng, y = np.random.default_rng(seed), np.arange(n_classes * per_class) // per_class
    signal = rng.normal(size=(n_classes, 12))[y] @ rng.normal(size=(12, width))
    nuisance = 4 * rng.normal(size=(len(y), 3)) @ rng.normal(size=(3, width))
    return signal + nuisance + rng.normal(size=(len(y), width)), y


def test_the_whitening_is_the_inverse_root_of_the_regularised_covariance():
    X, y = with_nuisance(20)
    steps = _block_steps(X, y, 1.0, are_classes=False)
    rows = unit_rows(X + steps[0]["values"])
    residuals = rows - rows.reshape(60, 8, 20).mean(axis=1)[y]
    scatter = residuals.T @ residuals
    ridge = np.trace(scatter) / 20 * (0.4 + 0.6 * 20 / (480 - 60))
    expected = unit_rows(rows @ fractional_matrix_power(scatter + ridge * np.eye(20), -0.5))
    assert_allclose(run(steps, X), expected, atol=1e-5)


@pytest.mark.parametrize("width", [20, 5000])
def test_it_removes_what_varies_within_classes_with_or_without_labels(width):
    X, y = with_nuisance(width)
    train, test = (X[:240], y[:240]), (X[240:], y[240:])
    plain = 1 - sv.DirectDistance("cosine").fit(*train).score(*test)
    assert 1 - sv.WhitenedDistance().fit(*train).score(*test) < plain / 20
    assert 1 - sv.WhitenedDistance().fit(train[0]).score(*test) < plain


def test_auto_lowers_the_shrinkage_only_where_that_helps():
    assert sv.WhitenedDistance().fit(*with_nuisance(20)).shrinkage_ < 1
    rng, y = np.random.default_rng(0), np.arange(200) // 5
    isotropic = rng.normal(size=(40, 50))[y] + 2 * rng.normal(size=(200, 50))
    assert sv.WhitenedDistance().fit(isotropic, y).shrinkage_ == 1


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_features_unit_does_not_matter(scale):
    X, y = with_nuisance(20, 12)
    expected = sv.WhitenedDistance().fit(X, y).pairwise_distances(X)
    assert_allclose(
        sv.WhitenedDistance().fit(X * scale, y).pairwise_distances(X * scale), expected, atol=1e-4
    )


@pytest.mark.parametrize(
    "y", [None, [0], [0, 1], [0, 0], [0, 1, 2, 3, 4], [0, 0, 1, 2, 3], [0] * 5]
)
def test_few_rows_and_classes_of_one_give_a_distance_near_the_cosine(y):
    rng, codes = np.random.default_rng(0), np.arange(200) // 5
    X = rng.normal(size=(40, 50))[codes] + 1.5 * rng.normal(size=(200, 50))
    model = sv.WhitenedDistance().fit(X[: len(y or "ab")], y)
    assert model.score(X, codes) > sv.DirectDistance().fit(X).score(X, codes) - 0.02


def test_two_similar_rows_are_not_made_opposites_by_their_own_mean():
    X = np.array([[1, 0.1, 0], [1, 0, 0.1]])
    assert sv.WhitenedDistance().fit(X).paired_distances(X[:1], X[1:]) < 0.02


@pytest.mark.parametrize("value", [0, 3])
def test_constant_rows_give_finite_distances(value):
    model = sv.WhitenedDistance().fit(np.full((40, 6), value), np.arange(40) % 8)
    assert np.isfinite(model.pairwise_distances(np.eye(6), np.zeros((1, 6)))).all()


def test_labelled_pairs_teach_it_too():
    X, y = with_nuisance(20)
    rng = np.random.default_rng(0)
    left = rng.integers(240, size=400)
    right = np.where(np.arange(400) % 2, left ^ 1, rng.integers(240, size=400))
    pairs = np.stack([X[left], X[right]], axis=1)
    classifier = sv.PairClassifier(sv.WhitenedDistance()).fit(pairs, y[left] == y[right])
    assert (
        classifier.score(np.stack([X[left + 240], X[right + 240]], axis=1), y[left] == y[right])
        > 0.9
    )


def test_fitted_weights_minimise_the_loss():
    rng, y = np.random.default_rng(0), np.arange(60) // 4
    blocks = [
        unit_rows(rng.normal(size=(15, 20))[y] + s * rng.normal(size=(60, 20))) for s in (1, 2)
    ]

    def loss(share, scale):
        odds = np.exp(
            scale * (share * blocks[0] @ blocks[0].T + (1 - share) * blocks[1] @ blocks[1].T)
        )
        pairs = [(i, j) for i in range(60) for j in np.flatnonzero(y == y[i]) if i != j]
        return sum(np.log1p(odds[i, y != y[i]].sum() / odds[i, j]) for i, j in pairs)

    def best(function, high):
        return minimize_scalar(function, bounds=(0, high), options={"xatol": 2e-3 * high})

    expected = best(lambda share: best(lambda scale: loss(share, scale), 40).fun, 1).x
    assert fitted_weights([(blocks, y)], np.array([0.5, 0.5]))[0] == pytest.approx(
        expected, abs=0.01
    )


def test_without_labels_a_block_that_disagrees_with_the_first_loses_its_weight():
    rng, y = np.random.default_rng(0), np.arange(120) // 6
    first, alike = (rng.normal(size=(20, 30))[y] + 0.5 * rng.normal(size=(120, 30)) for _ in "ab")
    weights = trusted_weights([first, alike, rng.normal(size=(120, 30))], np.ones(3))
    assert_allclose(weights, [0.5, 0.5, 0], atol=0.02)


def test_fewer_columns_keep_the_cosines_of_new_rows():
    X, y = with_nuisance(200)
    sets = (_TrainingSet(X, [120, 80], y, ClassLabels(y), n) for n in (None, 60))
    whole, reduced = (
        run(s.steps(np.arange(240), 1.0, np.array([0.7, 0.3])), X[240:]) for s in sets
    )
    assert (whole.shape[1], reduced.shape[1]) == (200, 60)
    assert np.corrcoef((whole @ whole.T).ravel(), (reduced @ reduced.T).ravel())[0, 1] > 0.99


def test_rows_of_an_unfamiliar_kind_are_not_drawn_together():
    X, y = with_nuisance(20)
    model = sv.WhitenedDistance().fit(np.pad(X, [(0, 0), (0, 2)]), y)
    assert model.paired_distances(100 * np.eye(22)[20:21], 100 * np.eye(22)[21:]) > 0.99
