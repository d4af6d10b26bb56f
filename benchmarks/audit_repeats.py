"""The accuracy of a nearest neighbour on shelf photos with many repeat shots, under three splits.

The rows are plain DINOv2's. Five-fold splits of the training photos are drawn ten times, and the
test photos are of other occasions. The limits for repeat shots were chosen on these photos.
"""

import numpy as np
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import sklearn_semvis as sv
from tests import real_data

from . import _audit


def run():
    data = sv.datasets.load_splits(real_data.shop() / "repeats")
    X, y, train = _audit.plain_rows(data.images), data.target, data.splits == "train"
    model = KNeighborsClassifier(1, metric="cosine")

    def accuracy(groups):
        folds = (GroupKFold(5, shuffle=True, random_state=seed) for seed in range(10))
        return np.mean(
            [cross_val_score(model, X[train], y[train], groups=groups, cv=cv) for cv in folds]
        )

    groups = sv.near_duplicate_groups(data.images[train], n_jobs=-1)
    true = model.fit(X[train], y[train]).score(X[~train], y[~train])
    yield {
        "A random split": f"{accuracy(np.arange(train.sum())):.1%}",
        "A split by group": f"{accuracy(groups):.1%}",
        "Photos of other occasions": f"{true:.1%}",
    }
