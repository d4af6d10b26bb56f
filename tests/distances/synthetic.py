"""Small labelled feature sets with a known structure."""

import numpy as np

from sklearn_semvis.metrics import all_pairs


def classes_in_noise(seed=0, n_classes=8, per_class=8, n_noise=6, signed=False):
    """Three features that tell the class, then ``n_noise`` larger ones that do not."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_classes * per_class) % n_classes
    signal = rng.normal(size=(n_classes, 3))[y] + 0.3 * rng.normal(size=(len(y), 3))
    X = np.hstack([signal, 2 * rng.normal(size=(len(y), n_noise))])
    return (X if signed else np.exp(X / 4)), y


def pairs_of(X, y):
    """All pairs of rows, as ``PairClassifier`` takes them, and their labels."""
    left, right = np.triu_indices(len(y), 1)
    return np.stack([X[left], X[right]], axis=1), (y[left] == y[right]).astype(int)


def error_rates(model, X, y):
    """The shares of missed positive pairs and of accepted negative ones."""
    same, distances = all_pairs(model.pairwise_distances(X), y)
    called = distances <= model.threshold_
    return np.mean(~called[same]), np.mean(called[~same])
