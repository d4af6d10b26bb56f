"""What the tables of labelling share: each set's distance without labels, and harder cases."""

from functools import cache

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis.distances import fit_model

from ._accuracy import classes, layers


@cache
def fitted(name, models):
    return fit_model(sv.DeepDistance(model=models), layers(name, models), None, as_fold=True).model


def with_strays(name, models):
    """A set's layers and then a ninth as many of another set's, whose class is -1."""
    y, others = classes(name), layers("scenes" if name == "caltech" else "caltech", models)
    strays = others[np.random.default_rng(0).permutation(len(others))[: len(y) // 9]]
    return np.vstack([layers(name, models), strays]), np.r_[y, [-1] * len(strays)]


def uneven(y, seed):
    """The positions of a part of each class, from all of it down to a twentieth, or two images."""
    rng = np.random.default_rng(seed)
    shares = rng.permutation(np.geomspace(1, 0.05, y.max() + 1))
    members = (rng.permutation(np.flatnonzero(y == c)) for c in range(y.max() + 1))
    return np.concatenate(
        [
            each[: max(2, int(share * len(each)))]
            for each, share in zip(members, shares, strict=True)
        ]
    )


def judged(classifier, X, y):
    """The accuracy, and that of the labels with a probability of 90% or more."""
    chances = classifier.predict_proba(X)
    right, sure = classifier.classes_[chances.argmax(axis=1)] == y, chances.max(axis=1) >= 0.9
    return 100 * np.array([right[y >= 0].mean(), right[sure].mean() if sure.any() else np.nan])
