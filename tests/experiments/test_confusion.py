import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_semvis import ColorHistTransformer, GISTTransformer
from sklearn_semvis.experiments._sample import Sample
from sklearn_semvis.experiments._study import _confusion

CLASSES = np.array(["a", "b", "c"])
COUNTS = np.array([[6, 2, 0], [1, 3, 0], [1, 1, 0]])
RATES = COUNTS / COUNTS.sum(axis=1, keepdims=True)


def test_discriminant_is_scikit_learns():
    X, y = load_digits(return_X_y=True)
    balanced = np.concatenate([np.flatnonzero(y == digit)[:20] for digit in range(10)])
    ours = _confusion.ShrunkDiscriminant().fit(X[balanced], y[balanced])
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=_confusion.SHRINKAGE)
    theirs.fit(X[balanced], y[balanced])
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_default_classifier_takes_wide_features():
    codes = np.arange(30) % 3
    X = np.random.default_rng(0).normal(size=(30, 5000)) + codes[:, None]
    classifier = _confusion.default_classifier(X)
    rates = _confusion.cross_validated_rates(classifier, X, Sample.of(X, CLASSES[codes]), 2, 0)
    assert rates.diagonal().mean() > 0.9


def test_rates_are_those_of_held_out_predictions():
    X, y = load_digits(return_X_y=True)
    model, cv = KNeighborsClassifier(1), KFold(3)
    expected = confusion_matrix(y, cross_val_predict(model, X, y, cv=cv), normalize="true")
    found = _confusion.cross_validated_rates(model, X, Sample.of(X, y), cv, 0)
    np.testing.assert_allclose(found, expected)
    assert found.diagonal().mean() < 1


@pytest.mark.parametrize(
    "given",
    [
        COUNTS,
        COUNTS.tolist(),
        [COUNTS - np.tril(COUNTS), np.tril(COUNTS)],
        np.stack([COUNTS, COUNTS]),
        pd.DataFrame(COUNTS),
        pd.DataFrame(COUNTS, CLASSES, CLASSES).loc[["c", "a", "b"], ["b", "a"]],
    ],
)
def test_a_users_matrices(given):
    np.testing.assert_allclose(_confusion.check_confusions(given, CLASSES), RATES)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.eye(4), r"shape \(3, 3\)"),
        ([], r"shape \(3, 3\)"),
        (-COUNTS, "negative"),
        (COUNTS.T, r"\['c'\] are all zero"),
        (pd.DataFrame(COUNTS, list("abd"), list("abd")), r"\['d'\]"),
    ],
)
def test_bad_matrices(given, message):
    with pytest.raises(ValueError, match=message):
        _confusion.check_confusions(given, CLASSES)


def test_which_classifiers_read_images():
    on_gist = make_pipeline("passthrough", GISTTransformer(), SVC())
    on_both = make_pipeline(make_union(GISTTransformer(), ColorHistTransformer()), SVC())
    for model in on_gist, on_both, GridSearchCV(on_gist, {}), VotingClassifier([("a", on_gist)]):
        assert _confusion.reads_images(model)
    scaled = make_pipeline(StandardScaler(), SVC())
    for model in (
        SVC(),
        scaled,
        GridSearchCV(scaled, {}),
        RandomForestClassifier(),
        BaggingClassifier(),
    ):
        assert not _confusion.reads_images(model)
