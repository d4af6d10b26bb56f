"""One catalogue picture of each of 81 products, against photos of shelves.

Top-1 is with all the products. The other figures are over four draws in which half are known, with
10% asked for. The design of the rejection was chosen on these same photos.
"""

import warnings

import numpy as np
from sklearn.metrics import roc_auc_score

import sklearn_semvis as sv
from sklearn_semvis._utils import unit_rows
from tests import real_data

from ._accuracy import DEFAULT, FUSED, classes, layers, plain
from ._network import SIGLIP

COLUMNS = "Top-1 %", "AUC of known against unknown", "Known named %", "Unknown named %"
DRAWS = [np.sort(np.random.default_rng(seed).permutation(81)[:40]) for seed in range(4)]


def catalogue(models):
    images = sv.datasets.load_image_folder(real_data.shop() / "catalogue").images
    return sv.DeepDistance(model=models).descriptor().transform(images)


def peer(known):
    return 1 - plain("grocery", SIGLIP) @ unit_rows(catalogue(SIGLIP)[known, :768]).T, np.nan


def ours(models, adapts):
    def distances(known):
        X, shelves = catalogue(models)[known], layers("grocery", models)
        X, y = (np.vstack([X, shelves]), [*known, *[None] * len(shelves)]) if adapts else (X, known)
        classifier = sv.FewShotClassifier(sv.DeepDistance(model=models), unknown_label=-1).fit(X, y)
        with warnings.catch_warnings(record=True, action="always") as said:
            classifier.predict(shelves[::8])
        assert classifier.adapted_ == adapts != bool(said)
        return classifier.class_distances(shelves), classifier.threshold_

    return distances


def row(name, method):
    y, found = classes("grocery"), []
    for known in DRAWS:
        distances, threshold = method(known)
        nearest, is_known = distances.min(axis=1), np.isin(y, known)
        named = (100 * np.mean(nearest[some] <= threshold) for some in (is_known, ~is_known))
        found.append([roc_auc_score(is_known, -nearest), *named])
    auc, *named = np.mean(found, axis=0)
    top = 100 * np.mean(method(np.arange(81))[0].argmin(axis=1) == y)
    cells = f"{top:.1f}", f"{auc:.2f}", *("" if np.isnan(threshold) else f"{n:.0f}" for n in named)
    return {"": name, **dict(zip(COLUMNS, cells, strict=True))}


def run():
    yield row("Plain SigLIP", peer)
    yield row("`deep-fused`, catalogue alone", ours(FUSED, adapts=False))
    yield row("`deep-fused`, with the photos unlabelled", ours(FUSED, adapts=True))
    yield row("The default, with the photos unlabelled", ours(DEFAULT, adapts=True))
