"""Answering with an ancestor of the predicted class, at a confidence that holds on new data.

An answer climbs from the predicted class until its subtree holds more than a threshold of the
probability. The threshold is a conformal quantile of held-out images.
"""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from scipy.stats import binom

from .._utils import row_blocks
from ..taxonomy import Taxonomy, normalize

# The chance that the held-out images were so easy that the confidence does not hold.
RISK = 0.05


def check_enough_images(n_images: int, confidence: float) -> None:
    if n_images < (needed := math.ceil(math.log(RISK) / math.log(confidence))):
        raise ValueError(
            f"confidence={confidence} can be shown only from {needed:,} labelled images or more, "
            f"and n_samples = {n_images}. Add images, or lower it."
        )


class BackOff:
    """The classes and their ancestors as numbered nodes. ``answers`` is what each is called."""

    def __init__(self, taxonomy: Taxonomy, classes: np.ndarray, mapping: Any) -> None:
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
        self.sharpness = _inverse_temperature(self._log(probabilities[::step]), true[::step])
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
            masses = softmax(self.sharpness * self._log(probabilities[rows]), axis=1) @ self.below
            nodes, each = self.nodes[predicted[rows]], np.arange(len(masses))
            for _ in range(self.depth + 1):
                yield rows, nodes, masses[each, nodes].round(12)
                parents = self.parents[nodes]  # Of several, the most probable is taken.
                nodes = parents[each, masses[each[:, None], parents].argmax(axis=1)]

    def _log(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(probabilities, self.least))


def _inverse_temperature(logits: np.ndarray, true: np.ndarray) -> float:
    """Temperature scaling (Guo et al., 2017). A weak prior keeps it finite without any mistake."""

    def loss(log_factor: float) -> float:
        scaled = log_softmax(math.exp(log_factor) * logits, axis=1)
        return log_factor**2 - scaled[np.arange(len(true)), true].sum()

    return math.exp(minimize_scalar(loss, bounds=(-5, 5), options={"xatol": 0.01}).x)


def _names(
    taxonomy: Taxonomy, concepts: list[Any], classes: np.ndarray, mapping: Any
) -> np.ndarray:
    """Each concept's readable name, or its unique name where that could mean something else."""
    taken = {normalize(label) for label in (*classes.tolist(), *dict(mapping or {}))}

    def name(concept: Any) -> Any:
        readable = taxonomy.name(concept)
        is_clear = normalize(readable) not in taken and taxonomy.senses(readable) == [concept]
        return readable if is_clear and readable != str(concept) else taxonomy.unique_name(concept)

    return np.fromiter(map(name, concepts), object, len(concepts))
