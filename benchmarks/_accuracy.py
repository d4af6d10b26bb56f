"""What the tables of the whitened distances share: each set's rows, draws, noise and summaries."""

from functools import cache

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis._utils import unit_rows

from ._kinds import load_kind
from ._network import MODEL, SIGLIP, auc

DEFAULT, FUSED = (MODEL,), (MODEL, SIGLIP)
OTHERS = {"cifar": "CIFAR-100", "fashion": "Fashion-MNIST"}


@cache
def classes(name):
    return load_kind(name)[1]


@cache
def _layers(name, model):
    return sv.DeepDistance(model=model).descriptor().transform(load_kind(name)[0])


def layers(name, models):
    """The rows that `DeepDistance(model=models)` takes in place of a set's images."""
    return np.hstack([_layers(name, model) for model in models])


@cache
def plain(name, model):
    """A network's own embedding. SigLIP's is in int8, which is as accurate and much quicker."""
    if model == SIGLIP:
        return _layers(name, model)[:, :768]
    return unit_rows(sv.EmbeddingTransformer(model).transform(load_kind(name)[0]))


def own_halves(model, X, y):
    """Distances and classes of the odd and of the even classes, each after a fit on its images."""
    for half in (y % 2 == 1, y % 2 == 0):
        yield model.fit(X[half]).pairwise_distances(X[half]), y[half]


def examples(y, shots, n_draws):
    """Random draws of a few examples from half of the classes, and their other images."""
    for seed in range(n_draws):
        rng = np.random.default_rng(200 + seed)
        known = rng.permutation(y.max() + 1)[: max(4, (y.max() + 1) // 2)]
        train = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:shots] for c in known])
        yield train, np.setdiff1d(np.flatnonzero(np.isin(y, known)), train)


def auc_noise(first, second):
    """Two standard errors of the gap in AUC between two models, by a jackknife over classes."""
    variance = 0
    for (theirs, y), (ours, _) in zip(first, second, strict=True):
        gaps = [auc(ours, y, y != c) - auc(theirs, y, y != c) for c in np.unique(y)]
        variance += (len(gaps) - 1) * np.var(gaps) / 4
    return 2 * variance**0.5


def row(name, columns, figures, **others):
    cells = (" / ".join(f"{value:.1f}" for value in np.atleast_1d(cell)) for cell in figures)
    return {"Images": OTHERS.get(name, name), **dict(zip(columns, cells, strict=True)), **others}


def summary(columns, measured):
    yield row("**Mean**", columns, np.mean(measured, axis=0))
    yield row("**Worst**", columns, np.min(measured, axis=0))
