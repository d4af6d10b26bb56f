"""What a few-shot classifier learns from unlabelled images, of its examples' kind or of another."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from ..distances import fit_temperature, nearest_class_threshold
from ._graph import ImageGraph
from ._spreading import Spreading

# The prior of the temperature. It was chosen on birds, satellite tiles and scenes.
_TEMPERATURE, _SPREAD = 1.5, 0.25
_N_NEAREST = 20


class Transduction:
    """Spreads the ``codes`` over the graph, and calibrates that on held-out ``folds`` of them."""

    def __init__(self, graph: ImageGraph, codes: np.ndarray, folds: list[np.ndarray]) -> None:
        self.graph, self.spreading, self.temperature = graph, Spreading(graph, codes), _TEMPERATURE
        if folds:
            scores = np.vstack([Spreading(graph, _without(codes, f)).scores[f] for f in folds])
            true = codes[np.concatenate(folds)]
            self.temperature = fit_temperature(scores, true, _TEMPERATURE, _SPREAD)

        # Across two kinds of image, some examples are far from every image. So a distance to one
        # is taken beside the least. Its mean over the neighbours is less noisy than its own.
        edges, own = normalize(graph.edges(), "l1"), self.spreading.to_examples(graph.points)
        self._smoothed, self._offsets = (own + edges @ own) / 2, 0
        distances = self._across_kinds(graph.points, edges)[codes < 0]
        self._offsets = distances.min(axis=0) / 2
        self._unlabelled = distances - self._offsets

    def measure(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits, and the distance to the nearest class if its examples are of another kind."""
        points = self.graph.embed(X)
        links = self.graph.links(points)
        # An image of a class that the graph lacks must not pass for one of its distant neighbours.
        remoteness = self.graph.remoteness(links) / self.spreading.unit
        nearest = self._across_kinds(points, normalize(links, "l1")).min(axis=1) + remoteness
        return self.spreading.scores_of(points, links) / self.temperature, nearest

    def threshold(self, rate: float) -> float:
        """For that distance. An image's second class shows how near it would be without its first.

        That holds for images of known classes, so only the nearest to each class are used.
        """
        nearest = np.argsort(self._unlabelled, axis=0)[:_N_NEAREST]
        distances = self._unlabelled[np.unique(nearest)]
        (first, second), codes = np.sort(distances, axis=1).T[:2], distances.argmin(axis=1)
        return nearest_class_threshold((second, codes), (first, codes), rate)

    def _across_kinds(self, points: np.ndarray, links: csr_array) -> np.ndarray:
        own = self.spreading.to_examples(points)
        return (own + 3 * (links @ self._smoothed)) / 4 - self._offsets


def _without(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(np.isin(np.arange(len(codes)), rows), -1, codes)
