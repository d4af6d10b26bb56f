"""WordNet's nouns: their ids and synset names, read from NLTK or from the package's own file."""

import lzma
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ._graph import Graph
from ._lexicon import VIRTUAL_ROOT, Lexicon, normalize

SHIPPED = Path(__file__).parent / "data" / "wordnet-3.0-nouns.npz"
# One line for each synset of that file. It is read only when a definition is shown.
DEFINITIONS = SHIPPED.with_name("wordnet-3.0-definitions.xz")
# n02958343, also with a name after it (as Stanford Dogs has), and NLTK's 02958343-n.
_ID = re.compile(
    r"(?P<pos>[nvars])(?P<offset>\d{8})(?:[-_ ].*)?|(?P<number>\d{8})-(?P<tag>[nvars])"
)
_SYNSET_NAME = re.compile(r"(?P<lemma>.+)\.(?P<pos>[nvars])\.(?P<sense>\d{1,3})")
_PARTS_OF_SPEECH = {"v": "a verb", "a": "an adjective", "s": "an adjective", "r": "an adverb"}

# These things have no singular: "glasses" are not several of "glass".
_PLURAL_ONLY = {
    "bellows", "bloomers", "boxers", "breeches", "briefs", "eyeglasses", "field glasses", "fries",
    "glasses", "jodhpurs", "khakis", "pants", "pliers", "shears", "shorts", "slacks", "spectacles",
    "stairs", "sunglasses", "waders",
}  # fmt: skip


