"""A search with examples beside the first query, as mean average precision on the other images.

A set is one collection, of which 200 images are queries. Each one's first five hits are judged by
their class. The query and the right hits are then liked, and the wrong ones are not.
"""

import tempfile

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_rows

from ._sets import SETS, load_set
from .index_text import average_precision

N_QUERIES, N_JUDGED = 200, 5


def measure(X, y):
    classes, found = np.vectorize(dict(zip(X, y, strict=True)).get), []
    with tempfile.TemporaryDirectory() as folder:
        index, queries = sv.ImageIndex.build(X, folder), X[sample_rows(len(X), N_QUERIES)]
        for query, first in zip(queries, index.search(queries, len(X))[1], strict=True):
            judged, rest = np.split(first[first != query], [N_JUDGED])
            is_right = classes(judged) == classes(query)
            second = index.search_examples([query, *judged[is_right]], judged[~is_right], len(X))[1]
            found.append([average_precision(classes(r) == classes(query)) for r in (rest, second)])
    before, after = 100 * np.mean(found, axis=0)
    return before, after, after - before


def row(name, figures):
    cells = (f"{value:.1f}" for value in figures)
    return {"Images": name, **dict(zip(("First query", "Examples", "Gain"), cells, strict=True))}


def run():
    measured = []
    for name in SETS:
        measured.append(measure(*load_set(name)[:2]))
        yield row(name, measured[-1])
    yield row("**Mean**", np.mean(measured, axis=0))
    yield row("**Worst**", np.min(measured, axis=0))
