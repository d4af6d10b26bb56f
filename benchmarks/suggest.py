"""How often `Taxonomy.suggest` picks a sense that a data set does not mean.

The senses of Caltech-101 and CIFAR-100 are model-labelled. A Caltech class may have several right
ones, or none. A Tiny ImageNet class is named by the first word of its id.
"""

import numpy as np

import sklearn_semvis as sv
from tests import real_data

from ._imagenet import senses


def data_sets(wordnet):
    """Each set's images, then the name and the right synsets of each class, in sorted order."""
    caltech = sv.datasets.load_image_folder(real_data.caltech())
    yield "Caltech-101", caltech, sorted(senses("caltech").items())
    yield (
        "CIFAR-100",
        sv.datasets.load_dataset(real_data.cifar100()),
        sorted(senses("cifar").items()),
    )
    tiny = sv.datasets.load_dataset(real_data.tiny_imagenet())
    classes = [(wordnet.name(c), [wordnet.unique_name(c)]) for c in np.unique(tiny.target)]
    yield "Tiny ImageNet", tiny, classes


def run():
    wordnet = sv.Taxonomy.wordnet()
    for title, data, classes in data_sets(wordnet):
        names = [name for name, _ in classes]
        descriptors = {"With DINOv2": "deep", "With ImageNet": sv.ImageNetClassifier()}
        if title == "Tiny ImageNet":  # The classifier was trained on its pictures.
            del descriptors["With ImageNet"]
        visuals = {
            source: sv.experiments.class_embeddings(data.images, data.target, descriptor=each)
            for source, each in descriptors.items()
        }
        first = {n: wordnet.unique_name(wordnet.senses(n)[0]) for n in names if wordnet.senses(n)}
        row = {
            "Data set": f"{title}, {len(names)} names",
            "The first sense": sum(first.get(n) not in ok for n, ok in classes),
        }
        for source, visual in ({"By name": None} | visuals).items():
            proposed = wordnet.suggest(names, visual=visual)
            wrong = {name for name, right in classes if proposed.get(name) not in right}
            row[source] = (
                f"{len(wrong)} ({len(wrong - proposed.unsure.keys())} / {len(proposed.unsure)})"
            )
        yield row
