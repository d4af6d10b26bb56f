"""Stated rates are true on unseen classes, or there is no verdict."""

import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_per_class
from sklearn_semvis.distances import NoVerdictError
from sklearn_semvis.metrics import all_pairs
from tests import photos
from tests.pool.helpers import drawings

from .synthetic import error_rates, pairs_of
from .test_projection import labelled, pool_of

POOL = pool_of(*labelled(1, n_classes=60))
NEW = labelled(3, 100, 5)
OPEN_SET = {
    "imagenet": sv.ImageNetDistance(POOL, false_positive_rate=0.05),
    "best": sv.make_semantic_distance(POOL, false_positive_rate=0.05),
}
open_set = pytest.mark.parametrize("model", OPEN_SET.values(), ids=OPEN_SET)


def elsewhere(X):
    """The same classes in a domain of their own, far from the pool's."""
    return 0.6 * X + 25 * np.random.default_rng(9).normal(size=X.shape[-1]).astype("f4")


@open_set
@pytest.mark.parametrize("with_labels", [True, False])
def test_the_rate_that_is_asked_for_holds_in_another_domain(model, with_labels):
    for seed in range(10, 13):
        X, y = labelled(seed, 12, 10)
        fitted = clone(model).fit(elsewhere(X), y if with_labels else None)
        assert 0.005 < error_rates(fitted, elsewhere(NEW[0]), NEW[1])[1] < 0.1


def test_a_pool_of_the_training_classes_gives_rates_for_other_classes():
    model = sv.ImageNetDistance(false_positive_rate=0.1).fit(*labelled(4, 30, 10))
    assert 0.025 < error_rates(model, *NEW)[1] < 0.15


@open_set
@pytest.mark.parametrize("rate", [0.05, None])
def test_too_little_gives_distances_but_no_verdict(model, rate):
    X, y = labelled(2, 2, 30)
    for rows, classes in [(X[:2], None), (X[:25], None), (X, y), (X, 0 * y)]:
        fitted = clone(model).set_params(false_positive_rate=rate).fit(elsewhere(rows), classes)
        assert fitted.operating_point_ is None
        assert np.isfinite(fitted.paired_distances(X[:3], X[3:6])).all()
        with pytest.raises(ValueError, match="Fit it with y, on 4 or more"):
            fitted.predict_pairs(X[:3], X[3:6])


def test_two_classes_give_a_plain_distance_no_promised_rate():
    X, y = labelled(2, 2, 30)
    assert sv.DirectDistance().fit(X, y).operating_point_.false_positive_interval == (0, 1)
    assert sv.DirectDistance(false_positive_rate=0.05).fit(X, y).operating_point_ is None


@open_set
def test_a_pools_threshold_serves_only_for_images_like_the_pools(model):
    fitted = pickle.loads(pickle.dumps(clone(model).fit(NEW[0][:2])))
    first, second = NEW[0][:250], NEW[0][250:]
    assert 0.01 < fitted.predict_pairs(first, second)[NEW[1][:250] != NEW[1][250:]].mean() < 0.1
    with pytest.raises(NoVerdictError, match="unlike the pool's"):
        fitted.predict_pairs(elsewhere(first[:1]), elsewhere(second[:1]))


def wide_classes(seed, n_classes, per_class, spread=1.0):
    rng, y = np.random.default_rng(seed), np.arange(n_classes).repeat(per_class)
    return spread * (rng.normal(size=(n_classes, 1200))[y] + rng.normal(size=(len(y), 1200))), y


def test_a_few_odd_images_are_not_called_the_same():
    X, y = wide_classes(0, 20, 5)
    model, rng = sv.DirectDistance("l2").fit(X, y), np.random.default_rng(1)
    odd = 1.85 * rng.normal(size=1200) + 0.3 * rng.normal(size=(8, 1200))
    for n_pairs in 1, 4:
        with pytest.raises(NoVerdictError, match="so unlike"):
            model.predict_pairs(odd[:n_pairs], odd[-n_pairs:])
    assert not model.predict_pairs(odd[:1], X[:1]).any()  # One odd image may be chance.
    with pytest.raises(NoVerdictError, match="so unlike"):
        model.predict_pairs(odd, X[:8])


def test_a_crowd_in_the_midst_of_the_training_images_is_another_kind():
    model = sv.DirectDistance("l2").fit(*wide_classes(0, 60, 5))
    assert len(pickle.dumps(model)) < 600_000
    one_class, crowd = wide_classes(1, 1, 60)[0], wide_classes(1, 30, 2, spread=0.3)[0]
    assert model.predict_pairs(one_class[:30], one_class[30:]).all()
    assert model.predict_pairs(crowd[[0] * 30], crowd[[1] * 30]).all()  # Repeats are no crowd.
    with pytest.raises(NoVerdictError):
        model.predict_pairs(crowd[:30], crowd[30:])


