"""The ImageNet distance on a classifier's probabilities, and its form with a zero diagonal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

import sklearn_semvis as sv
from sklearn_semvis._utils import MEMORY

from .test_projection import labelled, pool_of

rng = np.random.default_rng(0)
CODES = np.arange(400) % 8
ROWS = np.float32(rng.normal(size=(8, 30))[CODES] + rng.normal(size=(400, 30)))
POOL, X, y = pool_of(ROWS[:320], CODES[:320]), ROWS[320:], CODES[320:]
TREE = sv.Taxonomy.from_edges(
    [(k, f"pair {k // 2}") for k in range(8)] + [(f"pair {k}", "all") for k in range(4)]
)
HEIGHTS = TREE.distance(list(range(8)), measure="lca_height")


def soft(**options):
    return sv.ImageNetDistance(POOL, classifier=LogisticRegression(C=0.05), **options)


def test_images_of_the_pools_categories_get_the_plain_probabilities():
    p = LogisticRegression(C=0.05).fit(ROWS[:320], CODES[:320]).predict_proba(X)
    model = soft().fit(X)
    assert not model.adapted_
    assert_allclose(model.transform(X), p, atol=1e-5)
    assert_allclose(model.pairwise_distances(X), -additive_chi2_kernel(p), atol=1e-4)
    by_meaning = soft(method="lca_height", taxonomy=TREE).fit(X, y)
    assert_allclose(by_meaning.pairwise_distances(X), p @ HEIGHTS @ p.T, atol=1e-4)
    why = by_meaning.explain(X[0], X[1])
    assert sum(c.contribution for c in why.together + why.apart) == pytest.approx(why.distance)


def test_a_fit_without_a_threshold_is_adapted_too():
    train = labelled(2, 30, 8)[0] + 8
    model = sv.ImageNetDistance(pool_of(*labelled(1, 60)), classifier=LinearDiscriminantAnalysis())
    fold = sv.distances.fit_model(model, train, None, as_fold=True).model
    assert fold.adapted_
    assert_allclose(fold.transform(train), model.fit(train).transform(train))


@pytest.mark.parametrize("with_labels", [True, False])
def test_scores_are_adapted_to_other_categories(with_labels):
    pool, (train, classes), test = pool_of(*labelled(1, 60)), labelled(2, 30, 8), labelled(3, 40, 6)
    model = sv.ImageNetDistance(pool, classifier=LinearDiscriminantAnalysis())
    assert model.fit(train + 8, classes if with_labels else None).adapted_
    plain = model.classifier_.predict_proba(test[0] + 8)
    assert model.score(test[0] + 8, test[1]) > 0.05 + sv.DirectDistance().fit(plain).score(
        plain, test[1]
    )


def test_a_search_fits_each_classifier_once(monkeypatch):
    fits, fit = [], LogisticRegression.fit
    monkeypatch.setattr(LogisticRegression, "fit", lambda m, *a: fits.append(m.C) or fit(m, *a))
    MEMORY.clear()
    grid = {"classifier__C": [0.01, 1.0]}
    GridSearchCV(soft(), grid, cv=sv.ClassDisjointKFold(2), error_score="raise").fit(X, y)
    assert sorted(fits) == [0.01, 1.0]


def test_a_classifier_of_the_training_images_gives_distances_but_no_threshold():
    model = soft().fit(ROWS[:320], CODES[:320])
    assert model.score(X, y) > 0.9
    with pytest.raises(ValueError, match="learned from the training images"):
        model.predict_pairs(X, X)


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_the_zero_diagonal_form_is_the_energy_distance(classifier):
    options = {"method": "lca_height", "taxonomy": TREE, "classifier": classifier}
    sums = sv.ImageNetDistance(POOL, **options).fit(X).pairwise_distances(X)
    model = sv.ImageNetDistance(POOL, zero_diagonal=True, **options).fit(X)
    expected = sums - np.add.outer(sums.diagonal(), sums.diagonal()) / 2
    assert_allclose(model.pairwise_distances(X), expected, atol=1e-4 * sums.max())
    why = model.explain(X[0], X[1])
    assert sum(c.contribution for c in why.together + why.apart) == pytest.approx(
        expected[0, 1], 1e-3
    )


def test_its_kernel_is_positive_semi_definite_on_wordnet_too():
    concepts = ["dog.n.01", "cat.n.01", "car.n.01", "wolf.n.01", "person.n.01", "apple.n.01"]
    mapping = dict(enumerate([*concepts, "knife.n.01", "oak.n.02"]))
    model = soft(method="wup", mapping=mapping, zero_diagonal=True)
    kernel = sv.DistanceTransformer(model, output="kernel").fit_transform(X)
    assert (kernel.diagonal() == 1).all() and np.linalg.eigvalsh(kernel).min() > -1e-6


def test_unsuitable_classifiers_are_refused():
    with pytest.raises(ValueError, match="predict_proba"):
        sv.ImageNetDistance(POOL, classifier=LinearSVC()).fit(X)
    with pytest.raises(ValueError, match="not both"):
        soft(projection=sv.PoolProjection()).fit(X)
