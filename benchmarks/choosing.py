"""Every method's AUC, and its time from a Caltech JPEG file to the row that it compares.

The time is the best of three batches of 200 photos (20 for a network), on all cores, once the
model is fitted. Remembered descriptors and neighbours are forgotten before each batch.
"""

from functools import partial

import sklearn_semvis as sv
from benchmarks._network import forget_rows
from benchmarks._protocol import background, evaluate, percent
from benchmarks._timing import seconds
from tests import real_data

NETWORKS = sv.recipes.methods_needing("network")


def milliseconds(name, photos):
    model = sv.recipes.make_method(name, background(), n_jobs=-1)
    model.fit(photos.images[:1000:4], photos.target[:1000:4])
    batch = photos.images[1040 :: 50 if name in NETWORKS else 5]
    times = []
    for _ in range(3):
        forget_rows()
        times.append(seconds(partial(model.transform, batch)))
    return f"{1000 * min(times) / len(batch):.{0 if name in NETWORKS else 1}f}"


def run():
    caltech, cifar = (
        evaluate(folder()).methods for folder in (real_data.caltech, real_data.cifar100)
    )
    photos = sv.datasets.load_image_folder(real_data.caltech())
    deep = sv.experiments.evaluate_pairs(photos.images, photos.target, methods=NETWORKS)
    caltech = caltech | deep.methods
    for name, description in sv.recipes.METHODS.items():
        low, high = map(percent, caltech[name].auc_interval)
        yield {
            "Method": f"`{name}`",
            "What it is": description,
            "Caltech-101 AUC %": f"{percent(caltech[name].auc)} ({low} to {high})",
            "CIFAR-100 AUC %": percent(cifar[name].auc) if name in cifar else "not run",
            "ms per image": milliseconds(name, photos),
        }
