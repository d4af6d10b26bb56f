"""ImageNetClassifier, and the distance, explanations and jobs that rest on it."""

import csv
import json
import pickle
import tracemalloc
from copy import copy

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import constants
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file, save_file
from scipy import sparse
from scipy.special import softmax
from skimage.data import chelsea, coffee, page
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import additive_chi2_kernel

import sklearn_semvis as sv
from sklearn_semvis.cli import main
from sklearn_semvis.taxonomy import MEASURES, UnresolvedConceptsError, imagenet_categories
from tests.networks import save_timm_vit

WORDNET = sv.Taxonomy.wordnet()
KNOWN = {
    "Airedale": "airedale.n.01",
    "cairn": "cairn.n.02",
    "Persian": "persian_cat.n.01",
    "gecko": "gecko.n.01",
    "sofa": "sofa.n.01",
    "bird": "whooping_crane.n.01",
    "machine": "derrick.n.02",
    "page": "web_site.n.01",
}
IMAGES = np.random.default_rng(0).integers(0, 256, (24, 4, 4, 3), np.uint8)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """A small random network, whose first features stand for the ``KNOWN`` categories."""
    folder = save_timm_vit(tmp_path_factory.mktemp("vit"), n_classes=21843)
    weights = load_file(folder / "model.safetensors")
    for feature, category in enumerate(WORDNET.resolve(list(KNOWN.values()))):
        weights["head.weight"][imagenet_categories().index(category)] = np.eye(192)[feature]
    save_file(weights, folder / "model.safetensors")
    return sv.ImageNetClassifier(folder, precision="float32").fit()


def showing(classifier, *images):
    """The rows of images, each evenly split between the categories that its text names."""
    rows = np.zeros((len(images), sum(classifier.descriptor().block_sizes())), np.float32)
    for row, names in zip(rows, images, strict=True):
        row[[list(KNOWN).index(name) for name in names.split()]] = 2
    return rows


def labelled(classifier, seed=0, n_classes=6, in_head=True):
    """Rows whose classes differ in all blocks, or in all but the one that the head reads."""
    rng, y = np.random.default_rng(seed), np.arange(6 * n_classes) % n_classes
    centres = rng.normal(size=(n_classes, sum(classifier.descriptor().block_sizes())))
    centres[:, :192] *= in_head
    return np.float32(centres[y] + rng.normal(size=centres[y].shape)) / 5, y


def distance(classifier, **options):
    return sv.ImageNetDistance(classifier=classifier, **options)


def test_the_categories_are_timms(data):
    assert list(imagenet_categories()) == (data.DATA / "imagenet21k-wnids.txt").read_text().split()


def test_it_is_a_classifier_that_needs_no_data(classifier):
    network = classifier.descriptor()
    expected = softmax(network.logits(network.transform(IMAGES[:3])), axis=1)
    assert is_classifier(classifier) and classifier.is_downloaded()
    flat = clone(classifier).set_params(image_shape=(4, 4, 3))
    for model, X in [
        (pickle.loads(pickle.dumps(classifier)), iter(IMAGES[:3])),
        (clone(classifier), network.transform(IMAGES[:3])),
        (flat.fit(IMAGES, range(24)), IMAGES[:3].reshape(3, -1)),
    ]:
        assert_allclose(model.predict_proba(X), expected, rtol=1e-4)
    assert classifier.score(IMAGES[:3], classifier.classes_[expected.argmax(axis=1)]) == 1


def test_other_models_and_rows_are_refused(classifier, tiny_dinov2, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="5 classes, and not ImageNet's"):
        sv.ImageNetClassifier(save_timm_vit(tmp_path)).fit()
    with pytest.raises(ValueError, match="not a classifier"):
        sv.ImageNetClassifier(tiny_dinov2).fit()
    with pytest.raises(ValueError, match="set image_shape"):
        distance(classifier).fit(np.ones((30, 7)))
    pool = sv.BackgroundPool.from_features(np.eye(3), [0, 1, 2])
    for options, message in [
        ({"background": pool}, "leave out background"),
        ({"taxonomy": WORDNET.subgraph(["dog.n.01"])}, "no other taxonomy"),
        ({"n_neighbors": 30_000}, "n_neighbors"),
    ]:
        with pytest.raises(ValueError, match=message):
            distance(classifier, **options).fit(IMAGES[:2])
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    assert not sv.ImageNetClassifier().is_downloaded()


