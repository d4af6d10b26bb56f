"""3-NN accuracy after our LMNN and metric-learn's, both at their defaults, on the same folds."""

import numpy as np
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import sklearn_semvis as sv

from ._learners import metric_learn_lmnn

MAPS = {
    "Euclidean": lambda X, y: np.eye(X.shape[1]),
    "metric-learn": lambda X, y: metric_learn_lmnn(X, y)[0],
    "`LMNN()`": lambda X, y: sv.LMNN().fit(X, y).components_,
}


def accuracy(learn, X, y, n_folds):
    scores = []
    for train, test in StratifiedKFold(n_folds, shuffle=True, random_state=0).split(X, y):
        mapped = X @ learn(X[train], y[train]).T
        scores.append(
            KNeighborsClassifier(3).fit(mapped[train], y[train]).score(mapped[test], y[test])
        )
    return f"{100 * np.mean(scores):.1f}"


def run():
    wine, classes = load_wine(return_X_y=True)
    for name, X, y, n_folds in [
        ("Wine", wine, classes, 5),
        ("Wine, standardised", scale(wine), classes, 5),
        ("Digits", *load_digits(return_X_y=True), 2),
    ]:
        scores = {method: accuracy(learn, X, y, n_folds) for method, learn in MAPS.items()}
        yield {"3-NN accuracy, %": f"{name}, {n_folds} folds", **scores}
