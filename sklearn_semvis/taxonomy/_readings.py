"""The senses that a class name may have when it is no entry itself."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ._graph import Graph
from ._lexicon import Lexicon, normalize, split_camel_case

# A last word that names a view of a thing, or a picture of it: "car side" is a car.
_VIEWS = {
    "side", "front", "rear", "back", "top", "profile", "view", "face", "head", "body", "closeup",
    "photo", "image", "picture", "drawing", "sketch",
}  # fmt: skip
_MIN_TYPO_LENGTH = 6  # One letter turns most shorter words into others.
_MAX_WORDS = 8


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
