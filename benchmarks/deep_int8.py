"""How far a fitted DeepDistance's distances move on a processor that gets float32 and not int8."""

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis.descriptors import LayerTransformer

from ._network import DOMAINS, auc, domain


def distances(model, X, int8):
    rows = LayerTransformer(precision="int8" if int8 else "float32").transform(X)
    return model.pairwise_distances(rows)


def run():
    for name in [*DOMAINS, "sketches"]:
        X, y = domain(name)
        model = sv.DeepDistance().fit(X[y % 2 == 0], y[y % 2 == 0])
        X, y = X[y % 2 == 1][::3], y[y % 2 == 1][::3]
        both = [distances(model, X, int8) for int8 in (True, False)]
        change = np.abs(np.subtract(*both))[np.triu_indices(len(X), 1)]
        yield {
            "Images": name,
            "Change in distance: mean": f"{change.mean():.3f}",
            "Largest": f"{change.max():.3f}",
            "AUC %: int8, float32": ", ".join(f"{auc(each, y):.1f}" for each in both),
        }
