"""The main methods' pair AUC on each of the seven sets.

A model is fitted on the even classes and scored on the odd, and then the reverse. The pool is the
Tiny ImageNet sample.
"""

import numpy as np

import sklearn_semvis as sv

from ._network import auc, halves
from ._protocol import background
from ._sets import SETS, load_set

METHODS = *sv.recipes.methods_needing("network"), "best", "imagenet-soft", "imagenet-ch", "gist"


def run():
    for method in METHODS:
        model = sv.recipes.make_method(method, background(), n_jobs=-1)
        aucs = [np.mean([auc(*half) for half in halves(model, *load_set(s)[:2])]) for s in SETS]
        figures = {"Mean": np.mean(aucs), "Worst": min(aucs), **dict(zip(SETS, aucs, strict=True))}
        yield {"AUC %": f"`{method}`"} | {name: f"{value:.1f}" for name, value in figures.items()}
