"""What the benchmarks of ImageNetClassifier share: its rows, and each class's right concepts."""

import csv
from functools import cache
from pathlib import Path

import numpy as np

import sklearn_semvis as sv
from tests import real_data

from ._sets import load_set

WORDNET = sv.Taxonomy.wordnet()


@cache
def described(name):
    """The classifier's rows of one of the seven sets or of "cifar", and their classes' names."""
    if name == "cifar":
        data = sv.datasets.load_dataset(real_data.cifar100())
        images, labels = data.images, data.target
    else:
        images, codes, names = load_set(name)
        labels = names[codes]
    return sv.ImageNetClassifier(verbose=True).descriptor().transform(images), labels


def senses(name):
    """The right synsets of each class of "caltech" or "cifar". They are model-labelled."""
    if name == "cifar":
        synsets = sv.taxonomy.read_synsets(real_data.DATA / "cifar100-synsets.csv")
        return {label: [synset] for label, synset in synsets.items()}
    with Path(__file__).with_name("caltech101-senses.csv").open() as file:
        return {row["label"]: row["synsets"].split() for row in csv.DictReader(file)}


def judged(answers, labels, right):
    """The shares of answers that are right, and that are also at or below the class."""
    below, above = {}, {}
    for label, synsets in right.items():
        below[label] = {
            *WORDNET.resolve(synsets),
            *(c for s in synsets for c in WORDNET.descendants(s)),
        }
        above[label] = {c for s in synsets for c in WORDNET.ancestors(s)}
    pairs = list(zip(WORDNET.resolve(answers), labels, strict=True))
    is_specific = np.array([answer in below[label] for answer, label in pairs])
    is_broader = np.array([answer in above[label] for answer, label in pairs])
    return np.mean(is_specific | is_broader), np.mean(is_specific)
