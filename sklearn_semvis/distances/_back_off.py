"""Answering with an ancestor of the predicted class, at a confidence that holds on new data.

An answer climbs from the predicted class until its subtree holds more than a threshold of the
probability. The threshold is a conformal quantile of held-out images.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .._utils import row_blocks
from ..taxonomy import Taxonomy, normalize
from ._calibration import fit_temperature

# The chance that the held-out images were so easy that the confidence does not hold.
RISK = 0.05
_TEMPERATURE_SPREAD = 0.5**0.5  # A weak prior, which leaves the probabilities as they are.


class Climb(NamedTuple):
    """For each image, the nodes from its class up to the root, and their subtrees' probability."""

    nodes: np.ndarray
    masses: np.ndarray

    def first_above(self, threshold: float) -> np.ndarray:
        is_sure = (self.masses > threshold) | (self.nodes == self.nodes[:, -1:])
        return self.nodes[np.arange(len(is_sure)), is_sure.argmax(axis=1)]

    def threshold(self, is_right: np.ndarray, confidence: float) -> float:
        """The least at which this share of answers is right, given which of the nodes are."""
        from scipy.stats import binom  # It is slow to import.

        n_images = len(is_right)
        if n_images < (needed := math.ceil(math.log(RISK) / math.log(confidence))):
            raise ValueError(
                f"confidence={confidence} can be shown only from {needed:,} labelled images or "
                f"more, and n_samples = {n_images}. Add images, or lower it."
            )
        # An answer is right if the threshold is at least the mass of the last wrong node.
        least = np.sort(self.masses.max(axis=1, where=~is_right, initial=0))
        rank = min(int(binom.ppf(1 - RISK, n_images, confidence)), n_images - 1)
        # However accurate the classifier is on the whole, a guess between two breeds is "dog".
        return max(float(least[rank]), min(confidence, 0.5))


class BackOff:
    """The classes and their ancestors as numbered nodes, whose ids are ``concepts``."""

    def __init__(
        self,
        taxonomy: Taxonomy,
        classes: Iterable[Hashable],
        mapping: Mapping[Any, Hashable] | None = None,
    ) -> None:
        own = taxonomy.resolve(classes, mapping)
        graph = taxonomy.subgraph(own)
        self.taxonomy, self.concepts, self.depth = taxonomy, list(graph), graph.max_depth
        self.number = {concept: node for node, concept in enumerate(graph)}
        self.nodes = np.array([self.number[concept] for concept in own])
        self.below = graph.ancestor_matrix(own)
        parents: list[list[int]] = [[] for _ in graph]
        for child, parent in graph.edges():
            parents[self.number[child]].append(self.number[parent])
        # Each row is filled up by repeating its parents, and the root is its own parent.
        width = max(1, *map(len, parents))
        self.parents = np.array([((row or [n]) * width)[:width] for n, row in enumerate(parents)])
        self.temperature, self.least = 1.0, 1e-30

    def fit_temperature(self, probabilities: np.ndarray, true: np.ndarray) -> None:
        """From held-out images, and the positions of their classes."""
        # A probability of zero, as from a vote, counts as half the least one that is above zero.
        self.least = max(float(probabilities[probabilities > 0].min()) / 2, 1e-30)
        step = max(1, probabilities.size // 2**20)  # One number needs only a sample.
        logits = np.log(np.maximum(probabilities[::step], self.least))
        self.temperature = fit_temperature(logits, true[::step], 1, _TEMPERATURE_SPREAD)

    def climb(self, probabilities: np.ndarray, predicted: np.ndarray) -> Climb:
        """The way up from the classes at the positions ``predicted``."""
        shape = len(predicted), self.depth + 1
        climb = Climb(np.empty(shape, int), np.empty(shape))
        for rows in row_blocks(len(predicted), 32 * len(self.parents), max_rows=1024):
            logits = np.log(np.maximum(probabilities[rows], self.least), dtype=np.float64)
            masses = softmax(logits / self.temperature, axis=1) @ self.below
            nodes, each = self.nodes[predicted[rows]], np.arange(len(masses))
            for step in range(self.depth + 1):
                climb.nodes[rows, step] = nodes
                climb.masses[rows, step] = masses[each, nodes].round(12)
                parents = self.parents[nodes]  # Of several, the most probable is taken.
                nodes = parents[each, masses[each[:, None], parents].argmax(axis=1)]
        return climb

    def names(self, nodes: np.ndarray, taken: Iterable[Hashable] = ()) -> np.ndarray:
        """Each node's readable name, or its unique name where that could mean something else."""
        taxonomy, reserved = self.taxonomy, set(map(normalize, taken))

        def name(concept: Hashable) -> Hashable:
            readable = taxonomy.name(concept)
            is_clear = normalize(readable) not in reserved and readable != str(concept)
            is_clear = is_clear and taxonomy.senses(readable) == [concept]
            return readable if is_clear else taxonomy.unique_name(concept)

        distinct, inverse = np.unique(nodes, return_inverse=True)
        return np.fromiter((name(self.concepts[node]) for node in distinct), object)[inverse]