def test_one_odd_image_leaves_only_its_own_pair_unsure():
    model, new = sv.DirectDistance("l2").fit(*wide_classes(0, 20, 5)), wide_classes(1, 60, 2)[0]
    new[0] *= 1000
    assert model.predict_pairs(new[::2], new[1::2])[1:].all()
    result = sv.compare(new[::2], new[1::2], model, prior=0.4)
    assert result.verdict.tolist() == ["unsure", *["same"] * 59]
    assert result.probability[0] == 0.4 and result.reason[0] and not result.reason[1]


def test_a_classifier_of_pairs_refuses_another_kind_too():
    pairs, same = pairs_of(*labelled(2, 8, 4))
    classifier = sv.PairClassifier(sv.DirectDistance("l2")).fit(pairs, same)
    assert classifier.predict(pairs_of(*labelled(3, 8, 4))[0]).any()
    with pytest.raises(NoVerdictError):
        classifier.predict(elsewhere(pairs))
    assert np.isfinite(classifier.decision_function(elsewhere(pairs))).all()


@pytest.mark.parametrize("kind", [sv.DirectDistance, sv.WhitenedDistance, sv.MaxMarginDistance])
def test_the_rate_holds_beside_a_class_a_hundred_times_as_large(kind):
    rates = []
    for seed in range(5):
        X, y = labelled(seed, 12, 300)
        X[y == 0] += 2 * (X[y == 0].mean(axis=0) - X.mean(axis=0))  # Its pairs are easy ones.
        kept = (y == 0) | np.isin(
            np.arange(len(y)), sample_per_class(y, 3, np.random.default_rng(0))
        )
        model = kind(false_positive_rate=0.05).fit(X[kept], y[kept])
        rates.append(error_rates(model, *NEW)[1])
    assert 0.005 < np.mean(rates) < 0.1


def test_a_network_tells_a_catalogue_from_a_shelf(dinov2, data):
    shelf = sv.datasets.load_image_folder(data.domains() / "grocery")
    catalogue = sv.datasets.load_image_folder(data.shop() / "catalogue").images[1:30:2]
    train = np.arange(len(shelf.target)) % 20 < 2
    model = sv.DeepDistance().fit(shelf.images[train], shelf.target[train])
    new = shelf.images[10:300:20]
    assert model.predict_pairs(new[1:], new[:-1]).shape == (14,)
    with pytest.raises(NoVerdictError):
        model.predict_pairs(new, catalogue)


def test_the_kind_of_an_image_is_told_from_its_pixels():
    images, labels = photos.thumbnails(40)
    pool = sv.BackgroundPool.build(images[40:], labels[40:], extractor=sv.GISTTransformer())
    model = sv.ImageNetDistance(pool)
    pairs = [images[k : k + 2] for k in range(0, 12, 2)]
    assert sum(model.fit(pair).operating_point_ is not None for pair in pairs) >= 5
    for other in (drawings(2), sv.datasets.load_fashion_sample().images[:2]):
        assert clone(model).fit(other).operating_point_ is None


def test_the_intervals_cover_the_rates_on_new_classes():
    covered = []
    for seed in range(60):
        model = sv.DirectDistance().fit(*labelled(100 + seed, 12, 6))
        missed, accepted = error_rates(model, *labelled(200 + seed, 12, 6))
        point = pickle.loads(pickle.dumps(model.operating_point_))
        rates = (
            (1 - missed, point.true_positive_interval),
            (accepted, point.false_positive_interval),
        )
        covered.append([low <= rate <= high for rate, (low, high) in rates])
    assert (np.abs(np.mean(covered, axis=0) - 0.9) < 0.09).all()


def test_probabilities_are_calibrated_and_follow_the_prior():
    model = sv.make_semantic_distance(POOL).fit(*labelled(2, 60, 6))
    X, y = NEW[0][:300], NEW[1][:300]
    left, right = np.triu_indices(len(y), 1)
    same = all_pairs(np.zeros((300, 300)), y)[0]
    found = model.predict_pairs_proba(X[left], X[right])
    weights = np.where(same, 0.5 / same.sum(), 0.5 / (~same).sum())
    assert np.abs(np.bincount((10 * found).astype(int), weights * (found - same))).sum() < 0.05
    rare = model.predict_pairs_proba(X[left[:99]], X[right[:99]], prior=0.1)
    np.testing.assert_allclose(rare, expit(np.log(found / (1 - found) / 9))[:99], rtol=1e-3)
    with pytest.raises(ValueError, match="prior"):
        model.predict_pairs_proba(X, X, prior=1)
