"""The main methods' pair AUC on each domain.

A model is fitted on the even classes and scored on the odd, and then the reverse. The pool is the
Tiny ImageNet sample.
"""

import numpy as np

import sklearn_semvis as sv

from ._network import DOMAINS, auc, domain, halves
from ._protocol import background

METHODS = "deep-learned", "deep", "best", "imagenet-soft", "imagenet-ch", "gist"


def run():
    names = [*DOMAINS, "sketches"]
    for method in METHODS:
        model = sv.recipes.make_method(method, background(), n_jobs=-1)
        aucs = [np.mean([auc(*half) for half in halves(model, *domain(name))]) for name in names]
        figures = {"Mean": np.mean(aucs), "Worst": min(aucs), **dict(zip(names, aucs, strict=True))}
        yield {"AUC %": f"`{method}`"} | {name: f"{value:.1f}" for name, value in figures.items()}