class SynsetKey(NamedTuple):
    """A dict key for an NLTK synset, which hashes like its name but raises if compared to it."""

    name: str
    offset: int

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class WordNetLexicon(Lexicon):
    """``sense_numbers[i]`` is the sense of ``words[i]``, and ``counts[i]`` its uses in a corpus.

    A virtual root has the offset 0. ``definitions`` are by offset, and None stands for those that
    come with the package. ``given_names`` are the synset names, where the words do not give them.
    """

    offsets: np.ndarray
    words: list[str]
    bounds: np.ndarray
    sense_numbers: np.ndarray
    counts: np.ndarray
    version: str
    irregular_plurals: Mapping[str, Sequence[str]] = field(default_factory=dict)
    given_names: list[str] | None = None
    definitions: Mapping[int, str] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return WordNetLexicon, tuple(getattr(self, each.name) for each in fields(self))

    def take(self, nodes: np.ndarray) -> "WordNetLexicon":
        positions, bounds = self._word_positions(nodes)
        offsets, definitions = self.offsets[nodes], self.definitions
        return replace(
            self,
            offsets=offsets,
            words=[self.words[position] for position in positions],
            bounds=bounds,
            sense_numbers=self.sense_numbers[positions],
            counts=self.counts[positions],
            given_names=self.unique_names(nodes),
            definitions=definitions and {o: definitions[o] for o in offsets.tolist()},
        )

    @cached_property
    def ids(self) -> tuple[Hashable, ...]:  # type: ignore[override]
        return tuple(
            [f"n{offset:08}" if offset else VIRTUAL_ROOT for offset in self.offsets.tolist()]
        )

    @cached_property
    def synset_names(self) -> list[str]:
        if self.given_names is not None:
            return self.given_names
        firsts = self.bounds[:-1]
        endings = [f".n.{sense:02}" for sense in range(int(self.sense_numbers.max()) + 1)]
        heads = zip(firsts.tolist(), self.sense_numbers[firsts].tolist(), strict=True)
        return [self.words[first].lower() + endings[sense] for first, sense in heads]

    @cached_property
    def _by_synset_name(self) -> dict[Hashable, int]:
        return dict(zip(self.synset_names, count()))

    def name(self, node: int) -> str:
        return super().name(node).replace("_", " ")

    def unique_name(self, node: int) -> str:
        return self.synset_names[node]

    def definition(self, node: int) -> str:
        return (self.definitions or _shipped_definitions())[self.offsets.item(node)]

    def usage(self, key: str, node: int) -> tuple[int, bool]:
        """How often a name has this sense, and whether it is the sense's own, first word."""
        spellings = {word.replace(" ", "") for word in (key, *self._singulars(key))}
        matches = [normalize(word).replace(" ", "") in spellings for word in self.words_of(node)]
        return int(self.counts[self.bounds[node] + np.flatnonzero(matches)].sum()), matches[0]

    def is_proper_name(self, node: int) -> bool:
        return all(word[0].isupper() for word in self.words_of(node))

    def is_last_name(self, key: str, node: int) -> bool:
        """Whether a normalised name is only the last word of one of the node's proper names."""
        ends_one = any(word.lower().endswith(f"_{key}") for word in self.words_of(node))
        return ends_one and self.is_proper_name(node)

    def exact_nodes(self, concepts: list[Hashable]) -> list[int | None]:
        # Only the table that suits the first concept is tried, which avoids building the other.
        first = concepts[0] if concepts else None
        if isinstance(first, str) and ".n." in first:
            return list(map(self._by_synset_name.get, concepts))
        if isinstance(first, str) and _ID.fullmatch(first):
            return super().exact_nodes(concepts)
        return [None] * len(concepts)

    def candidates(self, concept: Hashable) -> list[int]:
        if isinstance(concept, SynsetKey):
            # Name and offset must both match, since either can change between WordNet versions.
            node = self._by_synset_name.get(concept.name)
            return [node] if node is not None and self.offsets.item(node) == concept.offset else []
        text = str(concept).strip().lower()
        if ".n." in text and text in self._by_synset_name:
            return [self._by_synset_name[text]]
        if match := _ID.fullmatch(text):
            wnid = (match["pos"] or match["tag"]) + (match["offset"] or match["number"])
            return [self.exact[wnid]] if wnid in self.exact else []
        if match := _SYNSET_NAME.fullmatch(text):
            return self._numbered_sense(match["lemma"], int(match["sense"])) * (match["pos"] == "n")
        if text.isdecimal():  # WordNet has a noun "7", but the label 7 is seldom that.
            return []
        if text == VIRTUAL_ROOT:
            return super().candidates(text)
        # ImageNet lists a class's synonyms: "tench, Tinca tinca".
        first, *others = (self.senses(normalize(synonym)) for synonym in text.split(","))
        return [node for node in first if all(node in senses for senses in others)]

    def explain_absence(self, concept: Hashable) -> str:
        text = str(concept).strip().lower()
        identifier = _ID.fullmatch(text)
        match = identifier or _SYNSET_NAME.fullmatch(text)
        if match and (pos := match["pos"] or match["tag"]) != "n":
            return f"is {_PARTS_OF_SPEECH[pos]}, and only nouns have a place in the hierarchy"
        absent = f"is not among this taxonomy's WordNet {self.version} nouns"
        if identifier or isinstance(concept, SynsetKey):
            other = "3.1" if self.version == "3.0" else "3.0"
            return f"{absent}; it may be a WordNet {other} offset (see Taxonomy.from_nltk)"
        if text.isdecimal():
            return "may be a class number; a WordNet id is n and eight digits, such as n02958343"
        return absent

    def _numbered_sense(self, lemma: str, sense: int) -> list[int]:
        """Find a sense of any lemma, so that automobile.n.01 means car.n.01, as in NLTK."""
        positions = [
            p for p in self._index.find(normalize(lemma)) if self.sense_numbers[p] == sense
        ]
        literal = [p for p in positions if self.words[p].lower() == lemma.replace(" ", "_")]
        return self._nodes_at(literal or positions)

    def _spellings(self, key: str) -> Iterator[list[str]]:
        """A plural that is an entry itself keeps the senses of its singular.

        Otherwise "bridges" could only be a trade unionist, and "shoes" only a situation.
        """
        if (own := self._index.find(key)) and key not in _PLURAL_ONLY:
            positions = self._index.find(*(singulars := self._singulars(key)))
            is_common = any(self.words[position].islower() for position in positions)
            # An entry such as "eggs", which lists the singular too, says which sense is meant.
            if is_common and not set(self._nodes_at(own)) <= set(self._nodes_at(positions)):
                yield [*singulars, key]
        yield from super()._spellings(key)

    def _plurals(self, key: str) -> list[str]:
        return []  # A WordNet entry in the plural has a meaning of its own.

    def _in_sense_order(self, positions: list[int]) -> list[int]:
        return sorted(positions, key=self.sense_numbers.__getitem__)

    def _keys(self) -> list[str]:
        # One call on the joined text is several times faster than one for each of 146,000 words.
        joined = normalize("\0".join(self.words))
        return joined.replace(" \0", "\0").replace("\0 ", "\0").split("\0")


