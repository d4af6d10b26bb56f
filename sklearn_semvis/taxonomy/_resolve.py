"""Resolving class names to nodes, with one error that lists every name that fails."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from .._utils import printable
from ._csv import format_synsets
from ._errors import UnresolvedConceptsError
from ._graph import Graph
from ._lexicon import Lexicon, normalize, without_zero_decimals
from ._suggest import choose_senses, guess_candidates
from ._wordnet import SynsetKey, WordNetLexicon


def as_list(concepts: Any) -> list[Any]:
    """Plain, hashable values, from one concept or from any collection of them."""
    if isinstance(concepts, np.ndarray):
        concepts = concepts.tolist()
    is_one = isinstance(concepts, str) or not isinstance(concepts, Iterable)
    listed: list[Any] = [concepts] if is_one else list(concepts)
    kinds: set[Any] = set(map(type, listed))
    for kind in kinds:
        if hasattr(kind, "lemma_names"):
            listed = [SynsetKey(c.name(), c.offset()) if isinstance(c, kind) else c for c in listed]
        elif not issubclass(kind, Hashable):
            raise ValueError(
                f"A concept is an id, a name or an NLTK synset, not a {kind.__name__}. Give a flat "
                "list of them."
            )
    return listed


def _loose_key(name: Any) -> str:
    return without_zero_decimals(normalize(name))


class Resolver:
    """Looks up concepts from `as_list`, through a user's mapping where that has them."""

    def __init__(self, graph: Graph, lexicon: Lexicon, mapping: Mapping[Any, Any] | None) -> None:
        if mapping is not None and not hasattr(mapping, "items"):
            raise ValueError(
                f"mapping must be a dict from names to concepts, not {type(mapping).__name__}. "
                "sklearn_semvis.taxonomy.read_synsets reads one from a CSV file."
            )
        self.graph, self.lexicon = graph, lexicon
        items = [] if mapping is None else list(mapping.items())
        targets = as_list(target for _, target in items)
        self.mapping = {str(name): target for (name, _), target in zip(items, targets, strict=True)}
        self._by_normalized_key: dict[str, list[Any]] | None = None

    def __call__(self, concepts: list[Any]) -> np.ndarray:
        targets = list(map(self._target, concepts)) if self.mapping else concepts
        nodes = self.lexicon.exact_nodes(targets)
        if None in nodes:
            for i in [i for i, node in enumerate(nodes) if node is None]:
                senses = self.lexicon.candidates(targets[i])
                if not self.is_clear(targets[i], senses):
                    raise self._error(concepts)
                nodes[i] = senses[0]
        return np.array(nodes, np.int64)

    def is_clear(self, name: Any, senses: list[int]) -> bool:
        """Whether the name has one sense. A class "garfield" is seldom the president."""
        if len(senses) != 1 or not isinstance(self.lexicon, WordNetLexicon):
            return len(senses) == 1
        if not self.lexicon.is_last_name(normalize(name), senses[0]):
            return True
        above = np.concatenate(self.graph.up.levels(senses))
        return "person.n.01" not in self.lexicon.unique_names(above)

    def suggest(self, concepts: list[Any]) -> dict[Any, Hashable]:
        by_name = self._candidates(concepts)
        for name, senses in by_name.items():
            by_name[name] = senses or guess_candidates(self.graph, self.lexicon, name)
        known = {name: senses for name, senses in by_name.items() if senses}
        chosen = choose_senses(self.graph, self.lexicon, list(known.values()))
        return dict(zip(known, map(self.lexicon.unique_name, chosen), strict=True))

    def _candidates(self, concepts: list[Any]) -> dict[Any, list[int]]:
        return {concept: self.lexicon.candidates(self._target(concept)) for concept in concepts}

    def _target(self, concept: Any) -> Any:
        """Apply the mapping. Its keys match loosely, since a spreadsheet may have respelt them."""
        if str(concept) in self.mapping:
            return self.mapping[str(concept)]
        if self._by_normalized_key is None:
            self._by_normalized_key = {}
            for key, value in self.mapping.items():
                self._by_normalized_key.setdefault(_loose_key(key), []).append(value)
        # Keys may come from the CSV text of our own error, which escapes unprintable characters.
        by_key = self._by_normalized_key
        targets = by_key.get(_loose_key(concept)) or by_key.get(_loose_key(printable(concept)), [])
        return targets[0] if len(set(map(str, targets))) == 1 else concept

    def _describe(self, node: int) -> str:
        parents = ", ".join(map(self.lexicon.name, self.graph.up.of(node)))
        return f"{self.lexicon.unique_name(node)} ({parents or 'the root'})"

    def _error(self, concepts: list[Any]) -> UnresolvedConceptsError:
        proposals = self.suggest(concepts)
        lines, rows, unresolved = [], [], {}
        for concept, senses in self._candidates(concepts).items():
            target = self._target(concept)
            if self.is_clear(target, senses):
                if target is not concept:  # The new file replaces the mapping, so it keeps these.
                    rows.append((str(concept), str(proposals[concept])))
                continue
            unresolved[concept] = list(map(self.lexicon.unique_name, senses))
            subject = repr(str(concept))
            if target is not concept:
                subject += f", mapped to {str(target)!r},"
            if senses:
                lines.append(f"  {subject} may be {'; '.join(map(self._describe, senses))}")
            else:
                lines.append(f"  {subject} {self.lexicon.explain_absence(target)}")
            rows.append((str(concept), str(proposals.get(concept, ""))))
        synsets_csv = format_synsets(rows)
        n_names = "1 name does" if len(lines) == 1 else f"{len(lines)} names do"
        lines = [
            f"{n_names} not pick out one concept (parents in brackets):",
            *lines,
            "Use a hierarchy of your own (--taxonomy, a CSV file of child,parent), or a mapping.",
            "For that, check and complete the guesses below, save them as synsets.csv, and pass",
            "--synsets synsets.csv, or in Python mapping=read_synsets('synsets.csv'):",
            "",
            *synsets_csv.rstrip("\n").split("\n"),
        ]
        return UnresolvedConceptsError("\n".join(map(printable, lines)), unresolved, synsets_csv)
