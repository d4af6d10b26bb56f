"""Resolving class names to nodes, with one error that lists every name that fails."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._utils import counted, format_csv, printable
from ._graph import Graph
from ._lexicon import Lexicon, normalize, without_zero_decimals
from ._suggest import Reading, Suggestions, choose_senses, read_loosely
from ._wordnet import SynsetKey, WordNetLexicon


class UnresolvedConceptsError(ValueError):
    """Some names are unknown to a taxonomy, or have several senses in it.

    The message lists them all, and ends with ``synsets_csv``.

    Attributes
    ----------
    candidates : dict
        For each unresolved name, the concepts that it may mean. Empty for an unknown name.
    synsets_csv : str
        A file for :func:`read_synsets`, filled in with :meth:`Taxonomy.suggest`'s proposals, for
        a person to check. See :meth:`Taxonomy.synsets_csv`.

    Examples
    --------
    >>> from sklearn_semvis.taxonomy import Taxonomy, UnresolvedConceptsError
    >>> try:
    ...     Taxonomy.wordnet().resolve(["tiger", "cheetah"])
    ... except UnresolvedConceptsError as error:
    ...     error.candidates
    {'tiger': ['tiger.n.01', 'tiger.n.02']}
    """

    def __init__(
        self,
        message: str,
        candidates: dict[Any, list[Hashable]] | None = None,
        synsets_csv: str = "",
    ) -> None:
        super().__init__(message)
        self.candidates = candidates or {}
        self.synsets_csv = synsets_csv

    def __str__(self) -> str:
        file = map(printable, self.synsets_csv.rstrip("\n").split("\n"))
        return "\n".join([super().__str__(), "", *file]).rstrip("\n")


def as_list(concepts: object) -> list[Any]:
    """Plain, hashable values, from one concept or from any collection of them."""
    if isinstance(concepts, np.ndarray):
        concepts = concepts.tolist()
    if isinstance(concepts, str) or not isinstance(concepts, Iterable):
        concepts = [concepts]
    listed: list[Any] = list(concepts)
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


def _loose_key(name: Hashable) -> str:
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

    def __call__(self, concepts: list[Hashable]) -> np.ndarray:
        targets = list(map(self._target, concepts)) if self.mapping else concepts
        nodes = self.lexicon.exact_nodes(targets)
        if None in nodes:
            for i in [i for i, node in enumerate(nodes) if node is None]:
                senses = self.lexicon.candidates(targets[i])
                if not self.is_clear(targets[i], senses):
                    raise self._error(concepts)
                nodes[i] = senses[0]
        return np.array(nodes, np.int64)

    def is_clear(self, name: Hashable, senses: list[int]) -> bool:
        """Whether the name has one sense. A class "garfield" is seldom the president."""
        if len(senses) != 1 or not isinstance(self.lexicon, WordNetLexicon):
            return len(senses) == 1
        if not self.lexicon.is_last_name(normalize(name), senses[0]):
            return True
        return "person.n.01" not in self.lexicon.unique_names(self.graph.up.reach(senses))

    def suggest(self, concepts: list[Hashable], visual: np.ndarray | None = None) -> Suggestions:
        readings = {}
        for i, name in enumerate(concepts):
            target = self._target(name)
            if senses := self.lexicon.candidates(target):
                is_lone_person = len(senses) == 1 and not self.is_clear(target, senses)
                readings[name] = i, Reading(senses, normalize(target), is_guess=is_lone_person)
            elif (reading := read_loosely(self.graph, self.lexicon, name)).senses:
                readings[name] = i, reading
        kept = [i for i, _ in readings.values()]
        visual = None if visual is None else visual[kept]
        choices = choose_senses(self.graph, self.lexicon, [r for _, r in readings.values()], visual)
        found = Suggestions()
        for (name, (_, reading)), (best, *rivals) in zip(readings.items(), choices, strict=True):
            found[name] = self.lexicon.unique_name(best)
            if rivals or reading.is_guess:
                found.unsure[name] = list(map(self.lexicon.unique_name, rivals))
        return found

    def synsets_csv(self, concepts: list[Hashable], visual: np.ndarray | None = None) -> str:
        """A row for each name. An id has none, since it cannot be mistaken."""
        proposals = self.suggest(concepts, visual)
        rows = [["label", "synset", "parent", "definition", "check"]]
        for name in dict.fromkeys(concepts):
            if name not in proposals:
                rows.append([str(name), "", "", "", "unsure: no concept found"])
                continue
            (node,) = self.lexicon.candidates(proposals[name])
            if name not in (proposals[name], self.lexicon.ids[node]):
                rivals = [self.lexicon.candidates(r)[0] for r in proposals.unsure.get(name, ())]
                check = "unsure: this" if rivals else "unsure" * (name in proposals.unsure)
                check = " or ".join([check, *map(self._describe, rivals)])
                about = self._parents(node), self.lexicon.definition(node).replace("…", "...")
                rows.append([str(name), str(proposals[name]), *about, check])
        return format_csv(rows)

    @cached_property
    def _by_loose_key(self) -> dict[str, list[Hashable]]:
        targets: dict[str, list[Hashable]] = {}
        for key, target in self.mapping.items():
            targets.setdefault(_loose_key(key), []).append(target)
        return targets

    def _target(self, concept: Hashable) -> Hashable:
        """Apply the mapping. Its keys match loosely, since a spreadsheet may have respelt them."""
        if str(concept) in self.mapping:
            return self.mapping[str(concept)]
        # Keys may come from the CSV text of our own error, which escapes unprintable characters.
        by_key = self._by_loose_key
        targets = by_key.get(_loose_key(concept)) or by_key.get(_loose_key(printable(concept)), [])
        return targets[0] if len(set(map(str, targets))) == 1 else concept

    def _parents(self, node: int) -> str:
        return ", ".join(map(self.lexicon.name, self.graph.up.of(node)))

    def _describe(self, node: int) -> str:
        return f"{self.lexicon.unique_name(node)} ({self._parents(node) or 'the root'})"

    def _error(self, concepts: list[Hashable]) -> UnresolvedConceptsError:
        lines, unresolved = [], {}
        for concept in dict.fromkeys(concepts):
            senses = self.lexicon.candidates(target := self._target(concept))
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
        lines = [
            f"{counted(len(lines), 'name does', 'names do')} not pick out one concept (parents in "
            "brackets):",
            *lines,
            "Write the concept that you mean in place of each name, as dog.n.01 is for dog. Or use",
            "a hierarchy of your own (--taxonomy, a CSV file of child,parent), or a mapping.",
            "For that, check and complete the guesses below, save them as synsets.csv, and pass",
            "--synsets synsets.csv, or in Python mapping=read_synsets('synsets.csv').",
            "`semvis study IMAGES --suggest synsets.csv` saves them for you:",
        ]
        message = "\n".join(map(printable, lines))
        return UnresolvedConceptsError(message, unresolved, self.synsets_csv(concepts))
