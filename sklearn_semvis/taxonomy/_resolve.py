"""Resolving class names to nodes, with one error that lists every name that fails."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from .._utils import printable
from ._csv import format_synsets
from ._errors import UnresolvedConceptsError
from ._graph import Graph
from ._lexicon import Lexicon, normalize, without_zero_decimals
from ._readings import Reading, read_loosely
from ._suggest import Suggestions, choose_senses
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

    def suggest(self, concepts: list[Any], visual: np.ndarray | None = None) -> Suggestions:
        readings = {}
        for i, name in enumerate(concepts):
            target = self._target(name)
            if senses := self.lexicon.candidates(target):
                is_lone_person = len(senses) == 1 and not self.is_clear(target, senses)
                readings[name] = i, Reading(senses, normalize(target), is_guess=is_lone_person)
            elif (reading := read_loosely(self.graph, self.lexicon, name)).senses:
                readings[name] = i, reading
        kept = [i for i, _ in readings.values()]
        visual = None if visual is None else visual[np.ix_(kept, kept)]
        choices = choose_senses(self.graph, self.lexicon, [r for _, r in readings.values()], visual)
        found = Suggestions()
        for (name, (_, reading)), (best, *rivals) in zip(readings.items(), choices, strict=True):
            found[name] = self.lexicon.unique_name(best)
            if rivals or reading.is_guess:
                found.unsure[name] = list(map(self.lexicon.unique_name, rivals))
        return found

    def synsets_csv(self, concepts: list[Any], visual: np.ndarray | None = None) -> str:
        """A row for each name. An id has none, since it cannot be mistaken."""
        proposals, rows = self.suggest(concepts, visual), []
        for name in dict.fromkeys(concepts):
            if name not in proposals:
                rows.append([str(name), "", "", "", "unsure: no concept found"])
                continue
            (node,) = self.lexicon.candidates(proposals[name])
            if name not in (proposals[name], self.lexicon.ids[node]):
                rivals = [self.lexicon.candidates(r)[0] for r in proposals.unsure.get(name, ())]
                check = " or ".join(
                    ["unsure: this"] * bool(rivals) + list(map(self._describe, rivals))
                )
                about = self._parents(node), self.lexicon.definition(node)
                check = check or "unsure" * (name in proposals.unsure)
                rows.append([str(name), str(proposals[name]), *about, check])
        return format_synsets(rows)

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

    def _parents(self, node: int) -> str:
        return ", ".join(map(self.lexicon.name, self.graph.up.of(node)))

    def _describe(self, node: int) -> str:
        return f"{self.lexicon.unique_name(node)} ({self._parents(node) or 'the root'})"

    def _error(self, concepts: list[Any]) -> UnresolvedConceptsError:
        lines, unresolved = [], {}
        for concept, senses in self._candidates(concepts).items():
            target = self._target(concept)
            if self.is_clear(target, senses):
                continue
            unresolved[concept] = list(map(self.lexicon.unique_name, senses))
            subject = repr(str(concept))
            if target is not concept:
                subject += f", mapped to {str(target)!r},"
            if senses:
                lines.append(f"  {subject} may be {'; '.join(map(self._describe, senses))}")
            else:
                lines.append(f"  {subject} {self.lexicon.explain_absence(target)}")
        n_names = "1 name does" if len(lines) == 1 else f"{len(lines)} names do"
        lines = [
            f"{n_names} not pick out one concept (parents in brackets):",
            *lines,
            "Use a hierarchy of your own (--taxonomy, a CSV file of child,parent), or a mapping.",
            "For that, check and complete the guesses below, save them as synsets.csv, and pass",
            "--synsets synsets.csv, or in Python mapping=read_synsets('synsets.csv').",
            "`semvis study IMAGES --suggest synsets.csv` saves them for you:",
        ]
        message = "\n".join(map(printable, lines))
        return UnresolvedConceptsError(message, unresolved, self.synsets_csv(concepts))