def test_a_concepts_probability_counts_each_category_below_it_once(classifier):
    concepts = ["reptile", "dog.n.01", "entity", "gecko", "domestic animal"]
    X = np.vstack([labelled(classifier)[0][:2], showing(classifier, "gecko cairn")])
    p, found = classifier.predict_proba(X), classifier.concept_proba(X, concepts)
    for concept, column in zip(concepts, found.T, strict=True):
        below = np.isin(
            classifier.classes_, WORDNET.resolve(concept) + WORDNET.descendants(concept)
        )
        assert_allclose(column, p[:, below].sum(axis=1), rtol=1e-4)
    with pytest.raises(UnresolvedConceptsError, match="'crane' may be"):
        classifier.concept_proba(X, ["crane"])
    assert classifier.concept_proba(X, "crane", {"crane": "crane.n.05"}).shape == (3, 1)
    with pytest.raises(ValueError, match=r"no category at or below democracy\.n\.01"):
        classifier.concept_proba(X, ["reptile", "democracy.n.01"])


def test_sure_concepts_of_images_and_of_groups(classifier):
    X = showing(classifier, "cairn", "cairn Airedale", "Persian", "", "page", "sofa gecko")
    expected = ["cairn.n.02", "terrier.n.01", "persian_cat.n.01", None, None, None]
    assert classifier.sure_concepts(X) == expected
    many = np.tile(X[:3], (90, 1))  # More than one block.
    groups = ["dogs", "dogs", "cats"] * 90
    assert classifier.sure_concepts(many, groups=groups) == ["persian_cat.n.01", "terrier.n.01"]
    assert classifier.sure_concepts(X[:2], 0.6, groups=[0, 0]) == ["cairn.n.02"]


@pytest.mark.parametrize("wrap", [clone, FrozenEstimator])
def test_it_backs_off_inside_a_taxonomy_classifier(classifier, wrap):
    X = showing(classifier, "Airedale", "cairn Airedale", "gecko")
    model = sv.TaxonomyClassifier(wrap(classifier), confidence=0.9).fit()
    assert model.predict(X).tolist() == ["Airedale", "terrier", "gecko"]
    assert model.score(X, ["dog.n.01", "cairn.n.02", "sofa"]) == pytest.approx(2 / 3)
    cheapest = model.set_params(confidence=None).fit().predict(X[::2])
    assert_array_equal(cheapest, classifier.predict(X[::2]))
    assert model.score(X[::2], ["dog.n.01", "sofa"]) == 0.5
    assert model.costs_ is None and model.predict_top_k(X, 2).shape == (3, 2)


def test_labels_raise_the_threshold_until_the_confidence_holds(classifier):
    X = showing(classifier, *["cairn Airedale"] * 40)
    X[:, 0] += 0.2  # It is sure of an Airedale, but half are cairns.
    y = ["Airedale", "cairn"] * 20
    model = sv.TaxonomyClassifier(classifier, confidence=0.9, mapping={"cairn": "cairn.n.02"})
    assert model.fit().score(X, y) == 0.5
    assert set(model.fit(X, y).predict(X)) == {"terrier"}


def test_equation_6_on_the_likeliest_categories(classifier):
    X, _ = labelled(classifier)
    model = distance(classifier, n_neighbors=300, adapt=False).fit(X)
    p = classifier.predict_proba(X[:9])
    p[p < np.sort(p, axis=1)[:, [-300]]] = 0
    p /= p.sum(axis=1, keepdims=True)
    histograms = model.transform(X[:9])
    assert sparse.issparse(histograms) and histograms.nnz == 9 * 300
    assert_allclose(histograms.toarray(), p, rtol=1e-4)
    assert_allclose(model.pairwise_distances(X[:9]), -additive_chi2_kernel(p), atol=1e-5)
    table = model.set_output(transform="pandas").transform(X[:2])
    assert isinstance(table, pd.DataFrame) and tuple(table.columns) == imagenet_categories()


