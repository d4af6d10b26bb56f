"""Spreading a few labels, or the evidence of class names, over unlabelled images.

It is expectation maximisation for a mixture with one mean a class, in which an image also leans to
the classes of its neighbours, as in TransCLIP (Zanella et al., 2024).
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr, softmax
from sklearn.preprocessing import normalize

from ..pairwise import pairwise_distances
from ._graph import ImageGraph

# The weights of the terms in a score. They were chosen on birds, satellite tiles and scenes.
_EXAMPLE_WEIGHT, _MEAN_WEIGHT, _NEIGHBOUR_WEIGHT, _BALANCE_WEIGHT = 4.5, 11.0, 2.0, 2.0
_N_ROUNDS = 15
_SAME_IMAGE = 1 - 1e-5  # The least weight of an edge from an image to itself.
_EXCESS_CHANGES = 0.1  # It was up to 0.07 where spreading helped, and over 0.15 with one big class.
_CERTAIN = 100  # What a label adds to its own image's score.


class Spreading:
    """The ``scores`` of each class for the images of ``graph``, as unscaled log-probabilities.

    ``codes`` holds each image's class, or -1. ``priors`` are such scores from another source, with
    which a class needs no labelled image. ``first_guesses`` are from those and the labels alone.
    """

    def __init__(
        self, graph: ImageGraph, codes: np.ndarray, priors: np.ndarray | None = None
    ) -> None:
        self.graph, points, rows = graph, graph.points, np.flatnonzero(codes >= 0)
        n_classes = codes.max() + 1 if priors is None else priors.shape[1]
        self._centre = points.mean(axis=0, dtype=np.float64).astype(np.float32)
        # Between the scale of the whole set and that of neighbours lies that of a class.
        spread = _squared_distances(points, self._centre[None]).mean()
        self.unit = float(spread * np.mean(2 - 2 * graph.similarities).clip(1e-6)) ** 0.5 or 1

        given = np.zeros((len(rows), n_classes), np.float32)
        given[np.arange(len(rows)), codes[rows]] = 1
        self._examples = self._means_of(points[rows], given, n_central=int(priors is not None))
        evidence, edges = self._evidence(points, priors), normalize(graph.edges(), "l1")
        self.first_guesses, chances = evidence.argmax(axis=1), softmax(2 * evidence, axis=1)
        for _ in range(_N_ROUNDS):
            chances[rows] = given
            sizes = chances.sum(axis=0) + 1
            self._means = self._means_of(points, chances, n_central=1)
            self._votes = _NEIGHBOUR_WEIGHT * chances + _balance(sizes)
            # Each image is left out of the means, or it would only confirm its own class.
            distances = _squared_distances(points, self._means) * (sizes / (sizes - chances)) ** 2
            self.scores = evidence - _MEAN_WEIGHT / self.unit * distances + edges @ self._votes
            chances = softmax(self.scores, axis=1)
        self.scores[rows] += _CERTAIN * given

    def scores_of(
        self, points: np.ndarray, links: csr_array, priors: np.ndarray | None = None
    ) -> np.ndarray:
        """Those of any images, from their points and links in the graph."""
        scores = self._evidence(points, priors) + normalize(links, "l1") @ self._votes
        scores -= _MEAN_WEIGHT / self.unit * _squared_distances(points, self._means)
        edges = links.tocoo()
        is_same = edges.data > _SAME_IMAGE  # It is in the means, and among its own neighbours.
        # Of several copies the last is assigned, and that should be any that has a label.
        order = np.argsort(self.scores.max(axis=1)[edges.col[is_same]], kind="stable")
        scores[edges.row[is_same][order]] = self.scores[edges.col[is_same][order]]
        return scores.astype(np.float64)

    def to_examples(self, points: np.ndarray) -> np.ndarray:
        """The squared distance from each point to the mean of each class's labelled images."""
        return _squared_distances(points, self._examples) / self.unit

    def _evidence(self, points: np.ndarray, priors: np.ndarray | None) -> np.ndarray:
        evidence = -_EXAMPLE_WEIGHT * self.to_examples(points)
        return evidence if priors is None else evidence + priors.astype(np.float32)

    def _means_of(self, points: np.ndarray, chances: np.ndarray, n_central: int) -> np.ndarray:
        """Each class also has ``n_central`` images at the centre, so a few images say little."""
        sums = chances.T @ points + n_central * self._centre
        return sums / (chances.sum(axis=0) + n_central)[:, None]


def changes_too_many(is_changed: np.ndarray, chances: np.ndarray) -> bool:
    """Whether spreading changed more guesses than their own ``chances`` expect to be wrong.

    It does so where one class has nearly all the images, by dividing it among the others.
    """
    return bool(is_changed.mean() > 1 - chances.max(axis=1).mean() + _EXCESS_CHANGES)


def _balance(sizes: np.ndarray) -> np.ndarray:
    """Holds large classes back, as they grow at the others' cost, if the sizes look about even."""
    return -_BALANCE_WEIGHT * evenness(sizes - 1) ** 4 * np.log(sizes)


def evenness(sizes: np.ndarray) -> float:
    """The effective number of classes as a share of all, which is 1 if their sizes are equal."""
    return float(np.exp(entr((sizes / sizes.sum()).clip(0)).sum()) / len(sizes))


def _squared_distances(points: np.ndarray, means: np.ndarray) -> np.ndarray:
    return pairwise_distances(points, means, metric="l2") ** 2
