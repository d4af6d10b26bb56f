import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_semvis as sv
from sklearn_semvis.metrics import mistake_severity

TREE = sv.Taxonomy.from_paths(
    [f"all/kind {i // 9}/group {i // 3}/class {i}" for i in range(18)] + ["all/unseen"]
)
CHECKED_LABELS = [*range(-1, 100), "one", "two", "three"]


def sample(n, seed):
    """Classes lie near their relatives, and overlap."""
    rng, codes = np.random.default_rng(0), np.arange(18)
    centres = sum(s * rng.normal(size=(18, 6))[codes // m] for s, m in [(1, 9), (0.8, 3), (0.5, 1)])
    codes = np.arange(n) % 18
    X = centres[codes] + np.random.default_rng(seed).normal(size=(n, 6))
    return X, np.array([f"class {code}" for code in codes])


def share_right(taxonomy, answers, y):
    pairs = list(zip(answers.tolist(), y.tolist(), strict=True))
    right = {
        (a, b): taxonomy.common_ancestor(a, b) == taxonomy.resolve([a])[0] for a, b in set(pairs)
    }
    return np.mean([right[pair] for pair in pairs])


@parametrize_with_checks(
    [
        sv.TaxonomyClassifier(
            LogisticRegression(), sv.Taxonomy.from_edges((label, "all") for label in CHECKED_LABELS)
        )
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("measure", ["lca_height", "jcn"])
def test_it_ranks_classes_by_expected_distance(measure):
    (X, y), (new, truth) = sample(360, 1), sample(900, 2)
    inner = LinearDiscriminantAnalysis().fit(X, y)
    model = sv.TaxonomyClassifier(FrozenEstimator(inner), TREE, measure=measure).fit(X[:2], y[:2])
    names, probabilities = inner.classes_, inner.predict_proba(new)
    risks = np.column_stack(
        [probabilities @ TREE.distance(names, name, measure=measure)[:, 0] for name in names]
    )
    assert_allclose(model.decision_function(new), -risks)
    assert_array_equal(model.predict(new), names[risks.argmin(axis=1)])
    assert_array_equal(top := model.predict_top_k(new, 5), names[risks.argsort(axis=1)[:, :5]])
    likeliest = names[np.argsort(-probabilities, axis=1)[:, :5]]
    assert mistake_severity(truth, top, TREE) < mistake_severity(truth, likeliest, TREE)


@pytest.mark.parametrize("confidence", [0.7, 0.95])
@pytest.mark.parametrize(
    "inner", [GaussianNB(), LogisticRegression(C=1e-3), KNeighborsClassifier(15)], ids=repr
)
def test_the_confidence_holds_on_new_data_and_is_not_far_exceeded(inner, confidence):
    (X, y), (new, truth) = sample(900, 1), sample(5400, 2)
    frozen = FrozenEstimator(clone(inner).fit(*sample(360, 3)))
    for estimator in inner, frozen:
        model = sv.TaxonomyClassifier(estimator, TREE, confidence=confidence).fit(X, y)
        answers = pickle.loads(pickle.dumps(model)).predict(new)
        share = share_right(TREE, answers, truth)
        assert confidence <= share < confidence + 0.08
        assert model.score(new, truth) == pytest.approx(share)
        assert_array_equal(model.predict(new[:7]), answers[:7])


def test_a_guess_between_two_breeds_is_a_dog_however_rare():
    pets = sv.Taxonomy.from_edges({1: "dog", 2: "dog", 3: "dog", "dog": "pet", 4: "pet"})
    X = np.vstack([np.eye(4)] * 30) + np.random.default_rng(0).normal(0, 0.05, (120, 4))
    model = sv.TaxonomyClassifier(LogisticRegression(), pets, confidence=0.9)
    model.fit(X, [1, 2, 3, 4] * 30)
    assert model.predict([[1, 0, 0, 0], [0.33, 0.33, 0.33, 0]]).tolist() == [1, "dog"]


def test_images_and_wordnet_with_its_several_parents():
    data = sv.datasets.load_fashion_sample()
    inner = make_pipeline(sv.GISTTransformer(), LinearDiscriminantAnalysis("lsqr", shrinkage=0.3))
    inner.fit(data.background_images[::7], data.background_target[::7])
    model = sv.TaxonomyClassifier(FrozenEstimator(inner), confidence=0.9, mapping=data.synsets)
    answers = model.fit(data.images[:150], data.target[:150]).predict(data.images[150:])
    wordnet = sv.Taxonomy.wordnet()
    concepts = (np.array(wordnet.resolve(a, data.synsets)) for a in (answers, data.target[150:]))
    assert share_right(wordnet, *concepts) >= 0.9
    assert 0.3 < np.isin(answers, model.classes_).mean() < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": LinearSVC()}, "CalibratedClassifierCV"),
        ({"taxonomy": "tree.csv"}, "must be a Taxonomy"),
        ({"taxonomy": None}, "18 names do not"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"confidence": 0.99}, "299 labelled images"),
        ({"measure": "cosine"}, "measure must be one of"),
    ],
)
def test_bad_options(options, message):
    model = sv.TaxonomyClassifier(GaussianNB(), TREE).set_params(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(*sample(90, 0))


@pytest.mark.parametrize("confidence", [None, 0.8])
def test_weights_reach_the_classifier_with_routing_on_or_off(confidence):
    (X, y), weights = sample(180, 0), np.arange(180) % 18 + 1.0
    model = sv.TaxonomyClassifier(GaussianNB(), TREE, confidence=confidence, cv=2)
    expected = clone(model).fit(X, y, sample_weight=weights).predict_proba(X)
    assert not np.allclose(expected, clone(model).fit(X, y).predict_proba(X))
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            make_pipeline(model).fit(X, y, sample_weight=weights)
        model.estimator.set_fit_request(sample_weight="importance")
        assert_allclose(
            make_pipeline(model).fit(X, y, importance=weights).predict_proba(X), expected
        )


def test_groups_are_routed_to_the_folds():
    X, y = sample(180, 0)
    model = sv.TaxonomyClassifier(GaussianNB(), TREE, confidence=0.8, cv=LeaveOneGroupOut())
    with sklearn.config_context(enable_metadata_routing=True):
        assert len(model.fit(X, y, groups=np.arange(180) // 60).estimators_) == 3
