"""`imagenet-21k` on the seven sets: fitted on the even classes, scored on the odd, and the reverse.

The last row is the share of images for which `explain` says that the network does not know.
"""

import numpy as np

import sklearn_semvis as sv

from ._imagenet import described
from ._network import auc, halves
from ._sets import SETS


def pair_auc(name, labelled, adapt):
    X, labels = described(name)
    model = sv.ImageNetDistance(classifier=sv.ImageNetClassifier(), adapt=adapt)
    y = np.unique(labels, return_inverse=True)[1]
    return np.mean([auc(*half) for half in halves(model, X, y, labelled)])


def unknown(name):
    X = described(name)[0][::5]
    model = sv.recipes.make_method("imagenet-21k").fit(X[:2])
    shown = [model.explain(a, b).shows for a, b in zip(X[::2], X[1::2], strict=False)]
    return 100 * np.mean(np.equal(shown, None))


def row(title, values, worst):
    figures = {"Mean": np.mean(values), "Worst": worst, **dict(zip(SETS, values, strict=True))}
    return {"%": title} | {name: "" if v is None else f"{v:.1f}" for name, v in figures.items()}


def run():
    for title, *options in [
        ("AUC, with labels", True, True),
        ("AUC, without", False, True),
        ("AUC, `adapt=False`", False, False),
    ]:
        aucs = [pair_auc(name, *options) for name in SETS]
        yield row(title, aucs, min(aucs))
    yield row("“Does not know”", [unknown(name) for name in SETS], None)
