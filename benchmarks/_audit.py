"""What the benchmarks of the audit share: the labelled sets, and their rows."""

import numpy as np

import sklearn_semvis as sv
from tests import real_data

from ._network import DOMAINS, domain

SETS = (*DOMAINS, "sketches", "Caltech-101")


def labelled(name):
    """The images, and their classes numbered in name order."""
    if name != "Caltech-101":
        return domain(name)
    data = sv.datasets.load_image_folder(real_data.caltech())
    return data.images, np.unique(data.target, return_inverse=True)[1]


def deep_rows(name):
    """What `DeepDistance` takes in place of the images, which skips the look for copies."""
    images, y = labelled(name)
    return sv.DeepDistance().descriptor().transform(images), y


def plain_rows(name):
    return sv.EmbeddingTransformer(device="cpu").transform(labelled(name)[0])
