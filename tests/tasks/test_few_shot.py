import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_semvis as sv
from tests import networks

FASHION = sv.datasets.load_fashion_sample()


def classes(n_classes, per_class, noise=0.8, seed=0):
    rng, y = np.random.default_rng(seed), np.tile(np.arange(n_classes), per_class)
    return rng.normal(size=(n_classes, 24))[y] + noise * rng.normal(size=(len(y), 24)), y


@parametrize_with_checks([sv.FewShotClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_under_the_cosine_it_is_the_nearest_centroid_of_unit_rows():
    X, y = classes(7, 40, noise=2)
    train = np.flatnonzero(np.arange(len(y)) // 7 <= y)  # From one to seven examples a class.
    ours = sv.FewShotClassifier(sv.DirectDistance("cosine")).fit(X[train], y[train])
    theirs = NearestCentroid().fit(normalize(X[train]), y[train])
    squares = np.square(normalize(X)[:, None] - theirs.centroids_).sum(axis=2)
    assert_allclose(ours.class_distances(X), squares / 2, atol=1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(normalize(X)))


@pytest.mark.parametrize("shots", [1, 5])
def test_probabilities_are_about_as_high_as_the_accuracy(shots):
    X, y = classes(20, 40, noise=1.2)
    classifier = sv.FewShotClassifier().fit(X[: 20 * shots], y[: 20 * shots])
    accuracy = classifier.score(X[100:], y[100:])
    assert 0.3 < accuracy < 0.95
    assert classifier.predict_proba(X[100:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)


@pytest.mark.parametrize(("n_known", "shots"), [(5, 5), (30, 5), (30, 1)])
def test_few_images_of_other_classes_get_a_name(n_known, shots):
    rates = []
    for seed in range(6):
        X, y = classes(60, 15, noise=0.5, seed=seed)
        known, train = y < n_known, np.arange(len(y)) < 60 * shots
        classifier = sv.FewShotClassifier(unknown_label=-1).fit(X[known & train], y[known & train])
        named = classifier.predict(X) != -1
        rates.append([named[~known].mean(), named[known & ~train].mean()])
    unknown_named, known_named = np.mean(rates, axis=0)
    assert unknown_named < 0.15 and known_named > 0.95
    assert unknown_named > 0.03 or n_known < 20  # With fewer, the threshold retreats on purpose.


def test_one_example_a_class_is_enough_although_each_changes_the_fit():
    rates = []
    for seed in range(6):
        X, y = classes(40, 10, noise=0.6, seed=seed)
        X += 4  # The more rows a fit has, the more of this it removes.
        classifier = sv.FewShotClassifier(unknown_label=-1).fit(X[:10], y[:10])
        named = classifier.class_distances(X[40:]).min(axis=1) <= classifier.threshold_
        rates.append([named[y[40:] >= 10].mean(), named[y[40:] < 10].mean()])
    unknown_named, known_named = np.mean(rates, axis=0)
    assert unknown_named < 0.15 and known_named > 0.85


def test_a_large_class_does_not_decide_the_threshold():
    rates = []
    for seed in range(6):
        X, y = classes(40, 200, noise=0.6, seed=seed)
        X[y == 0] *= -3  # Left out, this class is far from all others.
        train = (y == 0) | ((y < 10) & (np.arange(len(y)) < 80))
        classifier = sv.FewShotClassifier(sv.DirectDistance("l2"), unknown_label=-1)
        named = classifier.fit(X[train], y[train]).predict(X[80:800]) != -1
        rates.append(
            [named[y[80:800] >= 10].mean(), named[np.isin(y[80:800], range(1, 10))].mean()]
        )
    unknown_named, known_named = np.mean(rates, axis=0)
    assert unknown_named < 0.15 and known_named > 0.8


def test_the_open_set_scorer_weighs_both_kinds_of_mistake():
    X, y = classes(12, 8, noise=0.6)
    classifier = sv.FewShotClassifier(sv.DirectDistance("l2"), unknown_label=-1)
    grid = {"unknown_rate": [1e-3, 0.3, 0.99]}
    search = GridSearchCV(classifier, grid, scoring=sv.open_set_scorer, cv=2).fit(X, y)
    assert search.best_params_["unknown_rate"] < 0.99
    predicted = classifier.fit(X[y < 6][:24], y[y < 6][:24]).predict(X)
    expected = np.mean((predicted == y)[y < 6]) + np.mean(predicted[y >= 6] == -1)
    assert sv.open_set_scorer(make_pipeline(classifier), X, y) == pytest.approx(expected / 2)
    with pytest.raises(ValueError, match="No image is of a known class"):
        sv.open_set_scorer(classifier, X[y >= 6], y[y >= 6])


@pytest.mark.parametrize("names", [np.arange(8), np.array(list("abcdefgh"))])
@pytest.mark.parametrize("unknown", [-1, "something else"])
def test_answers_keep_their_types(names, unknown):
    X, y = classes(8, 5, noise=0.1)
    classifier = sv.FewShotClassifier(unknown_label=unknown).fit(X[y < 7], names[y[y < 7]])
    assert classifier.predict(X[:8]).tolist() == [*names[:7].tolist(), unknown]
    assert classifier.score(X[:8], names) == 1
    assert classifier.score(X[:8], [*names[:7], unknown]) == 1


def test_refusals_name_their_cause_and_lose_nothing():
    X, y = classes(5, 3)
    with pytest.raises(ValueError, match="needs 4 or more classes, and there are 3"):
        sv.FewShotClassifier(unknown_label="other").fit(X[y < 3], y[y < 3])
    with pytest.raises(ValueError, match="unknown_rate"):
        sv.FewShotClassifier(unknown_label="other", unknown_rate=10).fit(X, y)
    classifier = sv.FewShotClassifier(unknown_label=9).fit(X, y)
    before = classifier.predict_proba(X)
    for label, message in (9, "also a class"), ("text", "mixes text with numbers"):
        with pytest.raises(ValueError, match=message):
            classifier.partial_fit(X[:1], [label])
    assert_array_equal(classifier.predict_proba(X), before)


@pytest.mark.parametrize("form", [np.asarray, lambda X: pd.DataFrame(X).add_prefix("x")])
def test_adding_classes_one_by_one_equals_one_fit(form):
    X, y = classes(5, 4)
    X, y, grown = X[np.argsort(y)], np.sort(y), sv.FewShotClassifier()
    for label in range(5):
        grown.partial_fit(form(X[y == label]), y[y == label])
    whole = sv.FewShotClassifier().fit(form(X), y)
    assert_allclose(grown.predict_proba(form(X)), whole.predict_proba(form(X)), atol=1e-6)


@pytest.mark.parametrize("kind", ["deep", "frozen", "pipeline"])
def test_a_class_is_added_after_the_old_files_are_gone(kind, tiny_dinov2, tmp_path):
    files = [tmp_path / f"{number}.png" for number in range(12)]
    images, y = FASHION.images[:12], list("aaabbbcccddd")
    for file, image in zip(files, images, strict=True):
        Image.fromarray(image).save(file)
    model = sv.DeepDistance(model=tiny_dinov2, n_patches=36)
    if kind == "frozen":
        model = FrozenEstimator(model.fit(FASHION.images[20:40]))
    elif kind == "pipeline":
        model = make_pipeline(sv.GISTTransformer(), sv.DirectDistance())
    saved = pickle.dumps(sv.FewShotClassifier(model).fit(files[:9], y[:9]))
    whole = sv.FewShotClassifier(model).fit(files, y)
    for file in files[:9]:
        file.unlink()
    grown = pickle.loads(saved).partial_fit(files[9:], y[9:])
    assert grown.classes_.tolist() == list("abcd")
    assert_allclose(grown.class_distances(images), whole.class_distances(images), atol=1e-5)


def test_other_weights_are_refused(tmp_path):
    model = sv.DeepDistance(model=networks.save_dinov2(tmp_path), n_patches=36)
    classifier = sv.FewShotClassifier(model).fit(FASHION.images[:4], [0, 0, 1, 1])
    networks.save_dinov2(tmp_path, seed=1)
    with pytest.raises(ValueError, match="not those"):
        classifier.partial_fit(FASHION.images[4:5], [2])


def test_the_default_names_garments_from_three_examples(dinov2):
    kinds = np.unique(FASHION.target)
    rows = np.array([np.flatnonzero(FASHION.target == kind)[:6] for kind in kinds])
    train, test = rows[:, :3].ravel(), rows[:, 3:].ravel()
    classifier = sv.FewShotClassifier().fit(FASHION.images[train], FASHION.target[train])
    assert classifier.score(FASHION.images[test], FASHION.target[test]) > 0.6


def test_one_pair_of_look_alike_classes_leaves_the_others_a_name():
    rng = np.random.default_rng(0)
    centres = 10 * np.eye(6)
    centres[1] = centres[0] + 0.8 * np.eye(6)[1]
    y = np.arange(6).repeat(30)
    X = centres[y] + rng.normal(0, 0.1, (180, 6))
    classifier = sv.FewShotClassifier(sv.DirectDistance("l2"), unknown_label=-1).fit(X[::6], y[::6])
    assert classifier.score(X, y) > 0.9


def test_four_distant_classes_do_not_claim_the_room_between_them():
    rng, y = np.random.default_rng(0), np.arange(4).repeat(25)
    X = 10 * np.eye(4)[y] + rng.normal(0, 0.1, (100, 4))
    classifier = sv.FewShotClassifier(sv.DirectDistance("l2"), unknown_label=-1).fit(X[::5], y[::5])
    assert classifier.score(X, y) == 1
    assert (classifier.predict(X * 0.1) == -1).all()
