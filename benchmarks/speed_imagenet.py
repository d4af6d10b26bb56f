"""From photos to sparse histograms, beside the same architecture on transformers in float32.

The peer runs batches of 16, and stops at the logits. Every turn has an empty cache of rows.
"""

from functools import partial

import numpy as np

import sklearn_semvis as sv
from tests import real_data

from ._network import CLASSIFIER, uncached, with_transformers
from ._timing import race, speed_row


def run():
    photos = sv.datasets.load_image_folder(real_data.caltech()).images[::32]
    model, peer = (
        sv.recipes.make_method("imagenet-21k").fit(photos[:2]),
        with_transformers(CLASSIFIER),
    )
    for work, batches in ("Histograms", [photos]), ("One at a time", photos[:16, None]):
        times = race(partial(uncached, model, batches), partial(peer, batches), repeats=3)
        per_photo = np.divide(times, sum(map(len, batches)))
        yield speed_row(f"{work}, per photo", "transformers", *per_photo)
