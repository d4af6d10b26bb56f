"""Guess which sense each class name has in a data set of images."""

from functools import partial
from typing import Any

import numpy as np

from ._graph import Graph
from ._information import intrinsic
from ._lexicon import Lexicon, normalize
from ._measures import Request, semantic_matrix
from ._wordnet import WordNetLexicon

# Scores are on the scale of Lin's similarity, 0 to 1. The weights were not fitted. They make being
# a physical object count most, then similarity to the other classes, and then sense frequency.
_ANCESTOR_WEIGHTS = {
    "physical_entity.n.01": 0.5,
    "object.n.01": 0.1,
    "food.n.01": 0.1,
    "food.n.02": 0.1,
    "process.n.06": -0.3,
    "person.n.01": -0.15,  # Many things lend their name to a kind of person: tiger, shark, peach.
}
_PROPER_NAME_WEIGHT = -0.3
_LOG_RANK_WEIGHT = -0.1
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
    prior = _LOG_RANK_WEIGHT * np.log1p(ranks) + _concreteness(graph, lexicon, nodes)

    # The context is a sample of the classes, sorted by node so that the names' order is irrelevant.
    context = np.argsort(nodes[starts], kind="stable")[:: -(-len(sizes) // _MAX_CONTEXT)]
    columns = np.concatenate([np.arange(starts[i], starts[i] + sizes[i]) for i in context])
    request = Request(graph, nodes, nodes[columns], partial(intrinsic, graph), lexicon.unique_names)
    similarity = semantic_matrix(request, "lin", as_distance=False, dtype=np.float32)
    similarity[owners[:, None] == owners[columns]] = 0

    scores = prior
    for _ in range(_N_ROUNDS):
        # A class's support for a sense is the highest similarity to one of its own senses, each
        # reduced by the amount by which it scores below the class's best sense.
        deficit = (np.maximum.reduceat(scores, starts)[owners] - scores)[columns].astype(np.float32)
        support = np.maximum.reduceat(
            similarity - deficit, np.flatnonzero(ranks[columns] == 0), axis=1
        )
        scores = prior + np.sort(support, axis=1)[:, -_N_NEAREST:].mean(axis=1)
    return nodes[np.lexsort((-scores, owners))[starts]].tolist()


def _concreteness(graph: Graph, lexicon: Lexicon, nodes: np.ndarray) -> np.ndarray:
    if not isinstance(lexicon, WordNetLexicon):
        return np.zeros(len(nodes))
    ancestry = graph.ancestry(nodes)
    weights = np.array(
        [_ANCESTOR_WEIGHTS.get(name, 0.0) for name in lexicon.unique_names(ancestry.nodes)]
    )
    kinds = np.add.reduceat(weights[ancestry.indices], ancestry.indptr[:-1])
    return kinds + _PROPER_NAME_WEIGHT * np.array([lexicon.is_proper_name(node) for node in nodes])
