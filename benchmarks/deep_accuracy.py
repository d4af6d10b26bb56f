"""DeepDistance beside each network's plain cosine, on classes that it was not fitted on.

Each cell is pair AUC / MAP@R in percent. The noise is that of the AUC: between the default with
labels and plain DINOv2, and between `deep-fused` and the better of its networks alone.
"""

import numpy as np

import sklearn_semvis as sv

from ._accuracy import DEFAULT, FUSED, OTHERS, auc_noise, classes, layers, plain, row, summary
from ._network import SIGLIP, halves, scores
from ._sets import SETS

FITS = {
    "Default": (DEFAULT, True),
    "Default, no labels": (DEFAULT, False),
    "SigLIP alone": ((SIGLIP,), True),
    "`deep-fused`": (FUSED, True),
    "`deep-fused`, no labels": (FUSED, False),
}
COLUMNS = "Plain DINOv2", "Plain SigLIP", *FITS


def uneven(y):
    """A mask that keeps all of every fifth class, and two images of each other."""
    places = np.array([np.sum(y[:n] == y[n]) for n in range(len(y))])
    return (np.unique(y, return_inverse=True)[1] % 5 == 0) | (places < 2)


def uneven_halves(model, X, y, labelled):
    for half in (y % 2 == 0, y % 2 == 1):
        train = np.flatnonzero(half)[uneven(y[half])]
        model.fit(X[train], y[train] if labelled else None)
        yield model.pairwise_distances(X[~half]), y[~half]


def measure(name, protocol=halves):
    y = classes(name)
    found = [list(halves(sv.DirectDistance("cosine"), plain(name, each), y)) for each in FUSED]
    for models, labelled in FITS.values():
        model = sv.DeepDistance(model=models)
        found.append(list(protocol(model, layers(name, models), y, labelled)))
    return found


def with_noise(name):
    dinov2, _, default, _, siglip, fused, _ = found = measure(name)
    alone = max(default, siglip, key=lambda each: scores(each)[0])
    figures = list(map(scores, found))
    noise = f"±{auc_noise(dinov2, default):.1f}, ±{auc_noise(alone, fused):.1f}"
    return figures, row(name, COLUMNS, figures, Noise=noise)


def run():
    measured, rows = zip(*map(with_noise, SETS), strict=True)
    yield from rows
    yield from summary(COLUMNS, measured)
    figures = [list(map(scores, measure(name, uneven_halves))) for name in SETS]
    yield row("Mean, fitted on uneven classes", COLUMNS, np.mean(figures, axis=0))
    for name in OTHERS:
        yield with_noise(name)[1]
