"""FewShotClassifier beside logistic regression on each network's plain rows.

In each draw, half of the classes are known, by a few random examples each. A cell is the accuracy
on their other images, from one example / from five. The peer gets its best `C` for each figure.
The noise is two standard errors over the draws, of the gap between the default and its peer.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression

import sklearn_semvis as sv
from sklearn_semvis.distances import fit_model
from sklearn_semvis.model_selection import ClassLabels
from sklearn_semvis.tasks._few_shot import _ClassMeans

from ._accuracy import DEFAULT, FUSED, classes, examples, layers, plain, row, summary
from ._sets import SETS

COLUMNS = "Peer on DINOv2", "Default", "Its top probability", "Peer on SigLIP", "`deep-fused`"
STRENGTHS = 1, 30, 1000, 30_000


def peer(X, y, draws):
    found = []
    for a, b in draws:
        rows = X @ np.linalg.qr(X[a].T)[0]  # The weights lie in this span, where a fit is quicker.
        fits = (LogisticRegression(C=C, max_iter=1000).fit(rows[a], y[a]) for C in STRENGTHS)
        found.append([fit.score(rows[b], y[b]) for fit in fits])
    return max(np.transpose(found), key=np.mean)


def fused(name, draws):
    """Each draw's accuracy. It needs no calibration, which takes most of a fit's time."""
    X, y, model = layers(name, FUSED), classes(name), sv.DeepDistance(model=FUSED)
    for train, test in draws:
        names, codes = np.unique(y[train], return_inverse=True)
        fitted = fit_model(model, X[train], ClassLabels(codes), as_fold=True).model
        distances = _ClassMeans(fitted, X[train], codes).distances(X[test])
        yield np.mean(names[distances.argmin(axis=1)] == y[test])


def ours(name, draws):
    """Each draw's accuracy, and its mean top probability."""
    X, y, found = layers(name, DEFAULT), classes(name), []
    for train, test in draws:
        classifier = sv.FewShotClassifier(sv.DeepDistance()).fit(X[train], y[train])
        probabilities = classifier.predict_proba(X[test])
        right = classifier.classes_[probabilities.argmax(axis=1)] == y[test]
        found.append([right.mean(), probabilities.max(axis=1).mean()])
    return np.transpose(found)


def measure(name):
    y, found = classes(name), []
    for shots in 1, 5:
        draws = list(examples(y, shots, 6 if y.max() > 20 else 20))  # Few classes vary more.
        dinov2, siglip = (peer(plain(name, model), y, draws) for model in FUSED)
        found.append([dinov2, *ours(name, draws), siglip, [*fused(name, draws)]])
    found = 100 * np.array(found)
    noise = 2 * (found[:, 1] - found[:, 0]).std(axis=1, ddof=1) / found.shape[2] ** 0.5
    figures = found.mean(axis=2).T
    return figures, row(name, COLUMNS, figures, Noise="±{:.1f} / ±{:.1f}".format(*noise))


def run():
    measured = []
    for figures, cells in map(measure, SETS):
        measured.append(figures)
        yield cells
    yield from summary(COLUMNS, measured)
