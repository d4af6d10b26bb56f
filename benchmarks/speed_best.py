"""`best` beside DINOv2-small on transformers, from a JPEG file to its row, on the CPU.

Both may use every core. Remembered descriptors are forgotten before each turn.
"""

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis._utils import MEMORY
from tests import real_data

from ._network import with_transformers
from ._timing import race, speed_row


def prepare():
    data = sv.datasets.load_image_folder(real_data.caltech())
    train = np.arange(0, len(data.images) // 2, 2)
    best = sv.make_semantic_distance(real_data.tiny_imagenet(), n_jobs=-1)
    best.fit(data.images[train], data.target[train])
    deep = with_transformers()
    photos = data.images[len(data.images) // 2 :: 32]
    deep([photos[:1]])
    return best, deep, photos


def compare(best, deep, photos):
    for work, batches, n_jobs in (
        (f"`best`, per photo in a batch of {len(photos)}", [photos], -1),
        ("The same with `n_jobs=1`", [photos], 1),
        ("`best`, one photo at a time", photos[:8, None], -1),
    ):
        best.set_params(n_jobs=n_jobs)

        def ours(batches=batches):
            MEMORY.clear()
            return [best.transform(batch) for batch in batches]

        def peer(batches=batches):
            return deep(batches)

        times = np.divide(race(ours, peer, repeats=2), sum(map(len, batches)))
        yield speed_row(work, "DINOv2-small", *times)


def run():
    yield from compare(*prepare())
