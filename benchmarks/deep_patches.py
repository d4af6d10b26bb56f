"""What `n_patches` and a larger model cost: accuracy with labels on the five domains, and speed.

Speed is from 64 Caltech files to their rows, beside DINOv2-small on transformers.
"""

from functools import partial

import numpy as np

import sklearn_semvis as sv
from tests import real_data

from ._network import (
    DOMAINS,
    MODEL,
    domain,
    halves,
    scores,
    uncached,
    with_transformers,
)
from ._timing import race

SETTINGS = [(MODEL, 64), (MODEL, 100), (MODEL, 176), (MODEL, 256), ("facebook/dinov2-base", 100)]


def accuracy(name, n_patches):
    model = sv.DeepDistance(model=name, n_patches=n_patches)
    figures = np.array([scores(halves(model, *domain(each))) for each in DOMAINS])
    form = "{:.1f} / {:.1f}".format
    return {"Mean AUC / MAP@R": form(*figures.mean(axis=0)), "Birds": form(*figures[0])}


def speed(name, n_patches, peer):
    photos = sv.datasets.load_image_folder(real_data.caltech()).images[::32]
    model = sv.DeepDistance(model=name, n_patches=n_patches).fit(photos[:8])
    ours, theirs = race(partial(uncached, model, [photos]), partial(peer, [photos]), repeats=3)
    return {"Speed beside transformers": f"{theirs / ours:.1f}x"}


def run():
    peer = with_transformers()
    for name, n_patches in SETTINGS:
        row = {"`model`": name.removeprefix("facebook/"), "`n_patches`": n_patches}
        yield row | accuracy(name, n_patches) | speed(name, n_patches, peer)
