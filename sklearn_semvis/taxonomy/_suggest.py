"""Guess which sense each class name has in a data set of images."""

from functools import partial
from typing import Any

import numpy as np

from ._graph import Graph
from ._information import intrinsic
from ._lexicon import Lexicon, normalize
from ._measures import Request, semantic_matrix
from ._wordnet import WordNetLexicon

# Scores are on the scale of Lin's similarity, 0 to 1. The weights rank the evidence, and were not
# fitted: being a thing outweighs the company that a sense keeps, which outweighs its frequency.
_KINDS = {
    "physical_entity.n.01": 0.5,
    "object.n.01": 0.1,
    "food.n.01": 0.1,
    "food.n.02": 0.1,
    "process.n.06": -0.3,
    "person.n.01": -0.15,  # Many things lend their name to a kind of person: tiger, shark, peach.
}
_PROPER_NAME = -0.3
_PER_LOG_RANK = -0.1
_N_NEAREST = 3
_MAX_CONTEXT = 500
_N_ROUNDS = 3


def guess_candidates(graph: Graph, lexicon: Lexicon, name: Any) -> list[int]:
    """Senses for a compound that is no entry itself: a "maple tree" is a maple, or else a tree."""
    *modifiers, head = normalize(name).split() or [""]
    if not modifiers or not head.isalpha():
        return []
    kinds, qualifiers = lexicon.senses(head), lexicon.senses(" ".join(modifiers))
    narrower = [node for node in qualifiers if np.isin(kinds, graph.ancestry([node]).nodes).any()]
    return narrower or kinds or qualifiers


def choose_senses(graph: Graph, lexicon: Lexicon, candidates: list[list[int]]) -> list[int]:
    """One node from each list, which is ordered from the most frequent sense to the least."""
    sizes = np.array([len(senses) for senses in candidates])
    if not (sizes > 1).any():
        return [senses[0] for senses in candidates]
    nodes, starts = np.concatenate(candidates), np.cumsum(sizes) - sizes
    owners = np.repeat(np.arange(len(sizes)), sizes)
    ranks = np.arange(len(nodes)) - starts[owners]
    prior = _PER_LOG_RANK * np.log1p(ranks) + _concreteness(graph, lexicon, nodes)

    # The other classes, by their first nodes so that the order of the names does not matter.
    context = np.argsort(nodes[starts], kind="stable")[:: -(-len(sizes) // _MAX_CONTEXT)]
    columns = np.concatenate([np.arange(starts[i], starts[i] + sizes[i]) for i in context])
    request = Request(graph, nodes, nodes[columns], partial(intrinsic, graph), lexicon.unique_names)
    similarity = semantic_matrix(request, "lin", as_distance=False, dtype=np.float32)
    similarity[owners[:, None] == owners[columns]] = 0

    scores = prior
    for _ in range(_N_ROUNDS):
        # A class supports a sense through its own nearest sense, less how far that one trails.
        lag = (np.maximum.reduceat(scores, starts)[owners] - scores)[columns].astype(np.float32)
        support = np.maximum.reduceat(similarity - lag, np.flatnonzero(ranks[columns] == 0), axis=1)
        scores = prior + np.sort(support, axis=1)[:, -_N_NEAREST:].mean(axis=1)
    return nodes[np.lexsort((-scores, owners))[starts]].tolist()


def _concreteness(graph: Graph, lexicon: Lexicon, nodes: np.ndarray) -> np.ndarray:
    if not isinstance(lexicon, WordNetLexicon):
        return np.zeros(len(nodes))
    ancestry = graph.ancestry(nodes)
    weights = np.array([_KINDS.get(name, 0.0) for name in lexicon.unique_names(ancestry.nodes)])
    kinds = np.add.reduceat(weights[ancestry.indices], ancestry.indptr[:-1])
    return kinds + _PROPER_NAME * np.array([lexicon.is_proper_name(node) for node in nodes])
