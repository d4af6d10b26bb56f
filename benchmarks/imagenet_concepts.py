"""ImageNetClassifier's concepts: naming Caltech-101's images, and finding broad nouns in CIFAR-100.

A name is right if it is the class, or above or below it. Some classes, such as faces and dollar
bills, have no category in ImageNet. Where `fit` gets labels, they are those of every other image,
and the rest are scored.
"""

import numpy as np
from sklearn.metrics import average_precision_score

import sklearn_semvis as sv

from ._imagenet import WORDNET, described, judged, senses

NOUNS = "animal", "mammal", "reptile", "insect", "edible_fruit", "vehicle", "furniture"


def named(title, right):
    X, y = described("caltech")
    kept = np.isin(y, list(right))
    X, y, mapping = X[kept], y[kept], {label: synsets[0] for label, synsets in right.items()}
    model = sv.TaxonomyClassifier(sv.ImageNetClassifier(), confidence=0.9, mapping=mapping)
    results = {
        "no data": judged(model.fit().predict(X), y, right),
        "labels": judged(model.fit(X[::2], y[::2]).predict(X[1::2]), y[1::2], right),
    }
    for given, shares in results.items():
        task = f"Naming {title} at a confidence of 0.9, from {given}: right (and as specific)"
        yield {"Task": task, "%": "{:.1f} ({:.1f})".format(*np.multiply(100, shares))}


def run():
    right = {label: synsets for label, synsets in senses("caltech").items() if synsets}
    yield from named(f"{len(right)} classes of Caltech-101", right)
    known = set(WORDNET.subgraph(sv.taxonomy.imagenet_categories()))
    right = {label: each for label, each in right.items() if known & {*WORDNET.resolve(each)}}
    yield from named(f"the {len(right)} that ImageNet has", right)

    (X, y), nouns = described("cifar"), WORDNET.resolve([f"{noun}.n.01" for noun in NOUNS])
    mapping = {label: synsets[0] for label, synsets in senses("cifar").items()}
    columns = [list(WORDNET).index(noun) for noun in nouns]
    truth = WORDNET.ancestor_matrix(y, mapping)[:, columns].toarray()
    score = average_precision_score(truth, sv.ImageNetClassifier().concept_proba(X, nouns))
    task = "Finding seven nouns, such as `reptile`, in CIFAR-100: mean average precision"
    yield {"Task": task, "%": f"{100 * score:.1f}"}
