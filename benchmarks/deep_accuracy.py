"""DeepDistance beside plain DINOv2-small and the cosine, on classes that it was not fitted on.

Each cell is pair AUC / MAP@R in percent. The margin is two standard errors of the AUC's gain with
labels, by a jackknife over the scored classes.
"""

import numpy as np

import sklearn_semvis as sv
from tests import real_data

from ._network import DOMAINS, auc, domain, halves, plain_halves, scores

COLUMNS = "Plain cosine", "With labels", "Without labels"


def first_of_each(data, per_class):
    codes = np.unique(data.target, return_inverse=True)[1]
    rows = np.concatenate([np.flatnonzero(codes == c)[:per_class] for c in range(codes.max() + 1)])
    return data.images[rows], codes[rows]


def others():
    yield "sketches", *domain("sketches")
    yield "Caltech-101", *first_of_each(sv.datasets.load_image_folder(real_data.caltech()), 20)
    yield "Fashion-MNIST", *first_of_each(sv.datasets.load_fashion_sample(), 30)
    yield "CIFAR-100", *first_of_each(sv.datasets.load_cifar100(real_data.cifar100()), 10)


def margin(plain, ours):
    variance = 0
    for (theirs, y), (distances, _) in zip(plain, ours, strict=True):
        gains = [auc(distances, y, y != c) - auc(theirs, y, y != c) for c in np.unique(y)]
        variance += (len(gains) - 1) * np.var(gains) / 4
    return 2 * variance**0.5


def measure(X, y):
    plain, model = plain_halves(X, y), sv.DeepDistance()
    ours = [list(halves(model, X, y, labelled)) for labelled in (True, False)]
    return np.array([scores(each) for each in (plain, *ours)]), f"±{margin(plain, ours[0]):.1f}"


def row(name, figures, noise="", form="{:.1f} / {:.1f}"):
    cells = {column: form.format(*pair) for column, pair in zip(COLUMNS, figures, strict=True)}
    return {"Images": name, **cells, "Noise in the AUC's gain": noise}


def run():
    measured = []
    for name in DOMAINS:
        measured.append(measure(*domain(name)))
        yield row(name, *measured[-1])
    mean = np.mean([figures for figures, _ in measured], axis=0)
    yield row("**Mean**", mean)
    lower = 100 * (mean - mean[0]) / (100 - mean[0])
    yield row("**Error lower by**", lower, form="{:.0f}% / {:.0f}%") | {COLUMNS[0]: ""}
    for name, X, y in others():
        yield row(name, *measure(X, y))
