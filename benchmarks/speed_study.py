"""All-pairs SSIM and the whole study, on two threads.

SSIM times are per pair of 32 x 32 colour images, preparation included. scikit-image is timed on 400
of the pairs. The study is `semvis study` on CIFAR-100's 10,000 test images in a fresh process, with
every measure and descriptor of the papers, no network, and no sampling.
"""

import contextlib
import json
import tempfile
import time
from functools import partial

from skimage.metrics import structural_similarity

from benchmarks.memory_learners import peak
from sklearn_semvis.cli import main
from sklearn_semvis.datasets import load_dataset
from sklearn_semvis.experiments import pairwise_ssim
from tests import real_data

from ._timing import duration, race, speed_row


def scikit_image(X, Y):
    return [structural_similarity(x, y, channel_axis=-1) for x in X for y in Y]


def study_into(path):
    with open(path, "w") as output, contextlib.redirect_stdout(output):
        main(["study", str(real_data.cifar100()), "--json", "--descriptor", "gist"])


def run():
    images = load_dataset(real_data.cifar100()).images
    for n in 1, 100, 1000:
        X, Y, few = images[:n], images[n : 2 * n], min(n, 20)
        ours, peer = race(
            partial(pairwise_ssim, X, Y, n_jobs=2), partial(scikit_image, X[:few], Y[:few])
        )
        work = f"SSIM, {n:,} x {n:,} images, per pair"
        yield speed_row(work, "scikit-image", ours / n**2, peer / few**2)

    with tempfile.NamedTemporaryFile("r") as output:
        start = time.perf_counter()
        peak_bytes = peak(study_into, output.name)
        result = json.load(output)
    yield {
        "Work": f"`semvis study`, CIFAR-100, {result['n_pairs']:,} pairs",
        "Ours": f"{duration(time.perf_counter() - start)}, {peak_bytes / 1e9:.2f} GB",
    }
