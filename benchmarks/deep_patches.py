"""What `n_patches` and a larger model do to the accuracy with labels. `speed_deep` has the times.

Each cell is pair AUC / MAP@R in percent, on up to 240 images of each of the seven sets.
"""

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_for_pairs

from ._network import MODEL, halves, scores
from ._sets import SETS, load_set

SETTINGS = [(MODEL, 64), (MODEL, 100), (MODEL, 176), (MODEL, 256), ("facebook/dinov2-base", 100)]


def accuracy(model, name):
    X, y, _ = load_set(name)
    rows = sample_for_pairs(y, 240)
    return scores(halves(model, X[rows], np.unique(y[rows], return_inverse=True)[1]))


def run():
    form = "{:.1f} / {:.1f}".format
    for name, n_patches in SETTINGS:
        model = sv.DeepDistance(model=name, n_patches=n_patches)
        figures = np.array([accuracy(model, each) for each in SETS])
        yield {
            "`model`": name.removeprefix("facebook/"),
            "`n_patches`": n_patches,
            "Mean AUC / MAP@R": form(*figures.mean(axis=0)),
            "Worst": form(*figures.min(axis=0)),
            "Birds": form(*figures[SETS.index("birds")]),
        }
