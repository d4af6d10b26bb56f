"""A small study and evaluation for plots and reports, with names that look like markup."""

from functools import cache

import numpy as np

import sklearn_semvis as sv

ODD_NAMES = {
    "bag": "<script>alert(1)</script>",
    "coat": r"$\nope{$ & co",
    "dress": '"><img src=x> 衣服',
    "shirt": "_{{ 7*7 }}\x0b",
}


@cache
def clothes():
    data = sv.datasets.load_fashion_sample()
    labels = np.array([ODD_NAMES.get(name, name) for name in data.target[:80]])
    mapping = {ODD_NAMES.get(name, name): wnid for name, wnid in data.synsets.items()}
    return data.images[:80], labels, mapping


@cache
def pool():
    images, labels, _ = clothes()
    return sv.BackgroundPool.build(images[40:], labels[40:], extractor=sv.GISTTransformer())


@cache
def study():
    images, labels, mapping = clothes()
    return sv.experiments.study(
        images,
        labels,
        mapping=mapping,
        boxes=np.tile([2, 2, 26, 26], (len(images), 1)),
        descriptor="color",
        measures=("mse", "gist"),
        descriptors=("gist", "color"),
        n_permutations=19,
    )


@cache
def evaluation():
    images, labels, _ = clothes()
    methods = {
        "gist": sv.recipes.make_method("gist"),
        "imagenet-ch": sv.ImageNetDistance(pool()),
        "_<b>$\\nope{$": sv.recipes.make_method("color"),
    }
    return sv.experiments.evaluate_pairs(
        images[:40], labels[:40], background=pool(), methods=methods, draws=1
    )
