"""From the rows of queries to the distances and paths of their nearest images."""

import numpy as np

from ..._utils import parallel_map, row_blocks
from ...distances import PlainDistance
from ...neighbors import kneighbors
from ...pool import Store
from ._rerank import DEPTH, reranked
from ._sources import path_of
from ._state import State


def nearest_images(
    state: State,
    plain: PlainDistance,
    X: np.ndarray,
    count: int,
    *,
    rerank: bool,
    recall: float,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    store, folder = state.store, state.folder
    if X.shape[1] != store.n_features:
        raise ValueError(
            f"The model gives rows of {X.shape[1]} values, but those of the index in {state.root} "
            f"have {store.n_features}. Pass the model that it was built with."
        )
    for file in state.catalogue.files:
        file.verify()  # Reading the map of a truncated file would crash the process.
    depth = min(max(count, DEPTH * rerank), len(store))
    distances, paths = np.empty((len(X), count), np.float32), np.empty((len(X), count), object)
    for block in row_blocks(len(X), 64 * depth, max_rows=4096):
        found = _nearest_rows(store, plain, X[block], depth, rerank, recall, n_jobs)
        for query, (values, rows) in enumerate(found, block.start):
            positions, names = zip(*state.catalogue.names_of_rows(rows, count), strict=True)
            distances[query] = values[list(positions)]
            paths[query] = [path_of(folder, name) for name in names]
    return distances, paths


def _nearest_rows(
    store: Store,
    plain: PlainDistance,
    X: np.ndarray,
    depth: int,
    rerank: bool,
    recall: float,
    n_jobs: int | None,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each query's distances, as the model gives them, and rows."""
    if plain.ranking_metric is None:
        distances, indices = kneighbors(store, X, depth, measure=plain.between, n_jobs=n_jobs)
    else:
        queries = plain.ranking_queries(X)
        distances, indices = kneighbors(store, queries, depth, recall=recall, n_jobs=n_jobs)
    is_metric = plain.ranking_metric == plain.comparison["metric"]

    def finish(query: int) -> tuple[np.ndarray, np.ndarray]:
        rows, own = indices[query], X[query, None]
        values = distances[query] if is_metric else plain.between(own, store.take(rows))[0]
        order = np.argsort(values, kind="stable")
        if rerank:
            nodes = np.vstack([own, store.take(rows[order[:DEPTH]])])
            order[:DEPTH] = order[reranked(plain.between(nodes, nodes).astype(np.float64))]
        return values[order], rows[order]

    return parallel_map(finish, range(len(X)), n_jobs=n_jobs if rerank else 1)
