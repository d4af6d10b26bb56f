"""The findings rest on the chosen descriptor, and the papers' figures do not."""

import json
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import FunctionTransformer

from sklearn_semvis import Taxonomy
from sklearn_semvis.experiments import class_embeddings, study
from sklearn_semvis.experiments._study import _descriptors

NAMES = np.array([f"my class {i:02}" for i in range(12)])
TREE = Taxonomy.from_edges([(f"concept{i}", f"group{i // 3}") for i in range(12)])
OPTIONS = {
    "taxonomy": TREE,
    "mapping": {name: f"concept{i}" for i, name in enumerate(NAMES.tolist())},
    "measures": ["mse"],
    "descriptors": ["gist"],
    "n_permutations": 199,
}


def first_row(images):
    return np.array([image[0, :, 0] for image in images]) - 128.0


@cache
def data():
    """Noise, except that the first row of pixels tells the classes. Class 0 looks like class 11."""
    rng, codes = np.random.default_rng(0), np.arange(108) % 12
    centres = 25 * rng.normal(size=(4, 16)).repeat(3, axis=0) + 12 * rng.normal(size=(12, 16))
    centres[0] = centres[11] + rng.normal(size=16)
    images = rng.integers(0, 256, (108, 16, 16, 3), dtype=np.uint8)
    images[:, 0, :, 0] = np.clip(128 + centres[codes] + 4 * rng.normal(size=(108, 16)), 0, 255)
    return images, NAMES[codes]


@cache
def by_gist():
    return study(*data(), descriptor="gist", **OPTIONS)


@pytest.fixture
def network(monkeypatch):
    """A stand-in for the network, which has been downloaded."""
    stand_in = FunctionTransformer(first_row)
    stand_in.model = None
    monkeypatch.setattr(_descriptors, "EmbeddingTransformer", lambda **options: stand_in)
    monkeypatch.setattr(_descriptors, "local_files", lambda model: True)


def test_the_findings_follow_the_descriptor_and_the_papers_figures_stay(network):
    found, plain = study(*data(), **OPTIONS), by_gist()
    assert found.summary.descriptor == "deep"
    for key in "correlations", "paper_pairs", "hierarchy", "accuracy", "overview":
        assert found.to_dict()[key] == plain.to_dict()[key]
    assert plain.summary.accuracy == plain.accuracy < 0.3 < 0.85 < found.summary.accuracy
    assert "not shown to fit" in plain.conclusion[0]
    assert "guide to how these classes look" in found.conclusion[0]
    pairs = found.summary.notable_pairs(1)
    for kind in "most_alike", "most_confused", "look_alike":
        assert [pairs[kind][0][side] for side in ("first", "second")] == NAMES[[0, 11]].tolist()
    assert pairs["look_different"][0]["first"] == NAMES[0]
    json.dumps(found.to_dict(), allow_nan=False)


def test_the_figures_by_brute_force():
    images, y = data()
    summary = study(images, y, descriptor=FunctionTransformer(first_row), **OPTIONS).summary
    rows = first_row(images)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    upper = np.triu_indices(len(y), 1)
    assert summary.auc == pytest.approx(
        roc_auc_score((y[:, None] == y)[upper], (rows @ rows.T)[upper])
    )
    means = np.array([rows[y == name].mean(axis=0) for name in NAMES]) - rows.mean(axis=0)
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    np.testing.assert_allclose(summary.visual, means @ means.T, atol=1e-6)
    low, high = summary.accuracy_interval
    assert low < summary.accuracy < high < low + 0.15
    embeddings = class_embeddings(images, y, descriptor=FunctionTransformer(first_row))
    assert ((embeddings @ means.T).argmax(axis=1)[1:11] == np.arange(1, 11)).all()


@pytest.mark.parametrize(
    "given", [{}, {"classifier": NearestCentroid()}, {"confusions": np.eye(12) + 1}]
)
def test_a_network_sees_a_sample(network, monkeypatch, given):
    monkeypatch.setattr(_descriptors, "_MAX_NETWORK_IMAGES", 50)
    found = study(*data(), **OPTIONS, **given)
    assert found.summary.n_images == 72
    assert "the findings rest on 72 of 108 images" in " ".join(found.notes)
    assert (found.summary.accuracy == found.accuracy) == bool(given)


def test_classes_go_by_the_users_names():
    found = by_gist()
    for records in *found.prototypes.values(), *found.summary.prototypes.values():
        assert all((r["name"] in NAMES) == (r["n_classes"] == 1) for r in records)
    assert [len(records) for records in found.summary.prototypes.values()] == [5, 5]
    assert "concept" not in " ".join(found.findings)
    assert found.senses[0] == {
        "label": NAMES[0], "synset": "concept0", "parent": "group0", "definition": "",
    }  # fmt: skip
