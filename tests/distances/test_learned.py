"""What the learners share: awkward classes, and thresholds that hold on new ones."""

import numpy as np
import pytest
from sklearn.base import clone

import sklearn_semvis as sv

from .synthetic import classes_in_noise, error_rates

LEARNERS = [sv.MaxMarginDistance(), sv.LMNN(), sv.CombinedDistance([("lmnn", sv.LMNN())])]
every_learner = pytest.mark.parametrize("model", LEARNERS, ids=repr)


@every_learner
@pytest.mark.parametrize("sizes", [[2, 1], [2, 2], [1, 1, 2, 3, 9], [9, 1, 1, 1], [2] * 6], ids=str)
def test_small_classes_are_used_as_far_as_they_go(model, sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = y[:, None] + 0.1 * np.random.default_rng(0).random((len(y), 2))
    model = clone(model).fit(X, y)
    assert model.score(X, y) == 1
    assert model.predict_pairs(X[[0, 0]], X[[0, -1]]).tolist() == [True, False]


@pytest.mark.parametrize("model", [sv.LMNN(max_iter=0), sv.MaxMarginDistance(max_iter=0)], ids=repr)
def test_a_job_that_fits_only_folds_refuses_a_bad_parameter(model):
    with pytest.raises(ValueError, match="max_iter must be"):
        sv.audit(*classes_in_noise(), model=model)


@every_learner
def test_labels_without_both_kinds_of_pair_are_refused(model):
    X, y = classes_in_noise()
    with pytest.raises(ValueError, match="no positive pair"):
        clone(model).fit(X, np.arange(len(y)))
    with pytest.raises(ValueError, match="no negative pair"):
        clone(model).fit(X, 0 * y)


@pytest.mark.parametrize(
    ("model", "n_noise"), [(sv.MaxMarginDistance(C=300), 300), (sv.LMNN(alpha=0), 40)], ids=repr
)
def test_the_threshold_of_an_overfitted_learner_holds_on_new_classes(model, n_noise):
    new = classes_in_noise(9, 200, 4, n_noise, signed=True)

    def imbalance(cv):
        draws = (classes_in_noise(seed, 30, 4, n_noise, signed=True) for seed in range(4))
        rates = [error_rates(clone(model).set_params(cv=cv).fit(*draw), *new) for draw in draws]
        return abs(np.subtract(*np.mean(rates, axis=0)))

    assert imbalance(cv=2) < 0.7 * imbalance(cv=None)


@every_learner
def test_one_far_image_does_not_decide_the_threshold(model):
    X, y = classes_in_noise(0, 20, 6, signed=True)
    X[-1] *= 100
    new = classes_in_noise(9, 100, 4, signed=True)
    missed, accepted = error_rates(clone(model).fit(X, y), *new)
    assert missed == pytest.approx(accepted, abs=0.2)


def test_gist_on_the_pair_protocol(data):
    caltech = sv.datasets.load_dataset(data.caltech())
    half = np.arange(len(caltech.target)) % 2 == 0
    X, y = sv.GISTTransformer(n_jobs=2).transform(caltech.images[half]), caltech.target[half]
    train, test = next(sv.ClassDisjointKFold(2).split(X, y))
    direct, learned, lmnn = (
        model.fit(X[train], y[train])
        for model in (sv.DirectDistance(), sv.MaxMarginDistance(), sv.LMNN(n_components=100))
    )
    assert learned.score(X[test], y[test]) > direct.score(X[test], y[test]) - 0.005
    assert lmnn.score(X[test], y[test]) > 0.65
    missed, accepted = error_rates(lmnn, X[test], y[test])
    assert missed == pytest.approx(accepted, abs=0.12)


@pytest.mark.parametrize("factor", [30, 10_000])
@pytest.mark.parametrize(
    "model",
    [
        sv.MaxMarginDistance(),
        sv.MaxMarginDistance("l2"),
        sv.LMNN(),
        sv.CombinedDistance([("a", sv.DirectDistance("l1")), ("b", sv.MaxMarginDistance("l1"))]),
    ],
    ids=repr,
)
def test_one_row_of_an_outlying_scale_costs_no_accuracy(model, factor):
    X, y = classes_in_noise(0, 16, 6)
    new = classes_in_noise(9, 60, 4)
    expected = clone(model).fit(X[:-1], y[:-1]).score(*new)
    X[-1] *= factor
    assert clone(model).fit(X, y).score(*new) == pytest.approx(expected, abs=0.005)
