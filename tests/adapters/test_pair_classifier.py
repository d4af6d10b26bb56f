import pickle

import matplotlib.figure
import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import RocCurveDisplay, roc_auc_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_semvis as sv
from tests.distances.synthetic import classes_in_noise, pairs_of
from tests.matrix_input import MatrixInput

X, y = classes_in_noise(n_classes=12, per_class=5)
pairs, same = pairs_of(X, y)
new_pairs, new_same = pairs_of(*classes_in_noise(1, n_classes=12, per_class=5))


class RowClassifier(MatrixInput, sv.PairClassifier):
    """Pairs each row with one reference row: the mean of the second class."""

    def fit(self, X, y):
        X, classes = self.rows(X, reset=True), None
        self.reference_ = X[0]
        # The checks use any two labels. All other targets reach PairClassifier as they are.
        if y is not None and len(np.unique(y := np.asarray(y))) == 2:
            classes = np.unique(y)
            y = y == classes[1]
            self.reference_ = X[np.resize(y, len(X))].mean(axis=0)
        super().fit(self.pairs(X), y)
        self.classes_ = classes
        return self

    def pairs(self, X):
        return np.stack(np.broadcast_arrays(X, getattr(self, "reference_", 0)), axis=1)

    def decision_function(self, X):
        return super().decision_function(self.pairs(self.rows(X)))

    def predict(self, X):
        return super().predict(self.pairs(self.rows(X)))


@parametrize_with_checks(
    [RowClassifier(sv.DirectDistance("l2")), RowClassifier(sv.MaxMarginDistance("l1"))],
)
@pytest.mark.filterwarnings("ignore:Every learned weight is zero")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_agrees_with_the_distance_fitted_on_classes():
    classifier = sv.PairClassifier(sv.DirectDistance()).fit(pairs, same)
    distance = sv.DirectDistance().fit(X, y)
    assert is_classifier(classifier)
    assert classifier.threshold_ == pytest.approx(distance.threshold_)
    sides = new_pairs[:, 0], new_pairs[:, 1]
    decision = pickle.loads(pickle.dumps(classifier)).decision_function(new_pairs)
    np.testing.assert_allclose(
        decision, distance.threshold_ - distance.paired_distances(*sides), atol=1e-4
    )
    np.testing.assert_array_equal(classifier.predict(new_pairs), decision > 0)
    np.testing.assert_allclose(classifier.decision_function(new_pairs[:1]), decision[:1], atol=1e-4)


def test_max_margin_learns_the_same_from_pairs_as_from_classes():
    from_pairs = sv.PairClassifier(sv.MaxMarginDistance()).fit(pairs, same).model_
    assert from_pairs.objective_ == pytest.approx(sv.MaxMarginDistance().fit(X, y).objective_, 1e-3)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), sv.MaxMarginDistance()),
        sv.CombinedDistance([("direct", sv.DirectDistance()), ("learned", sv.MaxMarginDistance())]),
    ],
    ids=["max-margin", "combined"],
)
@pytest.mark.parametrize("step", [1, 5])
def test_learners_learn_from_pair_labels(model, step):
    classifier = sv.PairClassifier(model).fit(pairs[::step], same[::step])
    assert roc_auc_score(new_same, classifier.decision_function(new_pairs)) > 0.85
    assert roc_auc_score(new_same, classifier.predict(new_pairs)) > 0.75


@pytest.mark.parametrize(
    "model",
    [
        sv.LMNN(),
        sv.ImageNetDistance(),
        sv.CombinedDistance([("lmnn", sv.LMNN())]),
        GridSearchCV(sv.DirectDistance(), {"metric": ["l1"]}),
    ],
    ids=repr,
)
def test_models_that_need_classes_refuse_pairs(model):
    with pytest.raises(ValueError, match=r"pair labels do not give.*FrozenEstimator"):
        sv.PairClassifier(model).fit(pairs, same)


def test_a_frozen_model_is_left_alone():
    model = sv.LMNN().fit(X, y)
    before = pickle.dumps(model)
    classifier = sv.PairClassifier(FrozenEstimator(model)).fit(new_pairs, new_same)
    assert pickle.dumps(model) == before
    called = classifier.predict(new_pairs)
    assert called[new_same == 1].mean() == pytest.approx(1 - called[new_same == 0].mean(), abs=0.01)


def test_a_threshold_that_accepts_nothing_still_ranks():
    odd = [([0], [0]), ([0], [1]), ([0], [2])]
    model = sv.PairClassifier(sv.DirectDistance("l1", false_positive_rate=0.1)).fit(odd, [0, 1, 0])
    assert not model.predict(odd).any()
    assert (np.diff([0, *model.decision_function(odd)]) < 0).all()


@pytest.mark.parametrize("labels", [same == 1, 2 * same - 1, same.astype(float), same.tolist()])
def test_binary_labels_come_back_as_they_were_given(labels):
    classifier = sv.PairClassifier(sv.MaxMarginDistance()).fit(pairs.tolist(), labels)
    assert classifier.predict(pairs).dtype == np.asarray(labels).dtype
    expected = sv.PairClassifier(sv.MaxMarginDistance()).fit(pairs, same).score(pairs, same)
    assert classifier.score(pairs, labels) == expected


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        (pairs, same + 1, "must be binary"),
        (pairs, np.arange(len(same)) % 3, "must be binary"),
        (pairs, np.where(same, "match", "no match"), "must be binary"),
        (pairs, np.where(same, 1, np.nan), "must be binary"),
        (pairs, 0 * same, "both kinds"),
        (pairs, same[1:], "inconsistent"),
        (pairs * np.nan, same, "NaN"),
        (pairs[:, :, 0], same, "row numbers"),
        (pairs[:, 0], same, r"\(n_pairs, 2, n_features\)"),
        (["a.jpg", "b.jpg"], [0, 1], r"\(n_pairs, 2\) images"),
        ([], [], "at least one pair"),
    ],
    ids=range(11),
)
def test_bad_input(X, labels, message):
    with pytest.raises(ValueError, match=message):
        sv.PairClassifier(sv.DirectDistance()).fit(X, labels)


def test_stock_tools_for_classifiers():
    classifier, folds = sv.PairClassifier(sv.MaxMarginDistance()), sv.ImageDisjointKFold()
    scores = cross_validate(classifier, pairs, same, cv=folds, scoring=["roc_auc", "recall"])
    assert scores["test_roc_auc"].mean() > 0.85
    assert scores["test_recall"].mean() > 0.7

    calibrated = CalibratedClassifierCV(classifier, cv=folds).fit(pairs, same)
    chance = calibrated.predict_proba(pairs)[:, 1]
    assert chance[same == 1].mean() > 3 * chance[same == 0].mean()

    tuned = TunedThresholdClassifierCV(classifier, scoring="f1", cv=folds).fit(pairs, same)
    assert tuned.best_score_ > 0.5

    search = GridSearchCV(classifier, {"model__C": [0.1, 30]}, scoring="roc_auc", cv=folds)
    axes = matplotlib.figure.Figure().subplots()
    curve = RocCurveDisplay.from_estimator(search.fit(pairs, same), new_pairs, new_same, ax=axes)
    assert curve.roc_auc > 0.85