def read_nltk(reader: Any, lang: str) -> tuple[Graph, WordNetLexicon]:
    """The nouns of an NLTK WordNet reader, with their words in one language."""
    synsets = sorted(reader.all_synsets("n"), key=lambda synset: synset.offset())
    number = {synset.offset(): node for node, synset in enumerate(synsets)}
    edges: list[tuple[int, int]] = []
    with reader.open("cntlist.rev") as file:  # Lemma.count would search this file for each word.
        uses = {key: int(n) for key, _, n in map(str.split, file.read().splitlines())}
    words, sense_numbers, counts, bounds = [], [], [], [0]
    for node, synset in enumerate(synsets):
        parents = {number[s.offset()] for s in synset.hypernyms() + synset.instance_hypernyms()}
        edges += [(node, parent) for parent in sorted(parents)]
        # A synset that the language lacks keeps its English synset name.
        for word in synset.lemma_names(lang) or [synset.name()]:
            words.append(word)
            english = reader.synsets(word, "n") if lang == "eng" else []
            sense_numbers.append(english.index(synset) + 1 if synset in english else 0)
            counts.append(sum(uses.get(m.key(), 0) for m in synset.lemmas() if m.name() == word))
        bounds.append(len(words))
    offsets, names = list(number), [synset.name() for synset in synsets]
    roots = sorted(set(range(len(synsets))) - {child for child, _ in edges})
    if len(roots) > 1:
        edges += [(root, len(offsets)) for root in roots]
        offsets, names, words = [*offsets, 0], [*names, VIRTUAL_ROOT], [*words, VIRTUAL_ROOT]
        sense_numbers, counts, bounds = [*sense_numbers, 0], [*counts, 0], [*bounds, len(words)]
    plurals = {}
    if lang == "eng":
        with reader.open("noun.exc") as file:
            plurals = _parse_plurals(file.read())
    lexicon = WordNetLexicon(
        np.array(offsets),
        words,
        np.array(bounds),
        np.array(sense_numbers, np.uint8),
        np.minimum(counts, 255).astype(np.uint8),
        str(reader.get_version()),
        plurals,
        names,
        {0: ""}
        | {synset.offset(): synset.definition().split(";")[0].strip() for synset in synsets},
    )
    return Graph(len(offsets), *np.array(edges).reshape(-1, 2).T), lexicon


@cache
def imagenet_categories() -> tuple[str, ...]:
    """The 21,843 ids of ImageNet's release of autumn 2011, sorted, as in timm's classifiers."""
    return tuple(SHIPPED.with_name("imagenet21k-wnids.txt").read_text("ascii").split())


@cache
def _shipped_definitions() -> dict[int, str]:
    with np.load(SHIPPED) as file:
        offsets = np.cumsum(file["offset_steps"]).tolist()
    lines = lzma.decompress(DEFINITIONS.read_bytes()).decode().split("\n")
    return dict(zip(offsets, lines, strict=True))


def _parse_plurals(text: str) -> dict[str, list[str]]:
    """Map each irregular plural to its singulars, from lines such as ``mice mouse``."""
    plurals: dict[str, list[str]] = {}
    for plural, *singulars in filter(None, map(str.split, text.splitlines())):
        plurals.setdefault(normalize(plural), []).extend(map(normalize, singulars))
    return plurals


def save(path: Path, graph: Graph, lexicon: WordNetLexicon) -> None:
    """Write English WordNet. Offsets and parents are delta-encoded, which compresses better."""
    plurals = "\n".join(
        " ".join(word.replace(" ", "_") for word in (plural, *singulars))
        for plural, singulars in lexicon.irregular_plurals.items()
    )
    np.savez_compressed(
        path,
        version=lexicon.version,
        offset_steps=np.diff(lexicon.offsets, prepend=0).astype(np.int32),
        n_parents=np.diff(graph.up.indptr).astype(np.uint8),
        parent_steps=np.diff(graph.up.indices, prepend=0).astype(np.int32),
        n_words=np.diff(lexicon.bounds).astype(np.uint8),
        words=np.frombuffer("\n".join(lexicon.words).encode(), np.uint8),
        sense_numbers=lexicon.sense_numbers,
        counts=lexicon.counts,
        plurals=np.frombuffer(plurals.encode(), np.uint8),
    )


def load(path: Path) -> tuple[Graph, WordNetLexicon]:
    with np.load(path) as file:
        offsets = np.cumsum(file["offset_steps"])
        child = np.repeat(np.arange(len(offsets)), file["n_parents"])
        lexicon = WordNetLexicon(
            offsets,
            file["words"].tobytes().decode().split("\n"),
            np.concatenate([[0], np.cumsum(file["n_words"], dtype=np.int64)]),
            file["sense_numbers"],
            file["counts"],
            str(file["version"]),
            _parse_plurals(file["plurals"].tobytes().decode()),
        )
        return Graph(len(offsets), child, np.cumsum(file["parent_steps"])), lexicon
