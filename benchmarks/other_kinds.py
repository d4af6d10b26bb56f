"""Whether unseen classes get a verdict, and other kinds of image do not get a wrong one.

`DeepDistance` is fitted on the images of half of a set's classes, at a false-positive rate of 5%,
twice over. It is asked about 100 single pairs of the other classes, about each of those classes by
itself, and about 100 different-class pairs of each of the eleven other kinds. A kind is safe if it
is refused, or at most 15% of those pairs are accepted.
"""

import numpy as np
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_for_pairs
from sklearn_semvis.model_selection import ClassLabels
from tests import real_data

from ._kinds import UNTUNED, load_kind, some_classes
from ._sets import SETS, load_set

KINDS = SETS + UNTUNED


def accepted(model, X, Y):
    """The share of pairs that are called the same, or NaN if they are refused."""
    try:
        return sv.same_category(model, X, Y).mean()
    except sv.distances.NoVerdictError:
        return np.nan


def fits(model, X, y):
    for seed in 100, 101:
        known = some_classes(y, max(4, (y.max() + 1) // 2), seed)
        train = np.flatnonzero(known)[sample_for_pairs(y[known], 400)]
        yield model.fit(X[train], y[train]), known


def measure(model, name, data):
    (X, y), rng, single, classes, unsafe = data[name], np.random.default_rng(0), [], [], []
    for fitted, known in fits(model, X, y):
        single += [
            accepted(fitted, *X[rng.choice(np.flatnonzero(~known), (2, 1))]) for _ in range(50)
        ]
        classes += [accepted(fitted, X[y == c], X[y == c][::-1]) for c in np.unique(y[~known])]
        classes.append(accepted(fitted, X[~known], X[~known][::-1]))
        for other in (kind for kind in KINDS if kind != name):
            rows = sample_for_pairs(data[other][1], 60)
            pairs = ClassLabels(data[other][1][rows]).pairs(200, rng)
            sides = (
                data[other][0][rows[side[~pairs.same][:100]]] for side in (pairs.left, pairs.right)
            )
            unsafe += [other] * bool(accepted(fitted, *sides) > 0.15)
    refused = (f"{np.isnan(found).sum()} of {len(found)}" for found in (single, classes))
    return *refused, f"{22 - len(unsafe)} of 22", ", ".join(dict.fromkeys(unsafe))


def shelf_and_catalogue():
    X, y, names = load_set("grocery")
    catalogue = sv.datasets.load_image_folder(real_data.shop() / "catalogue")
    studio = dict(zip(catalogue.target, catalogue.images, strict=True))
    for model, known in fits(sv.DeepDistance(), X, y):
        shelf, pictures = X[~known], [studio[name] for name in names[y[~known]]]
        alone = [
            sv.compare([a], [b], model).verdict[0] for a, b in zip(shelf, pictures, strict=True)
        ]
        together = sv.compare(shelf, pictures, model).verdict.tolist()
        counts = together.count("different"), alone.count("different"), len(shelf)
        print("Shelf and catalogue, 'different' together, one by one, of:", *counts)


def run():
    data = {name: load_kind(name) for name in KINDS}
    deep = sv.DeepDistance(false_positive_rate=0.05)
    gist = make_pipeline(sv.GISTTransformer(), sv.DirectDistance(false_positive_rate=0.05))
    titles = "Single pairs refused", "Classes refused", "Other kinds that are safe", "Not safe"
    shelf_and_catalogue()
    for name in KINDS:
        row = {"Fitted on": name, **dict(zip(titles, measure(deep, name, data), strict=True))}
        single, _, safe, _ = measure(gist, name, data)
        yield row | {"`gist`: single pairs refused": single, "`gist`: safe": safe}
