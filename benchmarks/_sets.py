"""The seven sets that every job is measured on."""

import numpy as np

import sklearn_semvis as sv
from tests import real_data

SETS = ("birds", "caltech", "characters", "grocery", "satellite", "scenes", "sketches")


def load_set(name):
    """The images, their classes numbered in name order, and the classes' names."""
    folder = real_data.caltech() if name == "caltech" else real_data.domains() / name
    data = sv.datasets.load_image_folder(folder)
    names, codes = np.unique(data.target, return_inverse=True)
    return data.images, codes, names
