"""FewShotClassifier beside logistic regression on plain DINOv2-small rows.

In each of ten draws, half of the classes are known, by a few random examples each. Accuracy is on
their other images. The peer gets the best of three values of `C` for each row of the table.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression

import sklearn_semvis as sv

from ._network import DOMAINS, domain
from .deep_accuracy import others

DRAWS = 10


def draw(X, plain, y, shots, seed):
    rng = np.random.default_rng(seed)
    classes = rng.permutation(y.max() + 1)[: max(4, (y.max() + 1) // 2)]
    train = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:shots] for c in classes])
    known = np.isin(y, classes)
    test = np.setdiff1d(np.flatnonzero(known), train)
    ours = sv.FewShotClassifier(sv.DeepDistance(), unknown_label=-1).fit(X[train], y[train])
    named, probabilities = ours.predict(X) != -1, ours.predict_proba(X[test])
    right = ours.classes_[probabilities.argmax(axis=1)] == y[test]
    peers = (LogisticRegression(C=C).fit(plain[train], y[train]) for C in (1, 100, 10_000))
    figures = [right, probabilities.max(axis=1), named[~known], named[test]]
    return [*map(np.mean, figures), *(peer.score(plain[test], y[test]) for peer in peers)]


def measure(images, y):
    X = sv.DeepDistance().descriptor().transform(images)  # Once, for all draws.
    plain = sv.EmbeddingTransformer(device="cpu").transform(images)
    means = [np.mean([draw(X, plain, y, n, 200 + s) for s in range(DRAWS)], 0) for n in (1, 5)]
    return 100 * np.array([[max(figures[4:]), *figures[:4]] for figures in means])


def row(name, figures):
    one, five = (
        [f"{peer:.1f} → {ours:.1f}", f"{sure:.1f}", f"{unknown:.1f}", f"{known:.1f}"]
        for peer, ours, sure, unknown, known in figures
    )
    titles = "Accuracy: peer → ours", "Mean top probability", "Unknown named", "Known named"
    cells = {title: f"{a} ({b})" for title, a, b in zip(titles, five, one, strict=True)}
    return {"Images": name, **cells}


def run():
    measured = []
    for name in DOMAINS:
        measured.append(measure(*domain(name)))
        yield row(name, measured[-1])
    yield row("**Mean**", np.mean(measured, axis=0))
    for name, X, y in others():
        yield row(name, measure(X, y))
