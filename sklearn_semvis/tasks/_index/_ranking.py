"""Ranking an index's images: by their distance from an image, from words, or from examples."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from ... import neighbors
from ..._utils import parallel_map, row_blocks, sample_rows, unit_rows
from ...distances import PlainDistance
from ...pairwise import METRICS
from ...store import Store
from ._model import network_steps
from ._rerank import DEPTH, reranked
from ._state import IMAGES, State

Found = tuple[np.ndarray, np.ndarray]  # Distances, and the rows that have them.
Results = tuple[np.ndarray, np.ndarray]  # Distances and hits, with a row for each query.
Measure = Callable[[np.ndarray, np.ndarray], np.ndarray] | None  # In place of the rows' metric.

_SMOOTHED = 150  # So many of a collection's best matches have their distances smoothed.
_SMOOTHING, _RANK_SCALE = 3, 4  # The strongest edge, and the ranks over which it falls by 1 / e.
_GREATEST_LOSS = 2  # In standard deviations of what smoothing changes.
_RIDGE, _N_TYPICAL = 0.5, 256  # The regression's penalty, and the rows that give its scale.
_HUB_NEIGHBORS = 10  # An image's mean distance to so many neighbours shows whether it is a hub.
_UNLIKED = -0.1  # A liked image's target is 1, and that of a typical one 0.


def smoothed(values: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Images' distances from a query, drawn towards those of their mutual neighbours.

    This is Laplacian regularisation on the images' own ``distances``. No result is above the
    greatest value. An image that matches far better than its look-alikes is what a specific query
    is after, so the loss of each is limited (Efron and Morris, 1971).
    """
    ranks = np.argsort(np.argsort(distances, kind="stable"))  # Each image's own is 0.
    graph = _SMOOTHING * np.exp((1 - np.maximum(ranks, ranks.T)) / _RANK_SCALE)
    smooth = np.linalg.solve(np.diag(1 + graph.sum(axis=1)) - graph, values)
    return np.minimum(smooth, values + _GREATEST_LOSS * np.std(smooth - values))


