import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power

import sklearn_semvis as sv
from sklearn_semvis._utils import unit_rows
from sklearn_semvis.distances import _whitened
from sklearn_semvis.distances._plain import run
from sklearn_semvis.distances._whitened import _TrainingSet, fitted_weights
from sklearn_semvis.model_selection import ClassLabels

from .synthetic import error_rates


def with_nuisance(width, n_classes=60, per_class=8, seed=0):
    """Rows in which every class varies widely along the same three directions."""
    rng, y = np.random.default_rng(seed), np.arange(n_classes * per_class) // per_class
    signal = rng.normal(size=(n_classes, 12))[y] @ rng.normal(size=(12, width))
    nuisance = 4 * rng.normal(size=(len(y), 3)) @ rng.normal(size=(3, width))
    return signal + nuisance + rng.normal(size=(len(y), width)), y


def test_the_whitening_is_the_inverse_root_of_the_regularised_covariance():
    X, y = with_nuisance(20)
    residuals = X - X.reshape(60, 8, 20).mean(axis=1)[y]
    scatter = residuals.T @ residuals
    ridge = np.trace(scatter) * (1 / 20 + 1 / (480 - 60)) / 2
    expected = X @ fractional_matrix_power(np.eye(20) + scatter / ridge, -0.5)
    assert_allclose(run([_whitened._whitening(residuals, 480 - 60, 1.0)], X), expected, atol=1e-4)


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


def blocks(*noises, per_class=8, width=30):
    """Unit rows with these amounts of noise about their classes' means, and the classes."""
    rng, y = np.random.default_rng(0), np.arange(20 * per_class) // per_class
    means = rng.normal(size=(20, width))[y]
    return [unit_rows(means + noise * rng.normal(size=means.shape)) for noise in noises], y


def test_fitted_weights_are_fishers_discriminant():
    rows, y = blocks(1, 1.3, 2)
    cosines, (left, right) = np.stack([b @ b.T for b in rows]), np.triu_indices(len(y), 1)
    pairs, same = cosines[:, left, right], y[left] == y[right]
    scatter = np.cov(pairs[:, same], ddof=0) + np.cov(pairs[:, ~same], ddof=0)
    expected = np.linalg.solve(scatter, pairs[:, same].mean(1) - pairs[:, ~same].mean(1))
    assert_allclose(fitted_weights(cosines, ClassLabels(y)), expected / expected.sum(), atol=1e-6)


def test_without_labels_a_block_that_disagrees_with_the_first_loses_its_weight():
    weights = _TrainingSet(np.hstack(blocks(0.2, 0.2, 50)[0]), [[30] * 3], None).weights()
    assert_allclose(weights, [0.76, 0.24, 0], atol=0.02)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("better", [0, 1])
def test_the_network_that_sorts_the_images_better_counts_for_more(labelled, better):
    rows, y = blocks(*np.roll([0.7, 0.7, 2, 2], 2 * better))
    training = _TrainingSet(np.hstack(rows), [[30, 30]] * 2, ClassLabels(y) if labelled else None)
    assert training.weights().reshape(2, 2)[better].sum() > 0.8


def test_fewer_columns_keep_the_cosines_of_new_rows(monkeypatch):
    X, y = with_nuisance(200)
    training, found = _TrainingSet(X, [[40, 80, 80]], ClassLabels(y)), []
    for n_components in 160, 20:
        monkeypatch.setattr(_whitened, "_N_COMPONENTS", n_components)
        rows = run(training.steps(np.arange(240), 1.0, np.array([0.4, 0.3, 0.3])), X[240:])
        assert rows.shape[1] == 40 + n_components
        found.append((rows @ rows.T).ravel())
    assert np.corrcoef(found)[0, 1] > 0.99


def test_one_example_of_each_class_tells_the_most_alike_apart():
    """Most of a row is shared by its family of classes, and varies from image to image."""
    rng, y = np.random.default_rng(0), np.arange(800) % 40
    families = rng.normal(size=(4, 100))
    shares = np.eye(4)[y % 4] + 0.4 * rng.normal(size=(800, 4))
    X = shares @ families + 0.25 * rng.normal(size=(40, 100))[y]
    plain, ours = (
        1 - sv.FewShotClassifier(model).fit(X[:40], y[:40]).score(X[40:], y[40:])
        for model in (sv.DirectDistance("cosine"), sv.WhitenedDistance())
    )
    assert ours < plain / 2


def test_rows_of_an_unfamiliar_kind_are_not_drawn_together():
    X, y = with_nuisance(20)
    model = sv.WhitenedDistance().fit(np.pad(X, [(0, 0), (0, 2)]), y)
    assert model.paired_distances(100 * np.eye(22)[20:21], 100 * np.eye(22)[21:]) > 0.99


