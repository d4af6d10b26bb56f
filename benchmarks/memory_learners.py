"""The peak resident memory of a fresh process that does one job on GIST features, imports included.

The peak is read from /proc, so this needs Linux.
"""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import sklearn_semvis as sv
from tests import real_data

from ._learners import gist, linear_svc_objective


def _peak_after(job, *arguments):
    job(*arguments)
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak(job, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(_peak_after, job, *arguments).result()


def row(work, n_bytes):
    return {"Work": work, "Peak memory": f"{n_bytes / 1e9:.2f} GB"}


def run():
    X, y = gist(real_data.caltech(), 51, 10)
    model = sv.MaxMarginDistance(positive=False, cv=None).fit(X, y)  # Leaves compiled kernels.
    peer, ours = peak(linear_svc_objective, X, y, model.C), peak(model.fit, X, y)
    yield row("Pair matrix and `LinearSVC`, 510 x 960", peer)
    yield row(f"Max-margin, 510 x 960: {ours / peer:.0%} of that", ours)

    X, y = gist(real_data.tiny_imagenet(), 200, 50)
    for model in (sv.MaxMarginDistance(), sv.LMNN(n_components=100), sv.LMNN()):
        yield row(f"`{model}.fit`, 5,100 x 960", peak(model.fit, X[:5100], y[:5100]))
    model = sv.MaxMarginDistance().fit(X[:500], y[:500])
    for labels in (y, y % 2):
        work = f"`score`, 10,000 images of {labels.max() + 1} classes"
        yield row(work, peak(model.score, X, labels))
