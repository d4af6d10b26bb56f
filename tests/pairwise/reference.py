"""The plain float64 definitions that the kernels and searches are checked against."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel


def reference_distances(X, Y, metric):
    X, Y = np.array(X, np.float64), np.array(Y, np.float64)
    if metric == "chi2":
        return -additive_chi2_kernel(X, Y)
    return cdist(X, Y, {"l1": "cityblock", "l2": "euclidean", "cosine": "cosine"}[metric])
