"""All-pairs SSIM and the whole study, on two threads.

SSIM times are per pair of 32 x 32 colour images, preparation included. scikit-image is timed on 400
of the pairs. The study is `semvis study` on CIFAR-100's 10,000 test images in a fresh process, with
every measure and descriptor and no sampling.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial

from skimage.metrics import structural_similarity

from sklearn_semvis.datasets import load_dataset
from sklearn_semvis.experiments import pairwise_ssim
from tests import real_data

from ._timing import duration, race, speed_row


def scikit_image(X, Y):
    return [structural_similarity(x, y, channel_axis=-1) for x in X for y in Y]


def run():
    images = load_dataset(real_data.cifar100()).images
    for n, target in [(1, None), (100, None), (1000, 500)]:
        X, Y, few = images[:n], images[n : 2 * n], min(n, 20)
        ours, peer = race(
            partial(pairwise_ssim, X, Y, n_jobs=2), partial(scikit_image, X[:few], Y[:few])
        )
        work = f"SSIM, {n:,} x {n:,} images, per pair"
        yield speed_row(work, "scikit-image", ours / n**2, peer / few**2, target)

    command = [sys.executable, "-m", "sklearn_semvis", "study", str(real_data.cifar100()), "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        result = json.load(child.stdout)
        peak_bytes = os.wait4(child.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    yield {
        "Work": f"`semvis study`, CIFAR-100, {result['n_pairs']:,} pairs",
        "Ours": f"{duration(time.perf_counter() - start)}, {peak_bytes / 1e9:.2f} GB",
        "Target": "120 s, 2 GB",
    }
