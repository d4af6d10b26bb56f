"""A graph and its names, from a user's own edges or paths."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._graph import Graph
from ._lexicon import VIRTUAL_ROOT, Lexicon


def from_edges(pairs: Any) -> tuple[Graph, Lexicon]:
    if isinstance(pairs, Mapping):
        pairs = pairs.items()
    elif hasattr(pairs, "itertuples"):
        named = {str(column).strip().casefold(): column for column in pairs.columns}
        if {"child", "parent"} <= named.keys():
            pairs = pairs[[named["child"], named["parent"]]]
        pairs = pairs.itertuples(index=False, name=None)
    words: dict[Hashable, list[str]] = {}
    edges = []
    for pair in pairs:
        concepts = list(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else []
        if len(concepts) != 2 or _is_missing(concepts[0]):
            raise ValueError(f"An edge is a pair (child, parent), but one is {pair!r}.")
        concepts = [c.item() if isinstance(c, np.generic) else c for c in concepts]
        child, parent = concepts
        several = isinstance(parent, tuple) and not isinstance(child, tuple)
        if several or not all(isinstance(concept, Hashable) for concept in concepts):
            raise ValueError(f"Give one (child, parent) pair for each parent, not {pair!r}.")
        words.setdefault(child, [str(child)])
        if not _is_missing(parent):
            words.setdefault(parent, [str(parent)])
            edges.append((child, parent))
    return _assemble(words, edges)


def from_paths(paths: Iterable[str | Sequence[str]], sep: str) -> tuple[Graph, Lexicon]:
    if hasattr(paths, "itertuples"):  # A data frame has a column for each level.
        paths = paths.itertuples(index=False, name=None)
    separator = " > " if sep == ">" else sep
    words: dict[Hashable, list[str]] = {}
    edges = []
    for path in [paths] if isinstance(paths, str) else paths:
        if not isinstance(path, Iterable):
            raise ValueError(f"A path is text such as 'Home > Kitchen', but one is {path!r}.")
        pieces = path.split(sep) if isinstance(path, str) else path
        parts = [str(piece).strip() for piece in pieces if not _is_missing(piece)]
        parent = None
        for stop in range(1, len(parts) + 1):
            node = separator.join(parts[:stop])
            if node not in words:
                # Every suffix of a path is a name for it, such as "Accessories".
                endings = [parts[start:stop] for start in reversed(range(stop))]
                spellings = [
                    s.join(ending) for ending in endings for s in (f" {sep} ", sep.strip())
                ]
                words[node] = list(dict.fromkeys(spellings))
                if parent is not None:
                    edges.append((node, parent))
            parent = node
    return _assemble(words, edges)


def _is_missing(value: Any) -> bool:
    """Whether a value is None, blank text, or one of pandas's missing values."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or str(value) in ("nan", "<NA>")


def _assemble(
    words: dict[Hashable, list[str]], edges: Sequence[tuple[Hashable, Hashable]]
) -> tuple[Graph, Lexicon]:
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
    lexicon = Lexicon.from_words(list(words), list(words.values()))
    check_acyclic(graph, lexicon)
    return graph, lexicon


def check_acyclic(graph: Graph, lexicon: Lexicon) -> None:
    if cycle := graph.cycle():
        chain = " -> ".join(repr(lexicon.unique_name(node)) for node in cycle)
        raise ValueError(
            f"The taxonomy has a cycle, from child to parent: {chain}. Remove one of these edges. "
            "A root has no parent, not even itself."
        )
