"""The shares of unknown and of known images that `FewShotClassifier` names, when 10% is asked.

A cell is the mean over sets and draws of the unknown ones, then the worst set's mean in brackets,
and the mean of the known ones. One look-alike among a few unknown classes moves a draw's figure by
tens of points, so there are 30 draws, or ten with over ten classes. The rule was chosen on other
draws of all twelve sets.
"""

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_per_class, sample_rows

from ._kinds import UNTUNED, described, some_classes, uneven_classes
from ._sets import SETS

# The number of classes, where None is half of a set's, and the examples of each.
CASES = (4, 1), (4, 5), (10, 1), (10, 5), (None, 1), (None, 5), (10, None)


def named(X, y, X_new, y_new):
    classifier = sv.FewShotClassifier(sv.DeepDistance(), unknown_label=-1).fit(X, y)
    is_known = np.isin(y_new, y)
    parts = np.flatnonzero(is_known), np.flatnonzero(~is_known)
    rows = np.concatenate([part[sample_rows(len(part), 150)] for part in parts])
    has_name = classifier.class_distances(X_new[rows]).min(axis=1) <= classifier.threshold_
    is_known = is_known[rows]
    return has_name[~is_known].mean(), has_name[is_known].mean()


def draws(name, n_classes, shots, seeds=None):
    _, X, y = described(name)
    n_classes = n_classes or max(4, len(set(y)) // 2)
    for seed in seeds or range(300, 330 if n_classes <= 10 else 310):
        if shots is None:
            yield from uneven_classes(name, seed, as_rows=True, with_known=True)
        elif (known := some_classes(y, n_classes, seed)) is not None:
            rows = np.flatnonzero(known)[
                sample_per_class(y[known], shots, np.random.default_rng(seed))
            ]
            yield X[rows], y[rows], np.delete(X, rows, 0), np.delete(y, rows)


def run():
    for n_classes, shots in CASES:
        row = {"Classes": n_classes or "Half", "Examples of each": shots or "Uneven"}
        for title, names in ("Seven sets", SETS), ("Other kinds", UNTUNED):
            found = ([named(*draw) for draw in draws(name, n_classes, shots)] for name in names)
            unknown, known = 100 * np.array([np.mean(each, axis=0) for each in found if each]).T
            row[f"{title}: unknown named %"] = f"{unknown.mean():.1f} ({unknown.max():.1f})"
            row[f"{title}: known named %"] = f"{known.mean():.1f}"
        yield row
