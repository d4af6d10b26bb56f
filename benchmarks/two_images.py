"""Verdicts on balanced pairs: from the two images alone, and from a fit on the other classes."""

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_for_pairs
from sklearn_semvis.model_selection import ClassLabels

from ._kinds import UNTUNED, load_kind
from ._sets import SETS

N_IMAGES, N_PAIRS = 200, 600


def cells(title, model, images, target):
    pairs = ClassLabels(target).pairs(N_PAIRS, np.random.default_rng(0))
    result = sv.compare(images[pairs.left], images[pairs.right], model)
    answered = result.verdict != "unsure"
    right = ((result.verdict == "same") == pairs.same)[answered]
    error = sv.plotting.ReliabilityDisplay(pairs.same, result.probability).calibration_error
    return {
        f"{title}: answered %": f"{100 * answered.mean():.1f}",
        f"{title}: right %": f"{100 * right.mean():.1f}" if len(right) else "",
        f"{title}: calibration error": f"{error:.2f}",
    }


def run():
    for name in SETS + UNTUNED:
        images, y = load_kind(name)
        rows = sample_for_pairs(y, N_IMAGES, seed=1)
        row = {"Images": name + " (left out)" * (name in UNTUNED)}
        row |= cells("Alone", None, images[rows], y[rows])
        model = sv.DeepDistance().fit(images[y % 2 == 0], y[y % 2 == 0])
        yield row | cells("Fitted", model, images[y % 2 == 1], y[y % 2 == 1])
