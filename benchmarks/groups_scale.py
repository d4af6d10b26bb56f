"""The time and peak memory of a new process that groups 25,000 and 100,000 images, past describing.

In place of the network, each image gets a row of the same width: the centre of one of 300 classes,
and noise. The rest is real, and the number of groups is not given.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_semvis as sv
from sklearn_semvis.neighbors import neighbor_graph

from ._timing import duration, seconds

N_CLASSES, N_VECTORS = 300, 4000


def measure(n_images):
    rng, width = np.random.default_rng(0), sum(sv.DeepDistance().descriptor().block_sizes())
    vectors = rng.standard_normal((N_VECTORS, width), np.float32)
    X = np.c_[rng.integers(N_CLASSES, size=n_images), rng.integers(N_VECTORS, size=(n_images, 4))]

    def rows(X):
        return vectors[X[:, 0]] + sum(vectors[column, ::-1] for column in X.T[1:]) / 2

    model = make_pipeline(FunctionTransformer(rows), sv.DeepDistance())
    clustering = sv.ImageClustering(model=model, n_jobs=-1)
    grouping = seconds(lambda: clustering.fit(X))
    selecting = seconds(lambda: sv.select_images(X, 100, model=model, n_jobs=-1))
    status = Path("/proc/self/status").read_text("ascii")
    return {
        "Images": f"{n_images:,}",
        "Grouping": duration(grouping),
        "Adjusted Rand index %": f"{100 * adjusted_rand_score(X[:, 0], clustering.labels_):.1f}",
        "Selecting 100": duration(selecting),
        "Peak memory": f"{1024 * int(status.partition('VmHWM:')[2].split()[0]) / 1e9:.2f} GB",
    }


def run():
    neighbor_graph(np.random.default_rng(0).random((6001, 8), np.float32), 7)  # This compiles.
    for n_images in 25_000, 100_000:
        yield json.loads(subprocess.check_output([sys.executable, "-m", __name__, str(n_images)]))


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
