"""The pair protocol as `semvis evaluate` runs it, with the Tiny ImageNet sample as background."""

from functools import cache

import sklearn_semvis as sv
from sklearn_semvis.recipes import DEFAULT_METHODS, as_pool
from tests import real_data


@cache
def background():
    return as_pool(real_data.tiny_imagenet(), n_jobs=-1, verbose=True)


@cache
def evaluate(folder, paper=False):
    """Every method without a network: three draws, seed 0. The paper has no `best`."""
    data = sv.datasets.load_dataset(folder)
    return sv.experiments.evaluate_pairs(
        data.images,
        data.target,
        background=background(),
        methods=[name for name in DEFAULT_METHODS if not (paper and name == "best")],
        paper=paper,
        n_jobs=-1,
        verbose=True,
    )


def percent(value):
    return f"{100 * value:.1f}"
