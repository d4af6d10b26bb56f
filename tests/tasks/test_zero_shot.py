import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import normalize
from sklearn.utils import estimator_checks

import sklearn_semvis as sv
from sklearn_semvis.descriptors import LayerTransformer
from tests import networks

FASHION = sv.datasets.load_fashion_sample()
NAMES = ["bag", "coat", "dress", "sandal"]


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return networks.save_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture
def rows(siglip, monkeypatch):
    """Embeddings in four clear groups, and their labels. Names tell the groups apart poorly."""
    rng, y = np.random.default_rng(0), np.arange(160) % 4
    axes = np.eye(networks.WIDTH, dtype=np.float32)
    monkeypatch.setattr(LayerTransformer, "transform_text", lambda self, texts: axes[:4])
    X = 0.012 * axes[y] + axes[4 + y] + rng.normal(0, 0.1, (160, len(axes)))
    X[:, :4] = 0.012 * axes[y, :4] + rng.normal(0, 0.008, (160, 4))
    return X, np.array(NAMES)[y]


def test_names_alone_give_the_nearest_text(siglip):
    names = ["sea_lion", "LivingRoom", "bag"]
    classifier = sv.ZeroShotClassifier(names, siglip).fit()
    network = LayerTransformer(siglip)
    texts = network.transform_text(
        [f"a photo of a {n}." for n in ("Living Room", "bag", "sea lion")]
    )
    images = network.transform(FASHION.images[:8])
    cosines = normalize(images[:, : texts.shape[1]]) @ normalize(texts).T
    assert classifier.classes_.tolist() == sorted(names)
    assert_array_equal(
        classifier.predict(FASHION.images[:8]), classifier.classes_[cosines.argmax(1)]
    )
    expected = classifier.predict_proba(FASHION.images[:8])
    assert_allclose(classifier.predict_proba(images), expected, atol=1e-5)


def test_unlabelled_images_refine_the_names_unless_they_are_few(siglip, rows):
    X, y = rows
    classifier = sv.ZeroShotClassifier(NAMES, siglip)
    assert classifier.fit().score(X, y) < 0.85
    plain = classifier.predict_proba(X)
    assert_array_equal(classifier.fit(X[:10]).predict_proba(X), plain)
    assert not classifier.refined_
    assert classifier.fit(X[:120]).score(X, y) > 0.98 and classifier.refined_


def test_only_labelled_is_learned_from_and_never_y(siglip, rows):
    X, y = rows
    classifier, swapped = sv.ZeroShotClassifier(NAMES, siglip), np.roll(y, 1)
    assert cross_val_score(classifier, X, swapped, cv=2).max() < 0.05
    classifier.fit(X, labelled=[*swapped[:40], *[None] * 120])
    assert classifier.score(X, swapped) > 0.95
    with pytest.raises(ValueError, match="'hat' is not among the classes"):
        classifier.fit(X, labelled=["hat"] * 160)


def test_a_refined_model_pickles_and_ignores_the_batch(siglip):
    classes = {7: "bag", 3: "coat"}
    classifier = clone(sv.ZeroShotClassifier(classes, siglip)).fit(FASHION.images[:20])
    expected = classifier.predict_proba(FASHION.images[:24])
    restored = pickle.loads(pickle.dumps(classifier))
    assert restored.classes_.tolist() == [3, 7]
    assert_allclose(restored.predict_proba(FASHION.images[18:22]), expected[18:22], atol=1e-3)


@pytest.mark.parametrize("classes", ["cat,dog", ["cat"], ["cat", "cat"], ["cat", ""], [1, 2]])
def test_bad_names_are_refused_before_any_download(classes):
    with pytest.raises(ValueError, match="two or more different names"):
        sv.ZeroShotClassifier(classes, "no/such-model").fit()


def test_other_features_are_refused(siglip):
    with pytest.raises(ValueError, match="use FewShotClassifier"):
        sv.ZeroShotClassifier(NAMES, siglip).fit().predict(np.ones((3, 5)))


@pytest.mark.parametrize(
    "name",
    [
        "estimator_cloneable",
        "estimator_repr",
        "estimators_unfitted",
        "no_attributes_set_in_init",
        "do_not_raise_errors_in_init_or_set_params",
        "get_params_invariance",
        "set_params",
        "valid_tag_types",
        "mixin_order",
    ],
)
def test_scikit_learns_checks_that_feed_it_no_random_features(name):
    getattr(estimator_checks, f"check_{name}")("ZeroShotClassifier", sv.ZeroShotClassifier(NAMES))


def test_an_imagenet_classifier_takes_wordnets_nouns(tmp_path):
    model = sv.ImageNetClassifier(networks.save_timm_vit(tmp_path, n_classes=21843))
    names, images = ["footwear.n.02", "garment", "reptile"], FASHION.images[:16]
    expected = np.array(names)[model.concept_proba(images, names).argmax(axis=1)]
    classifier = sv.ZeroShotClassifier(names, model)
    assert_array_equal(classifier.fit().predict(images), expected)
    assert_allclose(classifier.fit(images).predict_proba(images).sum(axis=1), 1)

    senses = {"bike": "motorcycle.n.01", "car": "car.n.01", "plane": "airplane.n.01"}
    with pytest.warns(UserWarning, match="'bike' is read as motorcycle.n.01.*'bicycle.n.01'"):
        everyday = sv.ZeroShotClassifier(list(senses), model).fit()
    exact = sv.ZeroShotClassifier(senses, model).fit()
    assert_array_equal(everyday.predict_proba(images), exact.predict_proba(images))
    with pytest.raises(ValueError, match="'ankle boot' is not among"):
        sv.ZeroShotClassifier(["ankle boot", "coat"], model).fit()


def test_a_folder_of_one_class_is_not_divided_among_the_names(siglip, rows):
    X = rows[0]
    X[:, :4] = np.random.default_rng(0).normal([0.03, 0, 0, 0], 0.004, (160, 4))
    classifier = sv.ZeroShotClassifier(NAMES, siglip).fit(X)
    assert set(classifier.predict(X)) == {"bag"}


def test_labels_overrule_names_that_are_sure_and_wrong(siglip, rows):
    X, y = rows
    X[:, :4] = np.random.default_rng(0).normal([0.03, 0, 0, 0], 0.004, (160, 4))
    classifier = sv.ZeroShotClassifier(NAMES, siglip).fit(X, labelled=[*y[:16], *[None] * 144])
    assert classifier.score(X, y) > 0.9
