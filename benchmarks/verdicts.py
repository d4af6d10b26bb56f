"""Whether a false-positive rate of 5% holds on unseen classes.

Each model is fitted on random classes of a set, and measured on all pairs of the other classes. The
calibration's constants were fitted on the seven sets, and not on the five other kinds. The pool is
the Tiny ImageNet sample, so its crops are left out for the methods that use it. A draw is in range
from 0.5% to 10%, or with under ten classes up to 15%. Uneven classes are one large one, of up to
270 images, beside others of two.
"""

from itertools import product

import numpy as np
from sklearn.base import clone

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_for_pairs, sample_per_class
from sklearn_semvis.recipes import make_method

from ._kinds import UNTUNED, described, some_classes, uneven_classes
from ._protocol import background
from ._sets import SETS

ASKED = 0.05
DRAWS = {"deep-learned": 5, "best": 2, "imagenet-ch": 2}
CASES = "Half, 24 or more", "Ten", "Up to ten, uneven", "Four"


def splits(name, case, method):
    images, rows, y = described(name)
    X = rows if method == "deep-learned" else images
    n_classes = {"Half": (y.max() + 1) // 2, "Ten": 10, "Four": 4}.get(case.partition(",")[0])
    for seed in range(100, 100 + DRAWS[method]):
        if case == "Up to ten, uneven":
            yield from uneven_classes(name, seed, as_rows=method == "deep-learned")
        elif (known := some_classes(y, n_classes, seed)) is not None:
            train = np.flatnonzero(known)[sample_per_class(y[known], 20, np.random.default_rng(0))]
            if case != CASES[0] or n_classes > 10:
                yield X[train], y[train], X[~known], y[~known]


def trial(model, X, y, X_new, y_new):
    """Whether it answers, the two real rates, and whether the interval covers the real one."""
    model, rows = clone(model).set_params(false_positive_rate=ASKED), sample_for_pairs(y_new, 400)
    X_new, y_new = X_new[rows], y_new[rows]
    try:
        model.fit(X, y).predict_pairs(X_new, X_new[::-1])
    except sv.distances.NoVerdictError:
        return False, np.nan, np.nan, np.nan
    same, distances = sv.metrics.all_pairs(model.pairwise_distances(X_new), y_new)
    real, found = (np.mean(distances[kind] <= model.threshold_) for kind in (~same, same))
    low, high = model.operating_point_.false_positive_interval
    return True, real, found, low <= real <= high


def cells(title, trials, n_classes):
    is_answered = [answers for answers, *_ in trials]
    answers, real, found, covered = np.array(trials)[is_answered].T
    is_few = np.less(n_classes, 10)[is_answered]
    within = np.where(is_few, real <= 0.15, (real >= 0.005) & (real <= 0.1))
    low, middle, high = 100 * np.quantile(real, [0, 0.5, 1])
    print(title, "intervals cover", covered.mean(), (100 * np.sort(real)).round(1))
    return {
        f"{title}: answered, in range, of draws": f"{len(answers)}, {within.sum()}, {len(trials)}",
        f"{title}: false % (range)": f"{middle:.1f} ({low:.1f} to {high:.1f})",
        f"{title}: true %": f"{100 * found.mean():.0f}",
    }


def run():
    for method, case, labelled in product(DRAWS, CASES, (True, False)):
        is_deep = method == "deep-learned"
        model = make_method(method, None if is_deep else background(), n_jobs=-1)
        row = {"Method": f"`{method}`", "Classes": case + ", no labels" * (not labelled)}
        for title, names in ("Seven sets", SETS), ("Other kinds", UNTUNED[: 4 + is_deep]):
            trials, n_classes = [], []
            for name in names:
                for X, y, *new in splits(name, case, method):
                    trials.append(trial(model, X, y if labelled else None, *new))
                    n_classes.append(len(set(y)))
            if any(answers for answers, *_ in trials):
                row |= cells(title, trials, n_classes)
        yield row
