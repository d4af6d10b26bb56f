"""An index with no labels beside plain DINOv2-small and the cosine.

The even classes of a set form one collection and the odd ones another. Each image is a query, and
is left out of its own results. Each cell is Recall@1 / MAP@R in percent, averaged over the two.
"""

import tempfile

import numpy as np

import sklearn_semvis as sv
from tests import real_data

from ._network import DOMAINS, domain, plain_halves

COLUMNS = "Plain cosine", "Index", "Re-ranked"


def ranks(index, X, **options):
    """The place of each image in each query's results, as a matrix of distances."""
    paths = index.search(X, len(X), **options)[1]
    columns = np.vectorize({path: column for column, path in enumerate(X)}.get)(paths)
    return np.argsort(columns).astype(float)


def measure(X, y):
    figures = []
    for (plain, classes), half in zip(plain_halves(X, y), (y % 2 == 1, y % 2 == 0), strict=True):
        with tempfile.TemporaryDirectory() as folder:
            index = sv.ImageIndex.build(X[half], folder)
            found = [plain, ranks(index, X[half]), ranks(index, X[half], rerank=True)]
        metrics = sv.metrics.recall_at_k, sv.metrics.map_at_r
        figures.append([[metric(each, classes) for metric in metrics] for each in found])
    return 100 * np.mean(figures, axis=0)


def row(name, figures):
    cells = {c: "{:.1f} / {:.1f}".format(*pair) for c, pair in zip(COLUMNS, figures, strict=True)}
    plain, _, reranked = 100 - figures[:, 1]
    return {"Images": name, **cells, "MAP@R error lower by": f"{1 - reranked / plain:.0%}"}


def run():
    measured = []
    for name in DOMAINS:
        measured.append(measure(*domain(name)))
        yield row(name, measured[-1])
    yield row("**Mean** (target: 40%)", np.mean(measured, axis=0))
    yield row("sketches", measure(*domain("sketches")))
    data = sv.datasets.load_image_folder(real_data.caltech())
    yield row("Caltech-101", measure(data.images, np.unique(data.target, return_inverse=True)[1]))
