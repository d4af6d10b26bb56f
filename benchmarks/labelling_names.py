"""Accuracy from the classes' names alone: plain SigLIP / `ZeroShotClassifier` fitted on the images.

The characters have no names. For the harder cases the distance stays as it was fitted on the whole
set. The constants were chosen on birds, satellite and scenes, and the temperature also on grocery.
"""

from functools import cache
from unittest.mock import patch

import numpy as np
from sklearn.frozen import FrozenEstimator

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_per_class
from sklearn_semvis.descriptors import LayerTransformer

from ._accuracy import FUSED, classes, row, summary
from ._labelling import fitted, judged, uneven, with_strays
from ._network import SIGLIP
from ._sets import SETS, load_set
from .index_text import SATELLITE

COLUMNS = "Accuracy", "Right at 90%", "Uneven", "Three of a class", "Strays"
read = cache(LayerTransformer(SIGLIP).transform_text)  # Each name is read once.


def measure(name):
    names, y = load_set(name)[2].tolist(), classes(name)
    if name == "satellite":
        names = [f"satellite view of {each}" for each in SATELLITE.split(", ")]
    distance = FrozenEstimator(fitted(name, FUSED))
    classifier = sv.ZeroShotClassifier(dict(enumerate(names)), distance=distance)
    X, y_all = with_strays(name, FUSED)

    def both(rows):
        fits = (classifier.fit(images) for images in (None, X[rows]))
        return np.transpose([judged(each, X[rows], y_all[rows]) for each in fits])

    few = sample_per_class(y, 3, np.random.default_rng(0))
    spread = np.mean([both(uneven(y, seed))[0] for seed in range(3)], axis=0)
    return [*both(y_all >= 0)[:2], spread, both(few)[0], both(slice(None))[0]]


def run():
    measured = []
    with patch.object(LayerTransformer, "transform_text", lambda _, texts: read(tuple(texts))):
        for name in (name for name in SETS if name != "characters"):
            measured.append(measure(name))
            yield row(name, COLUMNS, measured[-1])
    yield from summary(COLUMNS, measured)
