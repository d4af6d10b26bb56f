"""Try other values of the whitened distances' constants, one at a time, on four of the seven sets.

Run it as `python -m scripts.whitening_constants`. Each line gives the change in seven figures, in
points, as means over those sets and over the default and `deep-fused`. A constant's first value
switches its term off. A term stays if that costs a third of a point in some figure, and a value
stays unless another gains as much in one figure and loses less than that in every other. More
rounds do gain, but a fit would be slower.
"""

from unittest.mock import patch

import numpy as np

import sklearn_semvis as sv
from benchmarks._accuracy import DEFAULT, FUSED, classes, examples, layers
from benchmarks._network import scores
from sklearn_semvis.distances import _whitened

TUNED_ON = "birds", "grocery", "satellite", "sketches"
TRIED = {
    "_MEAN_SHRINKAGE": (0, 1),
    "_N_NEIGHBOURS": (0, 4, 12),
    "_N_ROUNDS": (1, 2, 5),
    "_NEIGHBOUR_POWER": (0, 2, 8),
    "_NEAR": (0.5, 0.8),
    "_SHRINKAGE_PER_MISSING": (0, 3, 6),
    "_LEAST_SHARE": (1, 0.2),
    "_CROWD": (0.15, 0.4),
    "_POOLED_PRIOR": (1, 6),
    "_AGREEMENT_POWER": (0, 2, 5),
    "_TRANSITIVITY_POWER": (0, 4, 16),
    "_BETWEEN_GAIN": (0, 1),
    "_PRIOR_CLASSES": (0.01, 3, 15),
}
FIGURES = "AUC", "MAP@R", "no labels: MAP@R", "own images: MAP@R", "one example"
FIGURES += "three of each: MAP@R", "one large class: AUC"


def measure(name, models):
    X, y, found = layers(name, models), classes(name), [[], [], []]

    def rows(train, labels):  # A threshold would take most of the time.
        return sv.DeepDistance(model=models)._fit_fold(X[train], labels).transform(X)

    for train in (y % 2 == 0, y % 2 == 1):
        labelled, unlabelled = rows(train, y[train]), rows(train, None)
        cases = (labelled, ~train), (unlabelled, ~train), (unlabelled, train)
        for results, (Z, scored) in zip(found, cases, strict=True):
            results.append((1 - Z[scored] @ Z[scored].T, y[scored]))
    right = []
    for train, test in examples(y, 1, 6 if y.max() > 20 else 30):
        Z = rows(train, y[train])
        right.append(np.mean(y[train][np.argmax(Z[test] @ Z[train].T, axis=1)] == y[test]))
    places = np.array([np.sum(y[:n] == y[n]) for n in range(len(y))])
    small, large = [], []
    for first in range(4):
        three = places // 3 == first % 3
        for results, own in (small, three), (large, (y == first) | (three & (y < 7))):
            Z = rows(own, None)[own]
            results.append((1 - Z @ Z.T, y[own]))
    usual = [*scores(found[0]), scores(found[1])[1], scores(found[2])[1], 100 * np.mean(right)]
    return [*usual, scores(small)[1], scores(large)[0]]


def means():
    return np.mean([measure(name, m) for name in TUNED_ON for m in (DEFAULT, FUSED)], axis=0)


if __name__ == "__main__":
    usual = means()
    print(dict(zip(FIGURES, usual.round(1).tolist(), strict=True)))
    for constant, values in TRIED.items():
        for value in values:
            with patch.object(_whitened, constant, value):
                changes = " ".join(f"{change:+6.2f}" for change in means() - usual)
            print(f"{constant:>20} {value:>5} for {getattr(_whitened, constant):<4}", changes)
