"""The time and peak memory of a new process that labels many images from 200, past describing.

In place of the network, each image gets a row of the same width, which is made when it is asked
for: one of 100 classes' centres, and noise. The rest is real. It is `fit`, then `predict_proba`.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_semvis as sv

from ._timing import duration, seconds


def measure(n_images):
    rng, width = np.random.default_rng(0), sum(sv.DeepDistance().descriptor().block_sizes())
    vectors, y = rng.standard_normal((2100, width), np.float32), np.arange(n_images) % 100
    X = np.column_stack([y, rng.integers(100, 2100, (n_images, 2))])

    def rows(parts):
        centre, first, second = parts.astype(int).T
        return vectors[centre] + vectors[first] - vectors[second]

    model = make_pipeline(FunctionTransformer(rows), sv.DeepDistance())
    classifier, given = sv.FewShotClassifier(model, n_jobs=-1), np.full(n_images, -1)
    given[:200] = y[:200]
    time = seconds(lambda: classifier.fit(X, given).predict_proba(X))
    status = Path("/proc/self/status").read_text("ascii")
    return time, 1024 * int(status.partition("VmHWM:")[2].split()[0])


def run():
    for n_images in 7000, 25_000, 100_000:  # The first compiles the kernels.
        output = subprocess.check_output([sys.executable, "-m", __name__, str(n_images)])
        time, peak = json.loads(output)
        if n_images > 7000:
            memory = f"{peak / 1e9:.2f} GB"
            yield {"Images": f"{n_images:,}", "Time": duration(time), "Peak memory": memory}


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
