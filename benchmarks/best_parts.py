"""What each part of `best` adds, with the Tiny ImageNet sample as background.

The first two columns are the pair protocol: three draws, seed 0. The settings were chosen by scores
on half of each data set's classes. The last two columns fit on ten images of each of those classes
and score ten of each class of the other half, which was never scored while choosing.
"""

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_per_class
from sklearn_semvis.distances import SemanticDistance
from tests import real_data

DEVELOPMENT_SEED = 100


class Unlabelled(SemanticDistance):
    def fit(self, X, y=None):
        return super().fit(X)


def other_half_auc(model, data):
    codes = np.unique(data.target, return_inverse=True)[1]
    classes = np.random.default_rng(DEVELOPMENT_SEED).permutation(codes.max() + 1)
    rows = sample_per_class(codes, 10, np.random.default_rng(0))
    is_development = np.isin(codes[rows], classes[: len(classes) // 2])
    train, test = rows[is_development], rows[~is_development]
    return clone(model).fit(data.images[train], codes[train]).score(data.images[test], codes[test])


def models():
    best = sv.make_semantic_distance(real_data.tiny_imagenet(), n_jobs=-1)

    def variant(**options):
        return clone(best).set_params(**options)

    plain = {"shrinkage": None, "prototypes": False}
    return {
        "GIST, χ² (`gist`)": sv.recipes.make_method("gist"),
        "GIST through `PoolProjection`": make_pipeline(
            sv.PoolProjection(best.background), sv.DirectDistance("cosine")
        ),
        "Fisher vectors, centred and whitened by the pool": variant(pool_weight=0, **plain),
        "+ their pool projection": variant(**plain),
        "+ whitening within training classes": variant(prototypes=False),
        "+ class prototypes (**`best`**)": best,
        "`best`, fitted without labels": Unlabelled(**best.get_params(deep=False)),
    }


def run():
    data_sets = {
        "Caltech-101": sv.datasets.load_dataset(real_data.caltech()),
        "CIFAR-100": sv.datasets.load_dataset(real_data.cifar100()),
    }
    methods = models()
    rows = {name: {"AUC %": name, **dict.fromkeys(data_sets)} for name in methods}
    for title, data in data_sets.items():
        result = sv.experiments.evaluate_pairs(data.images, data.target, methods=methods)
        for name, model in methods.items():
            rows[name][title] = f"{100 * result.methods[name].auc:.1f}"
            rows[name][f"{title}, other half"] = f"{100 * other_half_auc(model, data):.1f}"
    yield from rows.values()
