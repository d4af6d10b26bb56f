"""Guess which sense each class name has in a data set of images."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from .._utils import in_label_order, unit_rows
from ._graph import Graph
from ._information import intrinsic
from ._lexicon import Lexicon
from ._measures import Request, semantic_matrix
from ._readings import Reading
from ._wordnet import WordNetLexicon, imagenet_categories

# Scores are on the scale of Lin's similarity, 0 to 1. The weights make being a physical object
# count most, then similarity to the other classes, and then the word's own habits.
_ANCESTOR_WEIGHTS = {
    "physical_entity.n.01": 0.5,
    "object.n.01": 0.1,
    "food.n.01": 0.1,
    "food.n.02": 0.1,
    "animal.n.01": 0.1,  # An animal lends its name to its fur and its flesh.
    "process.n.06": -0.3,
    "person.n.01": -0.15,  # Many things lend their name to a kind of person: tiger, shark, peach.
}
_PROPER_NAME_WEIGHT = -0.3
_LOG_RANK_WEIGHT = -0.1
_LOG_COUNT_WEIGHT = 0.05
_FIRST_WORD_WEIGHT = 0.35  # A class of walruses would be called "walrus", and not "sea horse".
_CONTEXT_WEIGHT = 1.5
_VISUAL_WEIGHT = 0.75
_SHOWN_WEIGHT, _N_SHOWN = 4.0, 20
_N_NEAREST = 3
_N_VISUAL_NEIGHBORS = 5
_MAX_CONTEXT = 500
_N_ROUNDS = 3
_UNSURE_MARGIN = 0.15
_MAX_RIVALS = 3


class Suggestions(dict[Any, Any]):
    """A concept for each name. ``unsure`` has the doubtful names, with their other concepts."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.unsure: dict[Any, list[Any]] = {}


def check_visual(means: Any, names: list[Hashable]) -> np.ndarray | None:
    """The classes' mean embeddings, in the order of their names."""
    if means is None:
        return None
    if hasattr(means, "columns"):  # As from groupby(y).mean(), whose rows are in sorted order.
        means = np.column_stack([in_label_order(c, names, "visual") for _, c in means.items()])
    rows = np.asarray(means, np.float32)
    if rows.ndim != 2 or len(rows) != len(names) or not np.isfinite(rows).all():
        raise ValueError(
            f"visual must hold a row of finite numbers for each of the {len(names):,} names: the "
            f"mean embedding of its images. It has the shape {rows.shape}."
        )
    return rows


def choose_senses(
    graph: Graph, lexicon: Lexicon, readings: list[Reading], visual: np.ndarray | None
) -> list[list[int]]:
    """For each reading its best sense, followed by those that score nearly as well."""
    sizes = np.array([len(reading.senses) for reading in readings])
    if not (sizes > 1).any():
        return [reading.senses for reading in readings]
    nodes, starts = np.concatenate([r.senses for r in readings]), np.cumsum(sizes) - sizes
    owners = np.repeat(np.arange(len(sizes)), sizes)
    ranks = np.arange(len(nodes)) - starts[owners]
    prior = _LOG_RANK_WEIGHT * np.log1p(ranks) + _prior(graph, lexicon, readings, nodes)
    if visual is not None and visual.shape[1] == len(imagenet_categories()):
        shown = (_nearness(graph, lexicon, *pair) for pair in zip(readings, visual, strict=True))
        prior, visual = prior + _SHOWN_WEIGHT * np.concatenate([*shown]), np.abs(visual) ** 0.5

    # The context is a sample of the classes, sorted by node so that the names' order is irrelevant.
    context = np.argsort(nodes[starts], kind="stable")[:: -(-len(sizes) // _MAX_CONTEXT)]
    columns = np.concatenate([np.arange(starts[i], starts[i] + sizes[i]) for i in context])
    request = Request(graph, nodes, nodes[columns], partial(intrinsic, graph), lexicon.unique_names)
    similarity = semantic_matrix(request, "lin", as_distance=False, dtype=np.float32)
    similarity[owners[:, None] == owners[columns]] = 0
    looks_like = None if visual is None else _neighbor_weights(visual, context)[owners]

    scores = prior
    for _ in range(_N_ROUNDS):
        # A class's support for a sense is the highest similarity to one of its own senses, each
        # reduced by the amount by which it scores below the class's best sense.
        deficit = (np.maximum.reduceat(scores, starts)[owners] - scores)[columns].astype(np.float32)
        support = np.maximum.reduceat(
            similarity - deficit, np.flatnonzero(ranks[columns] == 0), axis=1
        )
        scores = prior + _CONTEXT_WEIGHT * np.sort(support, axis=1)[:, -_N_NEAREST:].mean(axis=1)
        if looks_like is not None:
            scores += _VISUAL_WEIGHT * (support * looks_like).sum(axis=1)
    order = np.lexsort((-scores, owners))
    is_close = scores[order] > scores[order[starts]][owners] - _UNSURE_MARGIN
    spans = map(slice, starts, starts + sizes)
    return [nodes[order[span]][is_close[span]][: 1 + _MAX_RIVALS].tolist() for span in spans]


def _nearness(graph: Graph, lexicon: Lexicon, reading: Reading, shown: np.ndarray) -> np.ndarray:
    """Each sense's expected similarity to the category that its class's images show.

    Unlike a sense's own probability, this also serves for a sense that ImageNet lacks.
    """
    likeliest = np.argpartition(shown, -_N_SHOWN)[-_N_SHOWN:]
    nodes = np.array([lexicon.exact.get(imagenet_categories()[i], -1) for i in likeliest])
    sides = np.array(reading.senses), nodes[nodes >= 0]
    request = Request(graph, *sides, partial(intrinsic, graph), lexicon.unique_names)
    similarity = semantic_matrix(request, "lin", as_distance=False, dtype=None)
    return similarity @ shown[likeliest[nodes >= 0]]


def _neighbor_weights(means: np.ndarray, context: np.ndarray) -> np.ndarray:
    """Each class's weights over the context: its most similar classes share a total of 1."""
    directions = unit_rows(means - means.mean(axis=0))
    weights = np.maximum(directions @ directions[context].T, 0)
    weights[context, np.arange(len(context))] = 0
    least = np.sort(weights, axis=1)[:, -_N_VISUAL_NEIGHBORS:][:, :1]
    weights[weights < least] = 0
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)


def _prior(
    graph: Graph, lexicon: Lexicon, readings: list[Reading], nodes: np.ndarray
) -> np.ndarray:
    """How likely each sense is to be a class of images with that name."""
    if not isinstance(lexicon, WordNetLexicon):
        return np.zeros(len(nodes))
    ancestry = graph.ancestry(nodes)
    weights = np.array(
        [_ANCESTOR_WEIGHTS.get(name, 0.0) for name in lexicon.unique_names(ancestry.nodes)]
    )
    kinds = np.add.reduceat(weights[ancestry.indices], ancestry.indptr[:-1])
    counts, is_first_word = np.transpose(
        [lexicon.usage(reading.words, node) for reading in readings for node in reading.senses]
    )
    return (
        kinds
        + _LOG_COUNT_WEIGHT * np.log1p(counts)
        + _FIRST_WORD_WEIGHT * is_first_word
        + _PROPER_NAME_WEIGHT * np.array([lexicon.is_proper_name(node) for node in nodes])
    )
