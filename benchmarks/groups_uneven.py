"""`ImageClustering` with the default distance on harder collections, beside peers on plain DINOv2.

Uneven classes fall geometrically in size, from all of their images to two. A large class has all of
its images, and about as many as up to nine others together, which have at least two each. Strays
are a tenth of the images, each from another class of Caltech-101, which itself keeps 31 classes.
Cells are the adjusted Rand index in percent, where each stray, true or reported, is a class of its
own.
"""

from collections import defaultdict

import numpy as np
from sklearn.cluster import AgglomerativeClustering

import sklearn_semvis as sv

from ._accuracy import DEFAULT, classes, layers, plain
from ._groups import COSINE, ari, k_means, our_rows, table_row, umap_hdbscan
from ._network import MODEL
from ._sets import SETS


def both_rows(name):
    return layers(name, DEFAULT), plain(name, MODEL)


def uneven(name, rng):
    y = classes(name)
    places = np.array([np.sum(y[:n] == y[n]) for n in range(len(y))])
    kept = places < rng.permutation(np.geomspace(2, places.max() + 1, y.max() + 1)).round()[y]
    return *(rows[kept] for rows in both_rows(name)), y[kept]


def one_large(name, rng):
    y = classes(name)
    large, *others = (np.flatnonzero(y == c) for c in rng.permutation(y.max() + 1)[:10])
    size = max(2, len(large) // len(others))
    kept = np.hstack([large, *(rows[:size] for rows in others[: len(large) // size])])
    return *(rows[kept] for rows in both_rows(name)), np.unique(y[kept], return_inverse=True)[1]


def three_each(name, rng):
    y = classes(name)
    kept = np.hstack([rng.permutation(np.flatnonzero(y == c))[:3] for c in np.unique(y)])
    return *(rows[kept] for rows in both_rows(name)), y[kept]


def with_strays(name, rng):
    y, objects = classes(name), classes("caltech")
    kept, first = (y < 31, 31) if name == "caltech" else (y >= 0, 0)
    sources = rng.permutation(np.arange(first, 102))[: kept.sum() // 9]
    strays = [rng.choice(np.flatnonzero(objects == source)) for source in sources]
    pairs = zip(both_rows(name), both_rows("caltech"), strict=True)
    return *(np.vstack([a[kept], b[strays]]) for a, b in pairs), np.r_[y[kept], [-1] * len(strays)]


def measure(X, plain_rows, y):
    rows = our_rows(X, DEFAULT)
    given, chosen = (sv.ImageClustering(n, model=COSINE).fit(rows) for n in (y.max() + 1, None))
    linkage = AgglomerativeClustering(y.max() + 1, metric="cosine", linkage="average")
    found = {
        "k-means": ari(y, k_means(plain_rows, y)),
        "Average linkage": ari(y, linkage.fit_predict(plain_rows)),
        "**Ours, given the number**": ari(y, np.where(given.strays_, -1, given.labels_)),
        "UMAP with HDBSCAN": ari(y, umap_hdbscan(plain_rows)),
        "**Ours, not given it**": ari(y, np.where(chosen.strays_, -1, chosen.labels_)),
        "Others kept in a group %": 100 * np.mean(~chosen.strays_[y >= 0]),
    }
    return found | ({"Strays found %": 100 * chosen.strays_[y < 0].mean()} if y.min() < 0 else {})


def run():
    draws = {"Uneven classes": uneven, "One large class": one_large, "Three of each": three_each}
    for title, draw in (draws | {"A tenth of strays": with_strays}).items():
        figures = defaultdict(list)
        for name in SETS:
            found = measure(*draw(name, np.random.default_rng(7)))
            print(name, title, np.round(list(found.values()), 1), flush=True)
            for column, value in found.items():
                figures[column].append(value)
        yield table_row(title, figures)
