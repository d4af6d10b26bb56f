"""What a classifier adds to the ImageNet distance on pairs of unseen classes, with GIST alone.

This is the pair protocol, with the 20,000 Tiny ImageNet images as the pool.
"""

import sklearn_semvis as sv
from tests import real_data

from ._protocol import background, percent

METHODS = ["gist", "imagenet-ch", "imagenet-soft"]


def run():
    folders = {"Caltech-101": real_data.caltech(), "CIFAR-100": real_data.cifar100()}
    folders |= {folder.name: folder for folder in sorted(real_data.domains().iterdir())}
    rows = {name: {"AUC %": f"`{name}`"} for name in METHODS}
    for title, folder in folders.items():
        data = sv.datasets.load_dataset(folder)
        result = sv.experiments.evaluate_pairs(
            data.images, data.target, background=background(), methods=METHODS, sweep_k=False
        )
        for name, row in rows.items():
            row[title] = percent(result.methods[name].auc)
    yield from rows.values()
