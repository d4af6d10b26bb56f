"""What the nodes of a taxonomy are called, and which nodes a name may mean."""

import re
import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from string import ascii_lowercase

import numpy as np

from ._graph import Adjacency

VIRTUAL_ROOT = "<root>"
_PLURAL_ENDINGS = [
    ("s", ""),
    *((ending + "es", ending) for ending in ("s", "x", "z", "ch", "sh", "o")),
    ("ies", "y"),
    ("ves", "f"),
    ("ves", "fe"),
    ("men", "man"),
]


def normalize(name: object) -> str:
    """Fold the letter case, and treat hyphens and underscores as spaces."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().strip()
    if len(text) > 2:  # At either end, a hyphen is a sign: -1 is not 1.
        text = text[0] + text[1:-1].replace("-", " ") + text[-1]
    return " ".join(text.replace("_", " ").replace("’", "'").split())


def split_camel_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)


def without_zero_decimals(text: str) -> str:
    """One blank cell makes pandas read, and then write, the label 1 as 1.0."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


class WordIndex:
    """The positions of each normalised word in a list. It is built without a Python loop."""

    def __init__(self, keys: list[str]) -> None:
        self._numbers = dict(zip(keys, count()))
        numbers = np.fromiter(map(self._numbers.__getitem__, keys), np.int64, len(keys))
        indptr, positions = Adjacency.from_edges(len(keys), numbers, np.arange(len(keys)))
        self._bounds, self._positions = indptr.tolist(), positions.tolist()

    def find(self, *keys: str) -> list[int]:
        numbers = (self._numbers[key] for key in keys if key in self._numbers)
        return [p for n in numbers for p in self._positions[self._bounds[n] : self._bounds[n + 1]]]


class Lexicon:
    """Node ``i`` has the id ``ids[i]`` and the words ``words[bounds[i]:bounds[i + 1]]``.

    Its first word is its readable name.
    """

    irregular_plurals: Mapping[str, Sequence[str]] = {}

    def __init__(self, ids: Sequence[Hashable], words: list[str], bounds: np.ndarray) -> None:
        self.ids = tuple(ids)
        self.words = words
        self.bounds = bounds

    def __reduce__(self) -> tuple[object, ...]:
        return Lexicon, (self.ids, self.words, self.bounds)

    def take(self, nodes: np.ndarray) -> "Lexicon":
        positions, bounds = self._word_positions(nodes)
        return Lexicon([self.ids[i] for i in nodes], [self.words[i] for i in positions], bounds)

    def name(self, node: int) -> str:
        return self.words[self.bounds[node]]

    def unique_name(self, node: int) -> Hashable:
        return self.ids[node]

    def unique_names(self, nodes: np.ndarray) -> list[str]:
        return list(map(str, map(self.unique_name, nodes.tolist())))

    def definition(self, node: int) -> str:
        return ""

    def words_of(self, node: int) -> list[str]:
        return self.words[self.bounds[node] : self.bounds[node + 1]]

    def explain_absence(self, concept: Hashable) -> str:
        return "is not in the taxonomy"

    @cached_property
    def exact(self) -> dict[Hashable, int]:
        """The nodes by id."""
        return dict(zip(self.ids, count()))

    def exact_nodes(self, concepts: list[Hashable]) -> list[int | None]:
        """The node of each concept that is spelt exactly as an id, and None for the others."""
        return list(map(self.exact.get, concepts))

    def candidates(self, concept: Hashable) -> list[int]:
        """The nodes that ``concept`` may mean."""
        for spelling in concept, str(concept).strip():
            if spelling in self.exact:
                return [self.exact[spelling]]
        whole = without_zero_decimals(text := str(concept))
        return self.senses(normalize(text)) or (self.candidates(whole) if whole != text else [])

    def senses(self, key: str) -> list[int]:
        """The nodes for a normalised name, under the closest spelling that has any."""
        for spellings in self._spellings(key):
            if positions := self._index.find(*spellings):
                return self._nodes_at(positions)
        return []

    def respelt(self, key: str, *, typos: bool) -> list[int]:
        """The nodes for a name, apart from its spaces and a plural's ending, or from one letter."""
        joined = key.replace(" ", "")
        spellings = [joined, f"{joined}s", *self._singulars(joined)]
        if typos:
            cuts = [(joined[:i], joined[i:]) for i in range(1, len(joined) + 1)]
            spellings = [a + b[1:] for a, b in cuts] + [a + b[1::-1] + b[2:] for a, b in cuts]
            spellings += [a + c + b[n:] for a, b in cuts for c in ascii_lowercase for n in (0, 1)]
        return self._nodes_at(self._joined_index.find(*dict.fromkeys(spellings)))

    def _nodes_at(self, positions: list[int]) -> list[int]:
        return list(dict.fromkeys(self._node_of_word[self._in_sense_order(positions)].tolist()))

    def _spellings(self, key: str) -> Iterator[list[str]]:
        yield [key]
        singulars = self._singulars(key)
        yield singulars
        if " " in key and key.replace(" ", "").isalpha():  # "lawn-mower" for "lawnmower"
            yield [key.replace(" ", "")]
            yield [singular.replace(" ", "") for singular in singulars]
        yield self._plurals(key)

    def _singulars(self, key: str) -> list[str]:
        modifiers, space, last = key.rpartition(" ")
        irregular = [
            *self.irregular_plurals.get(key, ()),
            *(modifiers + space + word for word in self.irregular_plurals.get(last, ())),
        ]
        if irregular or key.endswith("ss"):
            return irregular
        return [key.removesuffix(old) + new for old, new in _PLURAL_ENDINGS if key.endswith(old)]

    def _plurals(self, key: str) -> list[str]:
        """Plural spellings, since a catalogue tends to say "Pans" for a class called "pan"."""
        return [key.removesuffix(new) + old for old, new in _PLURAL_ENDINGS if key.endswith(new)]

    def _in_sense_order(self, positions: list[int]) -> list[int]:
        return positions

    def _word_positions(self, nodes: np.ndarray) -> tuple[list[int], np.ndarray]:
        spans = [range(self.bounds[node], self.bounds[node + 1]) for node in nodes]
        return [position for span in spans for position in span], np.cumsum([0, *map(len, spans)])

    def _keys(self) -> list[str]:
        return list(map(normalize, self.words))

    @cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self._keys())

    @cached_property
    def _joined_index(self) -> WordIndex:
        return WordIndex([key.replace(" ", "") for key in self._keys()])

    @cached_property
    def _node_of_word(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))
