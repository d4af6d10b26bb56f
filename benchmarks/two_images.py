"""Verdicts on balanced pairs: from the two images alone, and from a fit on the other classes."""

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis.model_selection import ClassLabels
from tests import real_data

N_PAIRS = 4000


def cells(title, model, images, target):
    pairs = ClassLabels(target).pairs(N_PAIRS, np.random.default_rng(0))
    result = sv.compare(images[pairs.left], images[pairs.right], model)
    answered = result.verdict != "unsure"
    right = ((result.verdict == "same") == pairs.same)[answered]
    error = sv.plotting.ReliabilityDisplay(pairs.same, result.probability).calibration_error
    return {
        f"{title}: answered %": f"{100 * answered.mean():.1f}",
        f"{title}: right %": f"{100 * right.mean():.1f}" if len(right) else "",
        f"{title}: calibration error": f"{error:.3f}",
    }


def run():
    for folder in [real_data.caltech(), *sorted(real_data.domains().iterdir())]:
        data = sv.datasets.load_image_folder(folder)
        row = {"Images": "Caltech-101" if folder == real_data.caltech() else folder.name}
        row |= cells("Alone", None, data.images, data.target)
        train = np.isin(data.target, data.target_names[::2])
        model = sv.DeepDistance().fit(data.images[train], data.target[train])
        yield row | cells("Fitted", model, data.images[~train], data.target[~train])
