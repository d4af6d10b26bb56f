"""How often `Taxonomy.suggest` picks a sense that a data set does not mean.

The senses of Caltech-101 and CIFAR-100 are model-labelled. A Caltech class may have several right
ones, or none. A Tiny ImageNet class is named by the first word of its id.
"""

import csv
from pathlib import Path

import numpy as np

import sklearn_semvis as sv
from tests import real_data


def data_sets(wordnet):
    """Each set's images, then the name and the right synsets of each class, in sorted order."""
    with Path(__file__).with_name("caltech101-senses.csv").open() as file:
        senses = {row["label"]: row["synsets"].split() for row in csv.DictReader(file)}
    yield "Caltech-101", sv.datasets.load_image_folder(real_data.caltech()), sorted(senses.items())
    synsets = sv.taxonomy.read_synsets(real_data.DATA / "cifar100-synsets.csv")
    classes = [(name, [synsets[name]]) for name in sorted(synsets)]
    yield "CIFAR-100", sv.datasets.load_dataset(real_data.cifar100()), classes
    tiny = sv.datasets.load_dataset(real_data.tiny_imagenet())
    classes = [(wordnet.name(c), [wordnet.unique_name(c)]) for c in np.unique(tiny.target)]
    yield "Tiny ImageNet", tiny, classes


def run():
    wordnet = sv.Taxonomy.wordnet()
    for title, data, classes in data_sets(wordnet):
        names = [name for name, _ in classes]
        means = sv.experiments.class_embeddings(
            data.images, data.target, descriptor="deep", n_jobs=2
        )
        first = {n: wordnet.unique_name(wordnet.senses(n)[0]) for n in names if wordnet.senses(n)}
        row = {
            "Data set": f"{title}, {len(names)} names",
            "The first sense is wrong or absent": sum(first.get(n) not in ok for n, ok in classes),
        }
        for source, visual in ("By name", None), ("With DINOv2", means):
            proposed = wordnet.suggest(names, visual=visual)
            wrong = {name for name, right in classes if proposed.get(name) not in right}
            row[f"{source}: wrong (not marked unsure)"] = (
                f"{len(wrong)} ({len(wrong - proposed.unsure.keys())})"
            )
            row[f"{source}: unsure"] = len(proposed.unsure)
        yield row
