"""Accuracy on the other images from two labels a class on average, by the default / `deep-fused`.

Ours are chosen by `select_images`, and spread. The peer labels k-means' central images and fits
logistic regression at its best `C`, on plain DINOv2 rows and on ours. For uneven classes and
strays, the distance stays as it was fitted on the whole set, and a stray that is
asked about gets no label. The constants were chosen on birds, satellite and scenes.
"""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

import sklearn_semvis as sv

from ._accuracy import DEFAULT, FUSED, classes, layers, plain, row
from ._labelling import fitted, judged, uneven, with_strays
from ._sets import SETS

COLUMNS = "Peer", "Peer on our rows", "Ours", "Right at 90%", "Uneven: peer", "Uneven", "Strays"
COSINE = sv.DirectDistance("cosine")


def peer(X, y, seed=0):
    distances = KMeans(2 * (y.max() + 1), random_state=seed).fit_transform(X)
    asked = np.unique(distances.argmin(axis=0))
    models = (LogisticRegression(C=C).fit(X[asked], y[asked]) for C in (30, 1000))
    return 100 * max(each.score(np.delete(X, asked, 0), np.delete(y, asked)) for each in models)


def ours(rows, y, model=COSINE, X=None):
    """``rows`` are those that ``model`` gives for ``X`` after a fit without labels."""
    X, given = rows if X is None else X, np.full(len(y), -1)
    asked = sv.select_images(rows, 2 * (y.max() + 1), model=COSINE)
    given[asked] = y[asked]
    classifier = sv.FewShotClassifier(model).fit(X, given)
    return judged(classifier, np.delete(X, asked, 0), np.delete(y, asked))


def measure(name):
    y, found, draws = classes(name), [], [uneven(classes(name), seed) for seed in range(3)]
    for models in DEFAULT, FUSED:
        X, y_all = with_strays(name, models)
        all_rows = fitted(name, models).transform(X)
        rows = all_rows[: len(y)]
        whole = ours(rows, y, sv.DeepDistance(model=models), layers(name, models))
        few = np.mean([ours(rows[some], y[some])[0] for some in draws])
        found.append([peer(rows, y), *whole[:2], few, ours(all_rows, y_all)[0]])
    X, found = plain(name, DEFAULT[0]), np.transpose(found)
    theirs = np.mean([peer(X, y, seed) for seed in range(3)])
    return [theirs, *found[:3], np.mean([peer(X[some], y[some]) for some in draws]), *found[3:]]


def run():
    measured = []
    for name in SETS:
        measured.append(measure(name))
        yield row(name, COLUMNS, measured[-1])
    columns = list(zip(*measured, strict=True))
    for title, summarise in ("**Mean**", np.mean), ("**Worst**", np.min):
        yield row(title, COLUMNS, [summarise(column, axis=0) for column in columns])