@dataclass
class Ranking:
    """A search of the set ``name``, for up to ``count`` of the images that ``among`` allows."""

    state: State
    name: str
    plain: PlainDistance
    count: int
    among: np.ndarray | None
    n_jobs: int | None

    def by_images(self, X: np.ndarray, rerank: bool, recall: float) -> Results:
        """The nearest to each row of ``X``, by the model's own distance."""
        plain, store, metric = self.plain, self._store, self.plain.ranking_metric

        def rank(found: tuple[np.ndarray, ...]) -> Found:
            query, values, rows = found
            if len(rows) and metric != plain.comparison["metric"]:
                values = plain.between(query[None], store.take(rows))[0]
            order = np.argsort(values, kind="stable")
            if len(rows) and rerank:
                nodes = np.vstack([query, store.take(rows[order[:DEPTH]])])
                order[:DEPTH] = order[reranked(plain.between(nodes, nodes).astype(np.float64))]
            return values[order], rows[order]

        depth, blocks = max(self.count, DEPTH * rerank), []
        for block in row_blocks(len(X), 64 * depth, max_rows=4096):
            queries = plain.ranking_queries(X[block]) if metric else X[block]
            measure = None if metric else plain.between
            found = self._nearest(queries, depth, self._allowed, measure, recall)
            n_jobs = self.n_jobs if rerank else 1
            ranked = parallel_map(rank, zip(X[block], *found, strict=True), n_jobs=n_jobs)
            blocks.append(self._hits(ranked))
        distances, hits = map(np.vstack, zip(*blocks, strict=True))
        return distances, hits

    def by_texts(self, X: np.ndarray) -> Results:
        """The best matches of each text's row, smoothed over those of them that look alike."""
        stores, main, found = [self._store], self.state.sets[IMAGES]["model"], []
        # The main set's rows show that too, if they are vectors that come from a network.
        if network_steps(main) and main["plain"]["comparison"]["metric"] in METRICS:
            stores.append(self.state.stores[IMAGES])
        for query in X[:, None]:
            (values,), (rows,) = self._nearest(query, _SMOOTHED)
            units = (unit_rows(each.take(each.find(self._store.keys[rows]))) for each in stores)
            cosines = (each @ each.T for each in units)
            between = -np.sum([each / (each.std() or 1) for each in cosines], axis=0)
            found.append(self._continued(query, smoothed(values, between), rows))
        return self._hits(found)

    def by_examples(self, X: np.ndarray, is_liked: np.ndarray) -> Results:
        """One ranking, by kernel ridge regression of ``is_liked`` on the examples' rows.

        The kernel falls from 1 to 0 as the model's distance grows to that of a typical image. So
        the prediction is a weighted sum of the distances from the examples.
        """
        plain, store = self.plain, self._store
        typical = abs(plain.between(X, store.take(sample_rows(len(store), _N_TYPICAL))).mean())
        kernel = np.maximum(1 - plain.between(X, X) / (typical or 1), 0) + _RIDGE * np.eye(len(X))
        weights = np.linalg.lstsq(kernel, np.where(is_liked, 1, _UNLIKED), rcond=None)[0][None]

        def weighted(_: np.ndarray, Y: np.ndarray) -> np.ndarray:
            return weights @ plain.between(X, Y) / np.abs(weights).sum()

        query = weights @ unit_rows(X)  # Under cosine, this one row ranks as that sum does.
        measure = None if plain.comparison["metric"] == "cosine" else weighted
        (values,), (rows,) = self._nearest(query, _SMOOTHED, measure=measure)
        between = plain.between(Y := store.take(rows), Y)
        # A hub is near many queries, so it is moved back (Conneau et al., 2018).
        radii = np.sort(between)[:, : _HUB_NEIGHBORS + 1].mean(axis=1)
        values = smoothed(values + (radii.max() - radii) / 2, between)
        return self._hits([self._continued(query, values, rows, measure, np.ptp(radii) / 2)])

    @property
    def _store(self) -> Store:
        return self.state.stores[self.name]

    @cached_property
    def _allowed(self) -> np.ndarray | None:
        """Which rows belong to an allowed image."""
        if self.among is None:
            return None
        rows = self.state.rows_of_images(self.name)[self.among]
        return np.bincount(rows[rows >= 0], minlength=len(self._store)) > 0

    def _nearest(
        self,
        X: np.ndarray,
        count: int,
        among: np.ndarray | None = None,
        measure: Measure = None,
        recall: float = 1,
    ) -> Found:
        """The nearest rows, by default exactly: an index errs on a query that is like no image."""
        if not (count := min(count, len(self._store) if among is None else among.sum())):
            return np.empty((len(X), 0)), np.empty((len(X), 0), int)
        return neighbors.kneighbors(
            self._store, X, count, recall=recall, among=among, measure=measure, n_jobs=self.n_jobs
        )

    def _continued(
        self,
        query: np.ndarray,
        values: np.ndarray,
        rows: np.ndarray,
        measure: Measure = None,
        offset: float = 0,
    ) -> Found:
        """The allowed ones of the collection's best ``rows``, then the nearest other allowed rows.

        So a filter changes no distance. The ``offset`` keeps the latter behind the ``values``.
        """
        others = np.ones(len(self._store), bool) if self._allowed is None else self._allowed.copy()
        is_kept, others[rows] = others[rows], False
        order = np.flatnonzero(is_kept)[np.argsort(values[is_kept], kind="stable")]
        later = self._nearest(query, max(0, self.count - len(order)), others, measure)
        return np.r_[values[order], later[0][0] + offset], np.r_[rows[order], later[1][0]]

    def _hits(self, found: list[Found]) -> Results:
        """The allowed images of these rows. Images of equal content share a row."""
        keys = [self._store.keys[rows[: self.count]].tolist() for _, rows in found]
        twins = defaultdict(list)
        for entry in self.state.catalogue.among("key", set(chain(*keys))):
            if self.among is None or self.among[entry.position]:
                twins[entry.key].append(entry.hit(self.state.folder))
        distances, hits = [], []
        for (values, _), own in zip(found, keys, strict=True):
            repeats = [len(twins[key]) for key in own]
            distances.append(values[: self.count].repeat(repeats)[: self.count])
            hits.append([hit for key in own for hit in twins[key]][: self.count])
        return np.array(distances, np.float32), np.array(hits, object)
