"""An index with no labels beside plain DINOv2-small and the cosine.

The even classes of a set form one collection and the odd ones another. Each image is a query, and
is left out of its own results. Each cell is Recall@1 / MAP@R in percent, averaged over the two.
The noise is two standard errors over images, of the gap in Recall@1 between the first two columns.
"""

import tempfile

import numpy as np

import sklearn_semvis as sv

from ._accuracy import FUSED, OTHERS, layers, own_halves, plain, row, summary
from ._kinds import load_kind
from ._network import MODEL
from ._sets import SETS

COLUMNS = "Plain cosine", "Index", "Re-ranked", "`deep-fused`"


def ranks(index, X, **options):
    """The place of each image in each query's results, as a matrix of distances."""
    paths = index.search(X, len(X), **options)[1]
    names = map(sv.images.image_name, X, range(len(X)))  # `index.paths` has another order.
    columns = np.vectorize({name: column for column, name in enumerate(names)}.get)(paths)
    return np.argsort(columns).astype(float)


def first_hits(distances, y):
    return y[np.argmin(distances + np.diag(np.full(len(y), np.inf)), axis=1)] == y


def measure(name):
    (X, y), figures, gaps = load_kind(name), [], []
    cosines = own_halves(sv.DirectDistance("cosine"), plain(name, MODEL), y)
    fused = own_halves(sv.DeepDistance(model=FUSED), layers(name, FUSED), y)
    for half, (peer, codes), (both, _) in zip(
        (y % 2 == 1, y % 2 == 0), cosines, fused, strict=True
    ):
        with tempfile.TemporaryDirectory() as folder:
            index = sv.ImageIndex.build(X[half], folder)
            found = [peer, ranks(index, X[half]), ranks(index, X[half], rerank=True), both]
        metrics = sv.metrics.recall_at_k, sv.metrics.map_at_r
        figures.append([[metric(each, codes) for metric in metrics] for each in found])
        gaps += list(1.0 * first_hits(found[1], codes) - first_hits(peer, codes))
    figures, noise = 100 * np.mean(figures, axis=0), 200 * np.std(gaps) / len(gaps) ** 0.5
    return figures, row(name, COLUMNS, figures, Noise=f"±{noise:.1f}")


def run():
    measured, rows = zip(*map(measure, SETS), strict=True)
    yield from rows
    yield from summary(COLUMNS, measured)
    for name in OTHERS:
        yield measure(name)[1]
