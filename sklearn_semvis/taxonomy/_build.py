"""A graph and its names, from a user's own edges."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain

import numpy as np

from ._fields import plain
from ._graph import Graph
from ._lexicon import VIRTUAL_ROOT, Lexicon

Parts = tuple[Graph, Lexicon]


def from_edges(pairs: Iterable[object], names: Mapping[Hashable, list[str]] | None = None) -> Parts:
    """``names`` has a concept's words, the readable one first. By default that is its id."""
    edges, concepts = [], {}
    for pair in pairs.items() if isinstance(pairs, Mapping) else pairs:
        ends = list(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else []
        if len(ends) != 2 or plain(ends[0]) is None:
            raise ValueError(f"An edge is a pair (child, parent), but one is {pair!r}.")
        child, parent = map(plain, ends)
        several = isinstance(parent, tuple) and not isinstance(child, tuple)
        if several or not (isinstance(child, Hashable) and isinstance(parent, Hashable)):
            raise ValueError(f"Give one (child, parent) pair for each parent, not {pair!r}.")
        concepts[child] = [str(child)]
        if parent is not None:
            concepts[parent] = [str(parent)]
            edges.append((child, parent))
    if names:
        concepts = {c: list(dict.fromkeys([*names[c], *own])) for c, own in concepts.items()}
    return assemble(concepts, edges)


def assemble(words: dict[Hashable, list[str]], edges: Sequence[tuple[Hashable, Hashable]]) -> Parts:
    if not words:
        raise ValueError("A taxonomy needs at least one concept, and none was given.")
    children = {child for child, _ in edges}
    roots = [concept for concept in words if concept not in children]
    if len(roots) > 1:
        top = VIRTUAL_ROOT
        while top in words:
            top = f"<{top}>"
        words = {**words, top: [top]}
        edges = [*edges, *((root, top) for root in roots)]
    number = {concept: node for node, concept in enumerate(words)}
    numbered = [(number[child], number[parent]) for child, parent in dict.fromkeys(edges)]
    graph = Graph(len(number), *np.array(numbered, np.int64).reshape(-1, 2).T)
    bounds = np.cumsum([0, *map(len, words.values())])
    lexicon = Lexicon(list(words), list(chain(*words.values())), bounds)
    return checked_for_cycles(graph, lexicon)


def checked_for_cycles(graph: Graph, lexicon: Lexicon) -> Parts:
    below = {node: graph.down.of(node).tolist() for node in np.flatnonzero(graph.depth < 0)}
    try:
        TopologicalSorter(below).prepare()
    except CycleError as error:
        chain = " -> ".join(repr(lexicon.unique_name(node)) for node in error.args[1])
        raise ValueError(
            f"The taxonomy has a cycle, from child to parent: {chain}. Remove one of these edges. "
            "A root has no parent, not even itself."
        ) from None
    return graph, lexicon
