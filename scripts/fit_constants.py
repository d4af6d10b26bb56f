"""Fit the constants in sklearn_semvis/distances/_calibration/, and print them.

Run it as `python -m scripts.fit_constants [PART ...]`. It uses the seven sets. The five other kinds
in benchmarks/_kinds.py are left out, so that the benchmarks can report on them.
"""

import sys
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.stats import sem

import sklearn_semvis as sv
from benchmarks._kinds import described, some_classes
from benchmarks._sets import SETS
from benchmarks.unknown_images import draws, named
from sklearn_semvis._utils import sample_for_pairs
from sklearn_semvis.descriptors import StoredLayers
from sklearn_semvis.distances._calibration import (
    _familiarity,
    _nearest_class,
    _threshold,
    _two_images,
)
from sklearn_semvis.model_selection import ClassLabels

CONFIDENT_MISTAKE_COST = 4  # Beside the logarithmic loss.
ASKED, ACCEPTABLE = 0.05, (0.005, 0.1)
TOO_LOOSE_COST = 2  # Such a threshold breaks the stated rate, and one that is too strict does not.


def two_images():
    """The weights with the least loss on balanced pairs, where a wrong verdict costs extra."""
    found, signs = [], []
    for images, _, y in map(described, SETS):
        rows = sample_for_pairs(y, 150)
        pairs = ClassLabels(y[rows]).pairs(560, np.random.default_rng(0))
        sides = images[rows[pairs.left]], images[rows[pairs.right]]
        found.append(_two_images.pair_distances(*sides, StoredLayers("facebook/dinov2-small")))
        signs.append(np.where(pairs.same, 1, -1))

    def loss(weights):
        margins = np.hstack(signs) * _two_images.log_ratios(*np.hstack(found), weights)
        confident = np.logaddexp(0, -margins - np.log(9))
        return np.mean(np.logaddexp(0, -margins) + CONFIDENT_MISTAKE_COST * confident)

    return {"WEIGHTS": minimize(loss, [4, 14, 7, 1.5]).x.round(1).tolist()}


def familiarity():
    """Quantiles of the novelty and the spread of unseen classes, by network rows and by GIST."""
    novelty, spreads = [], []
    for images, layers, y in map(described, SETS):
        looks, gist = _familiarity.appearance(images), sv.GISTTransformer().transform(images)
        views = (layers, looks), (layers, looks[:, :0]), (gist, looks), (gist, looks[:, :0])
        for seed, n_classes, view in product(range(3), {4, 10, max(4, len(set(y)) // 2)}, views):
            if (train := some_classes(y, n_classes, seed)) is None:
                continue
            rows = np.flatnonzero(train)[sample_for_pairs(y[train], _familiarity.N_REFERENCES)]
            traits = _familiarity.Traits(*(part[rows].astype(float) for part in view))
            reference = _familiarity.Reference(traits, y[rows])
            for label in np.unique(y[~train])[:20]:
                found = reference.measure(_familiarity.Traits(*(part[y == label] for part in view)))
                novelty += found[0].tolist()
                spreads += [found[1]] * bool(np.isfinite(found[1]))
    suspect, foreign = np.quantile(novelty, [0.99, 0.9998]).round(2).tolist()
    return {"SUSPECT": suspect, "FOREIGN": foreign, "CROWDED": np.quantile(spreads, 0.01).round(2)}


def rates():
    """The constants under which real rates stray least from the acceptable range."""
    trials = []
    for images, layers, y in map(described, SETS):
        weak = sv.WhitenedDistance, np.sqrt(sv.GISTTransformer().transform(images))
        sizes = {10, np.clip(len(set(y)) // 2, 10, 30)}
        for seed, n_classes, (kind, X) in product(
            range(3), sizes, [(sv.DeepDistance, layers), weak]
        ):
            if (train := some_classes(y, n_classes, seed)) is not None:
                train, test = (
                    np.flatnonzero(m)[sample_for_pairs(y[m], 400)] for m in (train, ~train)
                )
                trials.append(
                    (kind(false_positive_rate=ASKED), X[train], y[train], X[test], y[test])
                )

    def stray(name, value, labelled):
        setattr(_threshold, name, value)
        real = []
        for model, X, y, X_new, y_new in trials:
            model.fit(X, y if labelled else None)
            same, distances = sv.metrics.all_pairs(model.pairwise_distances(X_new), y_new)
            real.append(np.mean(distances[~same] <= model.threshold_))
        excess = np.log(np.maximum(real, 1e-3) / np.clip(real, *ACCEPTABLE))
        loss = np.sum(np.where(excess > 0, TOO_LOOSE_COST, 1) * excess**2)
        print(f"# {name} = {value} strays by {loss:.2f}, and gives up to {max(real):.1%}.")
        return loss

    found = {}
    for name, grid, labelled in [
        ("HALVING_CLASSES", (3, 6, 12), True),
        ("SILHOUETTE_SCALE", (0.1, 0.2, 0.4), False),
        ("NEARLY_BEST", (0.7, 0.8, 0.9), False),
        ("SEPARATION_POWER", (0, 1.5, 3), False),
    ]:
        found[name] = min(grid, key=lambda value: stray(name, value, labelled))
        setattr(_threshold, name, found[name])
    return found


def unknown_images():
    """The largest share at which four examples name under 15% of every set's unknown images."""
    for share in np.arange(70, 0, -5) / 100:
        _nearest_class.KNOWN_SHARE = share
        rates = ([named(*draw)[0] for draw in draws(name, 4, 1, range(120))] for name in SETS)
        if all(np.mean(each) + sem(each) < 0.15 for each in rates):
            break
    return {"KNOWN_SHARE": share}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (two_images, familiarity, rates, unknown_images)}
    for part in sys.argv[1:] or parts:
        for name, value in parts[part]().items():
            print(f"{name} = {value}", flush=True)
