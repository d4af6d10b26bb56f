"""FewShotClassifier beside logistic regression on each network's plain rows.

In each draw, half of the classes are known, by a few random examples each. A cell is the accuracy
on their other images, from one example / from five. The peer gets its best `C` for each figure.
The noise is two standard errors over the draws, of the gap between the default and its peer.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression

import sklearn_semvis as sv

from ._accuracy import DEFAULT, FUSED, OTHERS, classes, examples, layers, plain, row, summary
from ._sets import SETS

COLUMNS = "Peer on DINOv2", "Default", "Its top probability", "Peer on SigLIP", "`deep-fused`"


def peer(X, y, draws):
    found = [
        [LogisticRegression(C=C, max_iter=1000).fit(X[a], y[a]).score(X[b], y[b]) for a, b in draws]
        for C in (1, 30, 1000, 30_000)
    ]
    return max(found, key=np.mean)


def ours(name, models, draws):
    """Each draw's accuracy, and its mean top probability."""
    X, y, found = layers(name, models), classes(name), []
    for train, test in draws:
        classifier = sv.FewShotClassifier(sv.DeepDistance(model=models)).fit(X[train], y[train])
        probabilities = classifier.predict_proba(X[test])
        right = classifier.classes_[probabilities.argmax(axis=1)] == y[test]
        found.append([right.mean(), probabilities.max(axis=1).mean()])
    return np.transpose(found)


def measure(name):
    y, found = classes(name), []
    for shots in 1, 5:
        draws = list(examples(y, shots, 10 if y.max() > 20 else 40))  # Few classes vary more.
        dinov2, siglip = (peer(plain(name, model), y, draws) for model in FUSED)
        found.append([dinov2, *ours(name, DEFAULT, draws), siglip, ours(name, FUSED, draws)[0]])
    found = 100 * np.array(found)
    noise = 2 * (found[:, 1] - found[:, 0]).std(axis=1, ddof=1) / found.shape[2] ** 0.5
    figures = found.mean(axis=2).T
    return figures, row(name, COLUMNS, figures, Noise="±{:.1f} / ±{:.1f}".format(*noise))


def run():
    measured, rows = zip(*map(measure, SETS), strict=True)
    yield from rows
    yield from summary(COLUMNS, measured)
    for name in OTHERS:
        yield measure(name)[1]
