"""Few-shot classification with unlabelled images."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs

import sklearn_semvis as sv

DIGITS, DIGIT = (part[:600] for part in load_digits(return_X_y=True))


def classes(n_classes, per_class, noise, seed=0):
    rng, y = np.random.default_rng(seed), np.tile(np.arange(n_classes), per_class)
    return rng.normal(size=(n_classes, 48))[y] + noise * rng.normal(size=(len(y), 48)), y


def first(y, n):
    return np.where(np.arange(len(y)) < n, y, -1)


@pytest.mark.parametrize("model", [None, sv.DirectDistance("chi2"), sv.LMNN()], ids=str)
def test_unlabelled_images_lower_the_error_on_them_and_on_new_ones(model):
    alone = sv.FewShotClassifier(model).fit(DIGITS[:20], DIGIT[:20])
    helped = sv.FewShotClassifier(model).fit(DIGITS[:450], first(DIGIT[:450], 20))
    assert helped.classes_.tolist() == list(range(10)) and not helped.adapted_
    for rows in slice(20, 450), slice(450, None):
        assert helped.score(DIGITS[rows], DIGIT[rows]) > alone.score(DIGITS[rows], DIGIT[rows])
    assert_array_equal(helped.predict(DIGITS[:20]), DIGIT[:20])
    chances = helped.predict_proba(DIGITS)
    assert np.mean((chances.argmax(axis=1) == DIGIT)[chances.max(axis=1) >= 0.9]) > 0.88
    restored = pickle.loads(pickle.dumps(helped))
    assert_allclose(restored.predict_proba(DIGITS[445:455]), chances[445:455], atol=1e-3)


def test_small_classes_outlast_a_large_one():
    X, y = classes(6, 200, noise=1)
    kept = (y == 0) | (np.arange(len(y)) < 36)
    predicted = sv.FewShotClassifier().fit(X[kept], first(y[kept], 12)).predict(X[kept])
    assert min(np.mean(predicted[y[kept] == c] == c) for c in range(6)) > 0.8


def test_many_classes_in_two_dimensions():
    X, y = make_blobs(
        600, centers=np.mgrid[:4, :4].reshape(2, -1).T, cluster_std=0.1, random_state=0
    )
    given = np.full(600, -1)
    given[np.unique(y, return_index=True)[1]] = range(16)
    assert sv.FewShotClassifier().fit(X, given).score(X, y) > 0.98


@pytest.mark.parametrize(
    "y",
    [
        ["a", "b", "", None],
        ["a", "b", -1, np.nan],
        np.array(["a", "b", -1, ""]),
        pd.Series(["a", "b", None, None], dtype="string"),
        pd.Series([3, 4, None, None]),
        [-1, 1, None, None],
        ["-1", "1", "", ""],
        np.array([0, 1, -1, -1]),
    ],
    ids=lambda y: str(list(y)),
)
def test_each_mark_of_an_unlabelled_image(y):
    X = classes(2, 2, noise=0.1)[0]
    classifier = sv.FewShotClassifier().fit(X, y)
    assert classifier.predict(X).tolist() == 2 * list(y)[:2]
    assert classifier.score(X, y) == 1


def test_the_marks_can_be_chosen():
    X, y = classes(3, 4, noise=0.1)
    for marks, expected in ([], [-1, 0, 1]), (0, [-1, 1]), ([1, "?"], [-1, 0]):
        assert sv.FewShotClassifier(unlabelled=marks).fit(X, y - 1).classes_.tolist() == expected
    with pytest.raises(ValueError, match="No image has a label"):
        sv.FewShotClassifier().fit(X, [""] * 12)


def test_unlabelled_images_can_be_added_later():
    X, y = classes(5, 12, noise=1.5)
    grown = sv.FewShotClassifier().fit(X[:10], y[:10]).partial_fit(X[10:], [-1] * 50)
    whole = sv.FewShotClassifier().fit(X, first(y, 10))
    assert_allclose(grown.predict_proba(X), whole.predict_proba(X), atol=1e-6)


def test_the_rows_of_a_fit_may_be_overwritten_before_the_next():
    X, y = classes(5, 12, noise=1.5)
    buffer = X[:30].copy()
    grown = sv.FewShotClassifier().partial_fit(buffer, first(y[:30], 10))
    buffer[:] = X[30:]
    whole = sv.FewShotClassifier().fit(X, first(y, 10))
    assert_allclose(grown.partial_fit(buffer, [-1] * 30).predict_proba(X), whole.predict_proba(X))


def test_unlabelled_strays_of_the_same_kind_stay_unknown():
    X, y = classes(20, 12, noise=0.5)
    given = np.where(y < 12, first(y, 60), -1)
    classifier = sv.FewShotClassifier(unknown_label=-1).fit(X, given)
    named = classifier.predict(X) != -1
    assert named[y >= 12].mean() < 0.15 and named[y < 12].mean() > 0.9


def test_examples_of_another_kind_are_reported_or_adapted_to():
    X, y = classes(40, 9, noise=0.4)
    catalogue, queries, y = X[:24], X[40:] + np.random.default_rng(1).normal(0, 2, 48), y[40:]
    classifier = sv.FewShotClassifier(sv.DirectDistance("l2"), unknown_label="other")
    with pytest.warns(UserWarning, match="another kind.*Give fit some images of this kind"):
        assert set(classifier.fit(catalogue, range(24)).predict(queries)) == {"other"}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        classifier.predict(X[40:][y >= 24])  # Other classes are not another kind.
        classifier.fit(np.vstack([catalogue, queries]), [*range(24), *[None] * len(y)])
        predicted = classifier.predict(queries)
    assert classifier.adapted_
    assert np.mean((predicted == y)[y < 24]) > 0.6 and np.mean(predicted[y >= 24] != "other") < 0.15


def test_a_class_that_no_unlabelled_image_shows_stays_unknown_after_adapting():
    X, y = classes(40, 16, noise=0.4)
    X[40:] += np.random.default_rng(1).normal(0, 2, 48)
    seen = (y < 5) & (np.arange(len(y)) < 480)
    classifier = sv.FewShotClassifier(unknown_label=-2).fit(X[seen], first(y[seen], 5))
    named = classifier.class_distances(X[480:]).min(axis=1) <= classifier.threshold_
    assert classifier.adapted_
    assert named[y[480:] >= 5].mean() < 0.15 and named[y[480:] < 5].mean() > 0.6


def test_a_shift_too_small_to_make_any_image_novel_is_another_kind():
    X, y = classes(40, 4, noise=0.4)
    X[40:] += np.random.default_rng(1).normal(0, 0.95, 48)
    assert sv.FewShotClassifier(sv.DirectDistance("l2")).fit(X, first(y, 40)).adapted_
    X, y = classes(40, 30, noise=0.4)
    one_class = (np.arange(len(y)) < 20) | (y == 30)
    assert not sv.FewShotClassifier().fit(X[one_class], first(y[one_class], 20)).adapted_


def test_unrelated_unlabelled_images_leave_the_examples_own_kind_alone():
    X, y = classes(6, 30, noise=1.5)
    unrelated = classes(6, 20, noise=1, seed=1)[0] + np.random.default_rng(2).normal(0, 6, 48)
    alone = sv.FewShotClassifier().fit(X[:24], y[:24])
    both = sv.FewShotClassifier().fit(np.vstack([X[:24], unrelated]), [*y[:24], *[None] * 120])
    assert both.adapted_ and both.score(X[24:], y[24:]) > alone.score(X[24:], y[24:]) - 0.02


def test_a_class_with_nearly_all_the_images_is_not_divided_among_the_others():
    X, y = classes(4, 60, noise=0.7)
    kept = (np.arange(len(y)) < 4) | (y == 0)
    classifier = sv.FewShotClassifier().fit(X[kept], first(y[kept], 4))
    assert classifier.score(X[kept], y[kept]) > 0.95


def test_a_rare_look_alike_takes_no_more_of_a_large_class_than_without_unlabelled_images():
    gains = []
    for seed in range(5):
        X, y = classes(5, 60, noise=0.7, seed=seed)
        X[y == 1] += 0.7 * (X[y == 0].mean(axis=0) - X[y == 1].mean(axis=0))
        kept = (np.arange(len(y)) < 25) | (y == 0)
        fits = (X[:10], y[:10]), (X[kept], first(y[kept], 10))
        alone, helped = (sv.FewShotClassifier().fit(*fit).score(X[kept], y[kept]) for fit in fits)
        gains.append(helped - alone)
    assert min(gains) > -0.02


def test_adapting_keeps_the_threshold_for_the_examples_own_kind():
    X, y = classes(24, 20, noise=0.4)
    shelves = X[48:][y[48:] < 12] + np.random.default_rng(2).normal(0, 3, 48)
    examples = np.flatnonzero(y[:48] < 12)
    classifier = sv.FewShotClassifier(unknown_label=-2).fit(
        np.vstack([X[examples], shelves]), [*y[examples], *[None] * len(shelves)]
    )
    assert classifier.adapted_ and np.mean(classifier.predict(X[y < 12]) == y[y < 12]) > 0.9
    with warnings.catch_warnings(action="ignore"):
        assert np.mean(classifier.predict(X[y >= 12]) != -2) < 0.15