def beside_one_large_class(seed):
    """300 rows of one class and two each of nine others, and then 40 new classes."""
    rng = np.random.default_rng(seed)
    y = np.r_[np.zeros(300, int), np.arange(1, 10).repeat(2), np.arange(10, 50).repeat(5)]
    X = rng.normal(size=(50, 100))[y] + 0.8 * rng.normal(size=(len(y), 100))
    return (X[:318], y[:318]), (X[318:], y[318:])


@pytest.mark.parametrize("labelled", [True, False])
def test_the_rate_holds_beside_one_large_class(labelled):
    rates = []
    for (X, y), new in map(beside_one_large_class, range(4)):
        model = sv.WhitenedDistance(false_positive_rate=0.05).fit(X, y if labelled else None)
        rates.append(error_rates(model, *new))
    assert (np.mean(rates, axis=0) < 0.05).all()


def test_with_labels_one_large_class_does_not_make_new_classes_alike():
    known, (X, _) = beside_one_large_class(0)
    assert np.median(sv.WhitenedDistance().fit(*known).pairwise_distances(X)) > 0.85


def test_without_labels_a_small_class_stays_apart_from_a_large_one():
    rng, y = np.random.default_rng(0), np.arange(300) >= 270
    X = rng.normal(size=(2, 100))[y.astype(int)] + 0.8 * rng.normal(size=(300, 100))
    distances = sv.WhitenedDistance().fit(X).pairwise_distances(X[y], X)
    assert distances[:, y].max() < distances[:, ~y].min()


def test_without_labels_the_rate_holds_although_the_fit_spreads_its_own_classes():
    rates = []
    for seed in range(4):
        rng, y = np.random.default_rng(seed), np.arange(70).repeat(8)
        X = 3 + rng.normal(size=(70, 200))[y] + 0.5 * rng.normal(size=(len(y), 200))
        model = sv.WhitenedDistance(false_positive_rate=0.05).fit(X[:80])
        rates.append(error_rates(model, X[80:], y[80:])[1])
    assert 0.005 < np.mean(rates) < 0.1


def classes_of(sizes, seed=0, noise=0.8):
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    return 1 + rng.normal(size=(len(sizes), 100))[y] + noise * rng.normal(size=(len(y), 100)), y


def test_without_labels_small_classes_stay_apart():
    X, y = classes_of([3] * 15)
    assert sv.metrics.map_at_r(sv.WhitenedDistance().fit(X).pairwise_distances(X), y) > 0.99


def test_without_labels_a_large_class_does_not_become_the_origin():
    X, y = classes_of([100] + [5] * 9)
    assert sv.WhitenedDistance().fit(X).score(X, y) > 0.98


def test_without_labels_copies_change_nothing():
    X, _ = classes_of([6] * 10)
    once, often = (sv.WhitenedDistance().fit(rows) for rows in (X, np.tile(X, (5, 1))))
    assert_allclose(often.pairwise_distances(X), once.pairwise_distances(X), atol=1e-5)
    assert often.threshold_ == pytest.approx(once.threshold_, abs=1e-5)
    with pytest.raises(ValueError, match="copies"):
        sv.WhitenedDistance().fit(np.tile(X[:12], (5, 1))).predict_pairs(X, X)


def test_without_labels_classes_of_two_are_not_whitened_away():
    found = []
    for X, y in (classes_of([2] * 50, seed, noise=1.2) for seed in range(5)):
        models = sv.WhitenedDistance(), sv.DirectDistance("cosine")
        found.append([sv.metrics.map_at_r(m.fit(X).pairwise_distances(X), y) for m in models])
    whitened, plain = np.mean(found, axis=0)
    assert whitened > plain - 0.05


def test_without_labels_a_few_tight_classes_are_not_taken_for_copies():
    X, y = classes_of([10] * 20, noise=0.2)
    model = sv.WhitenedDistance().fit(X[:100])
    same, distances = sv.metrics.all_pairs(model.pairwise_distances(X[100:]), y[100:])
    assert np.all(distances[same] <= model.threshold_)
    assert np.mean(distances[~same] <= model.threshold_) < 0.15


@pytest.mark.parametrize("sizes", [[3] * 5, [5] * 4])
def test_a_fit_to_few_images_finds_most_true_pairs_of_new_classes(sizes):
    X, y = classes_of(sizes + [5] * 20)
    X, n_train = X + 2, sum(sizes)  # With a common offset, how far a fit centres sets its scale.
    model = sv.WhitenedDistance().fit(X[:n_train], y[:n_train])
    same, distances = sv.metrics.all_pairs(model.pairwise_distances(X[n_train:]), y[n_train:])
    assert np.mean(distances[same] <= model.threshold_) > 0.8


def test_a_blank_label_is_no_class():
    X, y = classes_of([4] * 5)
    for call in sv.WhitenedDistance().fit, sv.WhitenedDistance().fit(X).score:
        with pytest.raises(ValueError, match="no class"):
            call(X, np.where(y < 3, y.astype(str), ""))
