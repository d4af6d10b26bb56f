"""How well a pool's codes rank its rows, measured against exact search."""

from collections.abc import Callable

import numpy as np

from .._utils import sample_rows
from ..pairwise import pairwise_distances
from ._codes import Codes, Encoder
from ._exact import exact_search
from ._rows import Rows
from ._scan import Panels, paired_scores, zero_scores
from ._tasks import Run
from ._top_k import distances_of, indices_of

DEPTHS = np.r_[128:512:16, 512:1025:64]  # The numbers of neighbours that are measured.
_N_QUERIES = 48
RECALL = 0.999
# A row is in a cluster if so many others are within a third of the distance of the near rows.
_CLUSTER_ROWS = 32
# Margins are in standard errors. Only the margin keeps a whole cluster from being missed.
_MARGIN, _MARGIN_AMONG_CLUSTERS = 3.5, 6


def search_trial(store: Rows, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Some of the pool's rows, and the keys of their true neighbours."""
    X = store.take(sample_rows(len(store), _N_QUERIES, 2))
    return X, exact_search(store, X, min(int(DEPTHS[-1]), len(store)), run)


def measure_codes(
    store: Rows,
    encoder: Encoder,
    codes_at: Callable[[np.ndarray], Codes],
    sampled: np.ndarray,
    X: np.ndarray,
    keys: np.ndarray,
) -> dict[str, np.ndarray]:
    """The ``lengths`` and ``margin`` of an index whose sample is the rows ``sampled``."""
    queries, sample = encoder.encode(X, store.metric), Panels.of(codes_at(sampled))
    weights, zeros = -queries.values, zero_scores(queries)
    distinct, places = np.unique(indices_of(keys).ravel(), return_inverse=True)
    codes, ranks = codes_at(distinct), np.empty(keys.shape)
    # The error is measured on near rows, but not so near as to be variants of the query.
    near_ranks = (np.linspace(0.01, 0.1, 32) * len(sampled)).astype(int)
    implied, true = np.empty((2, len(X), len(near_ranks)))
    for query, own in enumerate(places.reshape(keys.shape)):
        scores = sample.scores(weights[query, None])[0, : len(sampled)]
        order = np.argsort(scores)
        passed = scores[order].searchsorted(paired_scores(weights[query], codes.take(own)), "right")
        ranks[query] = (passed + 1) * len(store) / len(sampled)
        near = order[near_ranks]
        implied[query] = np.sqrt(np.maximum(scores[near] - zeros[query], 0))
        true[query] = pairwise_distances(
            X[query, None], store.take(sampled[near]), metric=store.metric
        )

    power = 0.5 if store.metric in ("chi2", "cosine") else 1  # These two grow like squares.
    true **= power
    unit = implied.mean(axis=1) / np.maximum(true.mean(axis=1), 1e-300)
    error = np.median(np.std(implied - true * unit[:, None], axis=1))
    in_cluster = distances_of(keys[:, :_CLUSTER_ROWS])[:, -1] ** power < true.mean(axis=1) / 3
    return {
        "lengths": np.array([np.quantile(ranks[:, :depth], RECALL) for depth in DEPTHS]),
        "margin": np.array(
            [error * (_MARGIN_AMONG_CLUSTERS if in_cluster.mean() > 0.1 else _MARGIN)]
        ),
    }
