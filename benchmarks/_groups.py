"""What the tables of `ImageClustering` share: its peers, and both ways to count noise."""

import warnings

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, pairwise_distances

import sklearn_semvis as sv

COSINE = sv.DirectDistance("cosine")


def our_rows(X, models):
    """`ImageClustering` with COSINE on these is the same as with the distance on the images."""
    return sv.DeepDistance(model=models).fit_transform(X)


def ari(y, labels):
    """In percent. An image of the class or the cluster -1 counts as one of its own."""
    alone = (np.where(codes < 0, -1 - np.arange(len(y)), codes) for codes in (y, labels))
    return 100 * adjusted_rand_score(*alone)


def k_means(rows, y):
    return KMeans(len(set(y) - {-1}), n_init=10, random_state=0).fit_predict(rows)


def hdbscan(rows):
    return HDBSCAN(copy=True).fit_predict(
        PCA(min(50, len(rows)), random_state=0).fit_transform(rows)
    )


def umap_hdbscan(rows):
    """With the settings that UMAP's manual gives for clustering, but for 15 neighbours."""
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        umap = UMAP(n_components=10, min_dist=0, metric="precomputed", random_state=0)
        points = umap.fit_transform(pairwise_distances(rows, metric="cosine"))
    return HDBSCAN(copy=True).fit_predict(points)


def table_row(title, figures):
    """The mean over the sets, and the worst, for each column of ``figures``."""
    cells = {k: f"{np.mean(v):.1f} ({np.min(v):.1f})" for k, v in figures.items()}
    return {"Mean (worst set)": title, **cells}
