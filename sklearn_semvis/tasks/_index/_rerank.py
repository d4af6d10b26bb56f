"""Re-ranking by diffusion on the neighbour graph of a query's nearest images.

The graph is made for each query, so an index stores none, and an update has none to mend.
"""

import numpy as np

from ..._utils import unit_rows

DEPTH = 200  # The images that are re-ranked.
_N_NEIGHBORS = 12
_ONE_WAY = 0.1  # The weight of an edge that is not mutual.
_ALPHA = 0.95  # Of a random walk: the chance that it goes on.
_DIRECT_SHARE = 0.3
_KEPT = 2  # These keep their places. The first is the query itself, if that is in the collection.


def reranked(distances: np.ndarray) -> np.ndarray:
    """The new order of the nearest images, from the distances among the query and them.

    Each image spreads over the graph as in manifold ranking (Zhou et al., 2003), and those that
    spread as the query does come first.
    """
    n_nodes = len(distances)
    np.fill_diagonal(distances, np.inf)
    k = int(np.clip(n_nodes // 8, 1, _N_NEIGHBORS))
    is_near = distances <= np.partition(distances, k - 1, axis=1)[:, k - 1, None]
    np.fill_diagonal(distances, lowest := distances.min())
    similarity = 1 - (distances - lowest) / (float(np.ptp(distances)) or 1)
    graph = ((is_near & is_near.T) + _ONE_WAY * (is_near ^ is_near.T)) * similarity
    roots = np.sqrt(graph.sum(axis=1) + 1e-6)
    spread = unit_rows(np.linalg.inv(np.eye(n_nodes) - _ALPHA * graph / roots / roots[:, None]))
    scores = ((1 - _DIRECT_SHARE) * spread @ spread[0] + _DIRECT_SHARE * similarity[0])[1:]
    scores[:_KEPT] = np.inf
    return np.argsort(-scores, kind="stable")
