"""Answering with an ancestor of the predicted class, at a confidence that holds on new data.

An answer climbs from the predicted class until its subtree holds more than a threshold of the
probability. The threshold is a conformal quantile of held-out images.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from scipy.stats import binom

from .._utils import row_blocks
from ..distances import fit_temperature
from ..taxonomy import Taxonomy, normalize

# The chance that the held-out images were so easy that the confidence does not hold.
RISK = 0.05
_TEMPERATURE_SPREAD = 0.5**0.5  # A weak prior, which leaves the probabilities as they are.

Concepts = Mapping[Any, Hashable] | None


def check_enough_images(n_images: int, confidence: float) -> None:
    if n_images < (needed := math.ceil(math.log(RISK) / math.log(confidence))):
        raise ValueError(
            f"confidence={confidence} can be shown only from {needed:,} labelled images or more, "
            f"and n_samples = {n_images}. Add images, or lower it."
        )


class BackOff:
    """The classes and their ancestors as numbered nodes. ``answers`` is what each is called."""

    def __init__(self, taxonomy: Taxonomy, classes: np.ndarray, mapping: Concepts) -> None:
        concepts = taxonomy.resolve(classes, mapping)
        graph = taxonomy.subgraph(concepts)
        number = {concept: node for node, concept in enumerate(graph)}
        self.nodes = np.array([number[concept] for concept in concepts])
        self.below = sparse.csr_array(graph.ancestor_matrix(concepts))
        # Each row is filled up by repeating its parents, and the root is its own parent.
        parents = [[number[p] for p in graph.parents(c)] or [number[c]] for c in graph]
        width = max(map(len, parents))
        self.parents = np.array([np.resize(row, width) for row in parents])
        self.root, self.depth = number[graph.root], graph.max_depth
        self.classes = classes
        self.answers = _names(taxonomy, list(graph), classes, mapping)
        self.answers[self.nodes] = classes.tolist()

    def fit(
        self, probabilities: np.ndarray, predicted: np.ndarray, true: np.ndarray, confidence: float
    ) -> Self:
        """Choose the threshold from held-out images. Classes are given by their positions."""
        # A probability of zero, as from a vote, counts as half the least one that is above zero.
        self.least = max(float(probabilities[probabilities > 0].min()) / 2, 1e-30)
        step = max(1, probabilities.size // 2**20)  # One number needs only a sample.
        logits = self._log(probabilities[::step])
        self.temperature = fit_temperature(logits, true[::step], 1, _TEMPERATURE_SPREAD)
        # An answer is right if the threshold is at least the mass of the last wrong node.
        needed = np.zeros(len(true))
        for rows, nodes, mass in self._climb(probabilities, predicted):
            is_wrong = self.below[true[rows], nodes] == 0
            needed[rows] = np.where(is_wrong, mass, needed[rows])
        rank = min(int(binom.ppf(1 - RISK, len(true), confidence)), len(true) - 1)
        # However accurate the classifier is on the whole, a guess between two breeds is "dog".
        self.threshold = max(float(np.sort(needed)[rank]), min(confidence, 0.5))
        return self

    def predict(self, probabilities: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        chosen = np.full(len(predicted), -1)
        start = self.nodes[predicted]
        for rows, nodes, mass in self._climb(probabilities, predicted):
            is_sure = (mass > self.threshold) | (nodes == self.root)
            chosen[rows] = np.where((chosen[rows] < 0) & is_sure, nodes, chosen[rows])
        # Two classes may be one concept, and then the predicted one is meant.
        answers = np.where(
            chosen == start, self.classes[predicted].astype(object), self.answers[chosen]
        )
        return answers.astype(str) if all(isinstance(a, str) for a in self.answers) else answers

    def is_right(self, answers: np.ndarray, true: np.ndarray) -> np.ndarray:
        """Whether each answer is the class at the position ``true``, or is above it."""
        node = dict(zip(self.answers.tolist(), range(len(self.answers)), strict=True))
        node |= dict(zip(self.classes.tolist(), self.nodes.tolist(), strict=True))
        return self.below[true, np.array([node[answer] for answer in answers.tolist()])] > 0

    def _climb(
        self, probabilities: np.ndarray, predicted: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For blocks of rows, each step up: the nodes, and the probability in their subtrees."""
        for rows in row_blocks(len(predicted), 32 * len(self.parents), max_rows=1024):
            masses = softmax(self._log(probabilities[rows]) / self.temperature, axis=1) @ self.below
            nodes, each = self.nodes[predicted[rows]], np.arange(len(masses))
            for _ in range(self.depth + 1):
                yield rows, nodes, masses[each, nodes].round(12)
                parents = self.parents[nodes]  # Of several, the most probable is taken.
                nodes = parents[each, masses[each[:, None], parents].argmax(axis=1)]

    def _log(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(probabilities, self.least))


def _names(
    taxonomy: Taxonomy, concepts: list[Hashable], classes: np.ndarray, mapping: Concepts
) -> np.ndarray:
    """Each concept's readable name, or its unique name where that could mean something else."""
    taken = {normalize(label) for label in (*classes.tolist(), *dict(mapping or {}))}

    def name(concept: Hashable) -> Hashable:
        readable = taxonomy.name(concept)
        is_clear = normalize(readable) not in taken and taxonomy.senses(readable) == [concept]
        return readable if is_clear and readable != str(concept) else taxonomy.unique_name(concept)

    return np.fromiter(map(name, concepts), object, len(concepts))
