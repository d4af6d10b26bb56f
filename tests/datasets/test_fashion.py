import csv

import numpy as np
import pytest

from sklearn_semvis import Taxonomy
from sklearn_semvis.datasets import load_fashion_sample
from sklearn_semvis.datasets._bunch import PACKAGE_DATA


def test_sample_is_small_balanced_and_credited():
    sample = load_fashion_sample()
    assert (PACKAGE_DATA / "fashion-sample.npz").stat().st_size < 1.5e6
    assert np.unique(sample.target, return_counts=True)[1].tolist() == [30] * 10
    assert np.unique(sample.background_target, return_counts=True)[1].tolist() == [270] * 10
    assert not set(map(bytes, sample.images)) & set(map(bytes, sample.background_images))
    assert "Zalando" in sample.DESCR
    assert "Permission is hereby granted" in sample.DESCR


def test_names_belong_to_their_images():
    sample = load_fashion_sample()
    ink = {name: sample.images[sample.target == name].mean(0) for name in sample.target_names}
    assert min(ink, key=lambda name: ink[name][:, :8].sum()) == "trouser"
    assert min(ink, key=lambda name: ink[name][:8].sum()) == "sneaker"


@pytest.mark.parametrize("table", ["fashion-synsets.csv", "cifar100-synsets.csv"])
def test_synset_names_and_ids_agree_with_wordnet(table):
    rows = list(csv.DictReader((PACKAGE_DATA / table).read_text("utf-8").splitlines()))
    assert Taxonomy.wordnet().resolve([row["synset"] for row in rows]) == [r["wnid"] for r in rows]
