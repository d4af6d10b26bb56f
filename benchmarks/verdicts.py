"""Whether stated false-positive rates hold on unseen classes of each domain.

Each model is fitted on random classes of a domain, three times over, and measured on all pairs of
the other classes. The pool is the Tiny ImageNet sample.
"""

import numpy as np
from sklearn.base import clone

import sklearn_semvis as sv
from sklearn_semvis.recipes import make_method
from tests import real_data

from ._protocol import background

METHODS = ("imagenet-ch", "best", "deep-learned")
ASKED, DRAWS = 0.05, 3
# The number of training classes (None is half of them), and whether the model sees their labels.
CASES = {
    "Half of the classes (25 to 40)": (None, True),
    "The same, no labels": (None, False),
    "Ten classes": (10, True),
    "Ten classes, no labels": (10, False),
    "Four classes": (4, True),
    "Two classes": (2, True),
    "Two classes, no labels": (2, False),
    "Two images": (0, False),
}


def splits(n_classes):
    for folder in sorted(real_data.domains().iterdir()):
        data = sv.datasets.load_image_folder(folder)
        count = len(data.target_names) // 2 if n_classes is None else n_classes
        if len(data.target_names) < count + 3 or (n_classes is None and count < 10):
            continue
        for seed in range(100, 100 + DRAWS):
            rng = np.random.default_rng(seed)
            train = np.isin(data.target, rng.permutation(data.target_names)[:count])
            rows = np.flatnonzero(train) if count else rng.choice(len(train), 2, replace=False)
            yield data.images[rows], data.target[rows], data.images[~train], data.target[~train]


def calibration_error(model, same, distances):
    probability = model._calibration.probability(distances, 0.5)
    return sv.plotting.ReliabilityDisplay(same, probability).calibration_error


def trial(model, X, y, X_new, y_new):
    """The real rate, whether each of two intervals covers its rate, and the calibration error."""
    strict = clone(model).set_params(false_positive_rate=ASKED).fit(X, y)
    if strict.operating_point_ is None:
        return None
    same, distances = sv.metrics.all_pairs(strict.pairwise_distances(X_new), y_new)
    points = strict.operating_point_, clone(model).fit(X, y).operating_point_
    rates = [np.mean(distances[~same] <= point.threshold) for point in points]
    intervals = [point.false_positive_interval for point in points]
    covered = [low <= rate <= high for rate, (low, high) in zip(rates, intervals, strict=True)]
    return (
        rates[0],
        np.mean(covered),
        np.nan if y is None else calibration_error(strict, same, distances),
    )


def rows(name):
    model = make_method(name, background(), n_jobs=-1)
    for case, (n_classes, labelled) in CASES.items():
        trials = [
            trial(model, X, y if labelled else None, *new) for X, y, *new in splits(n_classes)
        ]
        answered = np.array([found for found in trials if found])
        row = {
            "Method": f"`{name}`",
            "Fitted on": case,
            "Answers": f"{len(answered)} of {len(trials)}",
        }
        if len(answered):
            rates, covered, errors = answered.T
            low, middle, high = 100 * np.quantile(rates, [0, 0.5, 1])
            row["Real rate %: median (range)"] = f"{middle:.1f} ({low:.1f} to {high:.1f})"
            row["Interval covers"] = f"{covered.mean():.0%}"
            if labelled:
                row["Calibration error: mean (worst)"] = f"{errors.mean():.3f} ({errors.max():.3f})"
        yield row


def run():
    for name in METHODS:
        yield from rows(name)