@pytest.mark.parametrize("measure", MEASURES)
def test_equation_5_by_brute_force(classifier, measure):
    X = labelled(classifier)[0][:4]
    model = distance(classifier, n_neighbors=7, method=measure).fit(X)
    histograms = model.transform(X)
    used = np.unique(histograms.indices)
    p, between = histograms[:, used].toarray(), model.classifier_.classes_[used]
    sums = p @ WORDNET.distance(between, measure=measure) @ p.T
    assert_allclose(model.pairwise_distances(X), sums, rtol=1e-5)
    energies = sums - np.add.outer(sums.diagonal(), sums.diagonal()) / 2
    model.set_params(zero_diagonal=True).fit(X)
    assert_allclose(model.pairwise_distances(X[:1], X), energies[:1], atol=1e-4)
    assert_allclose(model.paired_distances(X[:3], X[1:]), np.diag(energies, 1), atol=1e-4)


def test_equation_5_on_most_categories_holds_no_square_of_them(classifier):
    X = labelled(classifier)[0][:8]
    model = distance(classifier, n_neighbors=2000, method="rada").fit(X)
    assert len(np.unique(model.transform(X).indices)) > 9000
    tracemalloc.start()
    model.pairwise_distances(X[:1], X)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 200e6


@pytest.mark.parametrize("with_labels", [True, False])
def test_the_adapted_distance_is_what_the_manual_says(classifier, with_labels, monkeypatch):
    (X, y), (new, _) = labelled(classifier), labelled(classifier, 1)
    y = y if with_labels else None
    model = distance(classifier).fit(X, y)
    roots, share = np.sqrt(model.transform(new).toarray()), model.histogram_share_
    monkeypatch.setattr("sklearn_semvis.distances._whitened._BETWEEN_GAIN", 0)
    layers = sv.DeepDistance(model=classifier.model).fit(X, y).pairwise_distances(new)
    expected = share * (1 - roots @ roots.T) + (1 - share) * layers
    assert model.adapted_ and not distance(classifier).fit(X[:19]).adapted_
    assert_allclose(model.pairwise_distances(new), expected, atol=1e-5)
    kernel = sv.DistanceTransformer(model, "kernel").fit_transform(X, y)
    assert np.linalg.eigvalsh(kernel).min() > 0


def test_categories_that_tell_nothing_get_the_least_share(classifier):
    X, y = labelled(classifier, n_classes=10, in_head=False)
    X[:, 192:] += np.random.default_rng(0).normal(0, 0.8, X[:, 192:].shape)
    assert distance(classifier).fit(X, y).histogram_share_ == 0.05


@pytest.mark.parametrize(
    "options", [{}, {"adapt": False}, {"method": "jcn"}, {"method": "wup", "zero_diagonal": True}]
)
def test_an_explanation_says_it_in_words_and_adds_up(classifier, options):
    model = distance(classifier, n_neighbors=20, **options).fit(labelled(classifier)[0])
    cairn, airedale, cat, sofa, nothing = showing(
        classifier, *["cairn", "Airedale", "Persian", "sofa", ""]
    )
    why = model.explain(cairn, airedale)
    assert why.text == "A shows: cairn. B shows: Airedale. Both are kinds of terrier."
    assert (why.shows, why.common, why.shared) == (("cairn", "Airedale"), "terrier", [])
    assert model.explain(cat, cairn).common == "carnivore"
    assert "different kinds of thing" in model.explain(cat, sofa).text
    why = model.explain(cat, nothing)
    assert "does not know what B shows" in why.text and why.common is None
    total = sum(c.contribution for c in why.together + why.apart)
    if model.adapted_:
        roots = np.sqrt(model.transform([cat, nothing]).toarray())
        assert total == pytest.approx(0.25 * (1 - roots[0] @ roots[1]), rel=1e-4)
    else:
        assert total == pytest.approx(why.distance, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"adapt": False}, {"method": "jcn", "n_neighbors": 9}])
def test_an_index_is_small_and_gives_the_models_distances(
    classifier, options, tmp_path, monkeypatch
):
    monkeypatch.chdir(classifier.model.parent)
    model = distance(clone(classifier).set_params(model=classifier.model.name), **options)
    expected = model.fit(IMAGES).pairwise_distances(IMAGES[:2], IMAGES)
    sv.ImageIndex.build(IMAGES, tmp_path / "index", model=model)
    monkeypatch.chdir(tmp_path)
    found, _ = sv.ImageIndex.open(tmp_path / "index").search(IMAGES[:2], 5)
    assert_allclose(found, np.sort(expected)[:, :5], atol=1e-4)
    assert sum(file.stat().st_size for file in tmp_path.rglob("*")) < 3e6


