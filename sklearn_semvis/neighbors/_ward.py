"""Small clusters by Ward's method."""

from collections.abc import Iterable

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage


def ward_clusters(distances: np.ndarray, counts: Iterable[int]) -> list[np.ndarray]:
    """Each row's cluster, numbered from 0, for each of these numbers of clusters.

    ``distances`` holds those of all pairs, condensed as by `scipy.spatial.distance.squareform`.
    The clusterings are cuts of one tree, so they nest. Ties may give fewer clusters than asked.
    """
    tree = linkage(distances, "ward")
    # SciPy 1.13's "maxclust" never cuts above the first merge alone.
    heights = [tree[-count, 2] if count <= len(tree) else -1 for count in counts]
    return [fcluster(tree, height, "distance") - 1 for height in heights]
