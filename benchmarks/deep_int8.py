"""How far a fitted DeepDistance's distances move on a processor that gets float32 and not int8."""

import numpy as np

import sklearn_semvis as sv

from ._network import auc
from ._sets import SETS, load_set


def distances(model, X, precision):
    rows = sv.DeepDistance(precision=precision).descriptor().transform(X)
    return model.pairwise_distances(rows)


def run():
    for name in SETS:
        X, y, _ = load_set(name)
        model = sv.DeepDistance().fit(X[y % 2 == 0], y[y % 2 == 0])
        X, y = X[y % 2 == 1][::3], y[y % 2 == 1][::3]
        both = [distances(model, X, precision) for precision in ("int8", "float32")]
        change = np.abs(np.subtract(*both))[np.triu_indices(len(X), 1)]
        yield {
            "Images": name,
            "Change in distance: mean": f"{change.mean():.3f}",
            "Largest": f"{change.max():.3f}",
            "AUC %: int8, float32": ", ".join(f"{auc(each, y):.1f}" for each in both),
        }
