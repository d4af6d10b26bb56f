"""Guess which sense each class name has in a data set of images, even if it is no entry itself."""

import re
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._utils import in_label_order, unit_rows
from ._graph import Graph
from ._information import intrinsic
from ._lexicon import Lexicon, normalize, split_camel_case
from ._measures import Request, semantic_matrix
from ._wordnet import WordNetLexicon, imagenet_categories

# A last word that names a view of a thing, or a picture of it: "car side" is a car.
_VIEWS = {
    "side", "front", "rear", "back", "top", "profile", "view", "face", "head", "body", "closeup",
    "photo", "image", "picture", "drawing", "sketch",
}  # fmt: skip
_MIN_TYPO_LENGTH = 6  # One letter turns most shorter words into others.
_MAX_WORDS = 8

# Scores are on the scale of Lin's similarity, 0 to 1. The weights make being a physical object
# count most, then similarity to the other classes, and then how the word is usually meant.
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


class Reading(NamedTuple):
    """A name's senses, the most frequent first, and the words of it that they are senses of."""

    senses: list[int]
    words: str
    is_guess: bool = False


def read_loosely(graph: Graph, lexicon: Lexicon, name: object) -> Reading:
    """The closest reading that has any sense. Ids and numbers have none."""
    text = normalize(split_camel_case(str(name)))
    words = re.findall(r"[^\W\d]+(?:'\w+)?", text)
    if not words or len(words) > _MAX_WORDS or re.search(r"\d{5}|\.[nvars]\.\d", text):
        return Reading([], text)
    return next((r for r in _readings(graph, lexicon, words) if r.senses), Reading([], text))


def _readings(graph: Graph, lexicon: Lexicon, words: list[str]) -> Iterator[Reading]:
    def read(words: list[str], *, is_guess: bool = False) -> Reading:
        key = " ".join(words)
        senses = lexicon.senses(key) or lexicon.respelt(key, typos=False)
        return Reading(senses if len(key) > 2 else [], key, is_guess)

    yield read(words)
    *modifiers, head = words
    if modifiers and head in _VIEWS:
        yield from (r._replace(is_guess=True) for r in _readings(graph, lexicon, modifiers))
    kinds, first = read([head]).senses, read(modifiers)
    if len(whole := " ".join(words)) >= _MIN_TYPO_LENGTH and not (kinds and first.senses):
        senses = lexicon.respelt(whole, typos=True)
        # A compound's other words confirm the spelling of a head that is no word.
        yield Reading(senses, whole, is_guess=bool(kinds) or not first.senses or len(senses) > 1)
    # A "maple tree" is a maple, since a maple is a tree.
    narrower = [node for node in first.senses if _is_kind_of_thing(graph, lexicon, node, kinds)]
    yield first._replace(senses=narrower)
    # English puts a compound's head last, so the longest ending that is an entry comes first.
    for stop in range(len(words), 0, -1):
        yield from (read(words[start:stop], is_guess=True) for start in range(stop))


def _is_kind_of_thing(graph: Graph, lexicon: Lexicon, node: int, kinds: list[int]) -> bool:
    """Abstract senses are so many that they match by chance: a full stop is a kind of sign."""
    names = lexicon.unique_names(above := graph.up.reach(node))
    is_abstract = "abstraction.n.06" in names and "physical_entity.n.01" not in names
    return not is_abstract and not set(kinds).isdisjoint(above.tolist())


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
    similarity = _lin(graph, lexicon, nodes, nodes[columns], np.float32)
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
    similarity = _lin(graph, lexicon, np.array(reading.senses), nodes[nodes >= 0], np.float64)
    return similarity @ shown[likeliest[nodes >= 0]]


def _lin(graph: Graph, lexicon: Lexicon, a: np.ndarray, b: np.ndarray, dtype: type) -> np.ndarray:
    request = Request(graph, a, b, partial(intrinsic, graph), lexicon.unique_names)
    return semantic_matrix(request, "lin", dtype)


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
