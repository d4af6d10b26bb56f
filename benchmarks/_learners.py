"""The data and the peers of the learners' benchmarks."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.svm import LinearSVC

import sklearn_semvis as sv
from tests import real_data

# metric-learn 0.7 fails on scikit-learn 1.8, so it has an environment of its own.
_PEER_PACKAGES = ["metric-learn==0.7.0", "scikit-learn==1.5.2"]
_PEER_SCRIPT = """
import ast, resource, sys, time
import numpy as np
from metric_learn import LMNN

resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30, 8 * 2**30))
data = dict(np.load(sys.argv[1]))
start = time.perf_counter()
model = LMNN(n_neighbors=3, **ast.literal_eval(sys.argv[2])).fit(data["X"], data["y"])
np.savez(sys.argv[1], components=model.components_, seconds=time.perf_counter() - start)
"""


def metric_learn_lmnn(X, y, **options):
    """The map that metric-learn finds within 8 GB, and the seconds that its `fit` takes."""
    home = real_data.CACHE / "metric-learn-env"
    python, ready = home / "bin" / "python", home / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *_PEER_PACKAGES], check=True)
        ready.touch()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "job.npz"
        np.savez(path, X=X, y=y)
        subprocess.run([python, "-c", _PEER_SCRIPT, path, repr(options)], check=True)
        with np.load(path) as result:
            return result["components"], float(result["seconds"])


def gist(folder, n_classes, per_class):
    """GIST rows and class numbers of the first images of the first classes of a data set."""
    data = sv.datasets.load_dataset(folder)
    codes = np.unique(data.target, return_inverse=True)[1]
    chosen = np.concatenate([np.flatnonzero(codes == c)[:per_class] for c in range(n_classes)])
    return sv.GISTTransformer(n_jobs=-1).transform(data.images[chosen]), codes[chosen]


def pair_matrix(X, y):
    """The χ² differences of all pairs, filled in place, with each pair's label and weight."""
    same = (y[:, None] == y)[np.triu_indices(len(y), 1)]
    matrix, start = np.empty((len(same), X.shape[1])), 0
    for i, row in enumerate(X[:-1]):
        later = X[i + 1 :]
        matrix[start : start + len(later)] = (later - row) ** 2 / (later + row + 1e-30)
        start += len(later)
    return matrix, same, np.where(same, 0.5 / same.sum(), 0.5 / (~same).sum())


def linear_svc_objective(X, y, C):
    """Fit LinearSVC to MaxMarginDistance's problem, and give the objective's value."""
    matrix, same, share = pair_matrix(X, y)
    mean = share @ matrix
    scale = np.einsum("n,nd,nd->d", share, matrix, matrix) / mean
    matrix -= mean  # Centred, the bias is small, and so is liblinear's penalty on it.
    matrix /= scale
    svm = LinearSVC(C=C, loss="hinge", tol=0.1, random_state=0).fit(matrix, ~same, share)
    margins = np.where(same, -1, 1) * svm.decision_function(matrix)
    return float(np.sum(svm.coef_**2) / 2 + C * share @ np.maximum(0, 1 - margins))