@pytest.mark.parametrize("is_member", [False, True])
def test_compare_runs_the_classifier_on_its_device(classifier, is_member, monkeypatch):
    model = distance(classifier, adapt=False)
    if is_member:
        model = sv.CombinedDistance([("only", model)], weights=[1], cv=None)
    model.fit(IMAGES, np.arange(24) % 6)
    layers, used = sv.descriptors.LayerTransformer, set()
    transform = layers.transform

    def on_the_cpu(network, X):
        used.add(network.device)
        return transform(copy(network).set_params(device=None), X)

    monkeypatch.setattr(layers, "transform", on_the_cpu)
    monkeypatch.setattr("sklearn_semvis.networks._network.torch_device", lambda device: None)
    for device in "cuda", None:  # The model itself stays as it was.
        used.clear()
        sv.compare(IMAGES[:2], IMAGES[2:4], model, device=device)
        assert used == {device}


def test_the_images_tell_which_crane_is_meant(classifier):
    names = ["crane", "forklift", "winch"]
    for shown, sense in ("bird", "crane.n.05"), ("machine", "crane.n.04"):
        visual = classifier.predict_proba(showing(classifier, shown, "machine", "machine"))
        assert WORDNET.suggest(names, visual=visual)["crane"] == sense


@pytest.fixture(scope="module")
def published():
    if not (model := sv.ImageNetClassifier()).is_downloaded():
        pytest.skip(f"{model.model} is not on this machine")
    return model


def test_the_published_model_gives_timms_probabilities(published):
    square = Image.fromarray(coffee()).resize((224, 224), Image.Resampling.BICUBIC)
    exact = clone(published).set_params(precision="float32").predict_proba([square])[0]
    logits = [0.887, -2.357, -2.569]  # By timm.
    assert_allclose(
        np.log(exact[[6215, 14069]] / exact[13982]), np.subtract(logits[1:], 0.887), 2e-3
    )
    assert np.abs(published.predict_proba([square])[0] - exact).sum() < 0.2
    assert WORDNET.name(published.predict([square])[0]) == "espresso"


def test_compare_names_a_cat_and_does_not_know_a_page(published, tmp_path, capsys):
    for name, pixels in ("cat", chelsea()), ("page", page()), ("mirror", chelsea()[:, ::-1]):
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    command = ["compare", str(tmp_path / "cat.png"), "--method", "imagenet-21k"]
    assert not main([*command, str(tmp_path / "mirror.png"), "--json"])
    common = json.loads(capsys.readouterr().out)["reasons"]["common"]
    assert common in ("feline", "cat", "domestic cat")
    assert not main([*command, str(tmp_path / "page.png")])
    assert "does not know what B shows" in capsys.readouterr().out


def test_a_study_asks_it_for_senses_and_says_so(published, tmp_path, capsys):
    for name, pixels in ("cat", chelsea()), ("forklift", coffee()), ("bulldozer", page()):
        (folder := tmp_path / "photos" / name).mkdir(parents=True)
        Image.fromarray(pixels).save(folder / "1.png")
    assert not main(["study", str(folder.parent), "--suggest", str(tmp_path / "senses.csv")])
    assert "ImageNet classifier" in capsys.readouterr().out
    senses = dict(row[:2] for row in csv.reader((tmp_path / "senses.csv").read_text().splitlines()))
    assert senses["cat"] == "cat.n.01"
    data = sv.datasets.load_image_folder(folder.parent)
    with pytest.raises(UnresolvedConceptsError, match=r"(?s)ImageNet classifier.*cat,cat\.n\.01"):
        sv.experiments.study(data.images, data.target)


def test_categories_under_the_labels_are_favoured(classifier):
    X = showing(classifier, *["cairn sofa", "gecko page"] * 20)
    model = sv.TaxonomyClassifier(classifier, confidence=0.9)
    assert set(model.fit().predict(X[:2])).isdisjoint({"cairn.n.02", "gecko"})
    assert model.fit(X, ["terrier", "reptile"] * 20).predict(X[:2]).tolist() == [
        "cairn.n.02",
        "gecko",
    ]
    assert model.predict(showing(classifier, "Persian")).tolist() == ["Persian cat"]
