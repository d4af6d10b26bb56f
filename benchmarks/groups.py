"""The adjusted Rand index of `ImageClustering` and its peers, in percent, on three kinds of row.

HDBSCAN calls some images noise. They count as one cluster, as in its `labels_`, or each as its own.
"""

from collections import defaultdict

from sklearn.metrics import adjusted_rand_score

import sklearn_semvis as sv

from ._accuracy import DEFAULT, FUSED, classes, layers, plain
from ._groups import COSINE, ari, hdbscan, k_means, our_rows, table_row, umap_hdbscan
from ._network import MODEL
from ._sets import SETS


def measure(rows, y):
    given, chosen = (sv.ImageClustering(n, model=COSINE).fit(rows) for n in (y.max() + 1, None))
    dense, mapped = hdbscan(rows), umap_hdbscan(rows)
    return {
        "k-means, given the number": ari(y, k_means(rows, y)),
        "**Ours, given the number**": ari(y, given.labels_),
        "HDBSCAN": 100 * adjusted_rand_score(y, dense),
        "UMAP with HDBSCAN": 100 * adjusted_rand_score(y, mapped),
        "The same, with noise as singletons": ari(y, mapped),
        "**Ours, not given it**": ari(y, chosen.labels_),
    }


def run():
    table = defaultdict(lambda: defaultdict(list))
    for name in SETS:
        kinds = {
            "Plain DINOv2": plain(name, MODEL),
            "Default": our_rows(layers(name, DEFAULT), DEFAULT),
            "`deep-fused`": our_rows(layers(name, FUSED), FUSED),
        }
        for kind, rows in kinds.items():
            found = measure(rows, classes(name))
            print(name, kind, [round(value, 1) for value in found.values()], flush=True)
            for method, value in found.items():
                table[method][kind].append(value)
    return (table_row(method, figures) for method, figures in table.items())
