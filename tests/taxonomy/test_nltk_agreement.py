"""NLTK as the reference. It reads a database that is written from the shipped nouns.

Only the last two tests need the real WordNet and the real Brown counts.
"""

import random
from collections import Counter
from pathlib import Path

import nltk
import numpy as np
import pytest
from nltk.corpus.reader import WordNetICCorpusReader
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_semvis import Taxonomy
from sklearn_semvis.taxonomy import MEASURES, UnresolvedConceptsError
from tests.taxonomy.database import open_database, shipped_files

pytestmark = pytest.mark.filterwarnings("ignore:The multilingual functions")


def parents(synset):
    return synset.hypernyms() + synset.instance_hypernyms()


def seeded_pairs(nouns):
    """5,000 pairs: random ones, ancestors, relatives, multiple inheritance and instances."""
    rng, allowed = random.Random(0), set(nouns)
    tangled = [synset for synset in nouns if len(parents(synset)) > 1]
    instances = [synset for synset in nouns if synset.instance_hypernyms()]

    def ancestor(synset):
        return rng.choice(sorted(synset.closure(parents)) or [synset])

    def relative(synset):
        other = ancestor(synset)
        for _ in range(3):
            other = rng.choice(sorted(allowed.intersection(other.hyponyms())) or [other])
        return other

    pairs = []
    while len(pairs) < 5000:
        a = rng.choice(rng.choice([nouns, nouns, tangled, instances]))
        b = rng.choice([ancestor, relative, lambda _: rng.choice(nouns)])(a)
        if a != b:
            pairs.append((a, b))
    return pairs


def paired(method, pairs, **options):
    chunks = (zip(*pairs[i : i + 500], strict=True) for i in range(0, len(pairs), 500))
    return np.concatenate([method(*chunk, **options).diagonal() for chunk in chunks])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder that NLTK accepts as one of its own."""
    folder = tmp_path_factory.mktemp("nltk_data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nltk.data, "path", [str(folder)])
        yield folder


@pytest.fixture(scope="module")
def reader(folder):
    return open_database(folder, shipped_files())


@pytest.fixture(scope="module")
def nouns(reader):
    return list(reader.all_synsets("n"))


@pytest.fixture(scope="module")
def pairs(nouns):
    return seeded_pairs(nouns)


@pytest.fixture(scope="module")
def ic(folder, nouns):
    """Random counts for a tenth of the nouns, in a file like ic-brown.dat, as NLTK reads it."""
    rng, totals = random.Random(0), Counter()
    for synset in nouns[5::10]:
        totals.update(dict.fromkeys([synset, *synset.closure(parents)], rng.randint(1, 400) / 4))
    lines = [f"{s.offset()}n {n}{'' if parents(s) else ' ROOT'}\n" for s, n in totals.items()]
    (folder / "ic.dat").write_text("".join(["wnver::none\n", *lines, "100v 7 ROOT\n"]))
    return WordNetICCorpusReader(str(folder), ["ic.dat"]).ic("ic.dat")


@pytest.fixture(scope="module")
def counted_pairs(nouns, ic):
    return seeded_pairs([synset for synset in nouns if ic["n"].get(synset.offset())])


def test_path(wordnet, pairs):
    expected = [a.path_similarity(b) for a, b in pairs]
    assert_allclose(paired(wordnet.similarity, pairs, measure="path"), expected, 1e-12)


def test_lch(wordnet, pairs):
    expected = [a.lch_similarity(b) for a, b in pairs]
    assert_allclose(paired(wordnet.similarity, pairs, measure="lch"), expected, 1e-12)


def test_wup_is_the_larger_of_nltks_two_orders(wordnet, reader, pairs):
    both = np.array([(a.wup_similarity(b), b.wup_similarity(a)) for a, b in pairs])
    assert (both[:, 0] != both[:, 1]).any()
    assert_allclose(paired(wordnet.similarity, pairs, measure="wup"), both.max(axis=1), 1e-12)
    dog = reader.synset("dog.n.01")
    assert dog.wup_similarity(dog) < wordnet.similarity(dog, measure="wup").item() == 1


@pytest.mark.parametrize(("measure", "method"), [("lin", "lin"), ("resnik", "res")])
def test_information_similarities(wordnet, counted_pairs, ic, measure, method):
    expected = [getattr(a, f"{method}_similarity")(b, ic) for a, b in counted_pairs]
    found = paired(wordnet.similarity, counted_pairs, measure=measure, ic=ic)
    assert_allclose(found, expected, 1e-12, 1e-12)


def test_jcn_is_the_reciprocal_of_nltks(wordnet, counted_pairs, ic):
    theirs = np.array([a.jcn_similarity(b, ic) for a, b in counted_pairs])
    ours = paired(wordnet.distance, counted_pairs, measure="jcn", ic=ic)
    with_root = np.array([any(s.name() == "entity.n.01" for s in pair) for pair in counted_pairs])
    assert_array_equal(theirs == 0, with_root)  # NLTK takes the root for an unseen concept.
    assert_allclose(ours[~with_root], 1 / theirs[~with_root], 1e-12, 1e-12)


@pytest.mark.parametrize("measure", MEASURES)
def test_symmetric_and_finite_with_unseen_concepts(wordnet, pairs, ic, measure):
    concepts = [synset for pair in pairs[:200] for synset in pair]
    for method in wordnet.similarity, wordnet.distance:
        matrix = method(concepts, measure=measure, ic=ic)
        assert np.isfinite(matrix).all()
        assert_array_equal(matrix, matrix.T)
    assert matrix.min() == 0


def test_an_ic_file_reads_as_nltk_reads_it(wordnet, folder, ic):
    path = folder / "ic.dat"
    from_file, loaded = (wordnet.information_content(list(wordnet), ic=i) for i in (path, ic))
    assert_array_equal(from_file, loaded)
    with pytest.raises(ValueError, match="not an information content file"):
        wordnet.information_content("cheetah", ic=Path(__file__))


def test_a_verb_synset_is_named(wordnet, reader):
    with pytest.raises(UnresolvedConceptsError, match=r"'run\.v\.01' is a verb"):
        wordnet.resolve([reader.synset("run.v.01")])


@pytest.fixture
def other_version(folder):
    """A real NLTK reader over a tiny WordNet "9.9", with two roots and French words."""
    hypernyms = {"animal": None, "cat": "animal", "dog": "animal", "idea": None}
    offset = {word: f"{100 * (i + 1):08}" for i, word in enumerate(hypernyms)}
    lines = ["  1 WordNet 9.9 Copyright"]
    for word, parent in hypernyms.items():
        pointers = f"001 @ {offset[parent]} n 0000" if parent else "000"
        lines.append(f"{offset[word]} 00 n 01 {word} 0 {pointers} | gloss")
    files = {
        "data.noun": "".join(f"{line:99}\n" for line in lines),
        "data.adj": lines[0] + "\n",
        "index.noun": "".join(f"{word} n 1 0 1 0 {offset[word]}\n" for word in hypernyms),
        "french.tab": f"# French\n{offset['cat']}-n\tfra:lemma\tchat\n",
    }
    (folder / "other").mkdir()
    reader = open_database(folder / "other", files)
    with open(folder / "other" / "french.tab") as file:
        reader.custom_lemmas(file, "fra")
    return reader


def test_from_nltk_takes_other_versions_and_languages(other_version, wordnet, ic):
    english = Taxonomy.from_nltk(other_version)
    assert english.ancestors("cats") == ["n00000100", "<root>"]
    assert english.distance("cat.n.01", ["dog", "idea"], measure="rada").tolist() == [[2, 3]]
    french = Taxonomy.from_nltk(other_version, lang="fra")
    assert french.resolve(["Chats", "cat.n.01"]) == ["n00000200"] * 2
    assert french.name("cat.n.01") == "chat"
    with pytest.raises(ValueError, match=r"not counted on WordNet 9\.9"):
        english.similarity("cat", measure="lin", ic=ic)
    with pytest.raises(UnresolvedConceptsError, match=r"may be a WordNet 3\.1 offset"):
        wordnet.resolve(other_version.synset("cat.n.01"))


def test_synsets_mix_with_their_own_names(wordnet, reader):
    dog = reader.synset("dog.n.01")
    assert wordnet.resolve(["dog.n.01", dog, "rex"], {"rex": dog}) == ["n02084071"] * 3
    assert wordnet.information_content("dog.n.01", ic={"cat.n.01": 1, dog: 3}) == np.log(4 / 3)
    assert Taxonomy.from_edges([("dog.n.01", "pet")]).parents(dog) == ["pet"]
    with pytest.raises(UnresolvedConceptsError, match="1 name"):
        wordnet.resolve(["dog.n.01", dog, "tiger"])


@pytest.fixture
def corpus(data, monkeypatch):
    """NLTK's lazy corpus readers, pointed at the real data."""
    monkeypatch.setattr(nltk.data, "path", [str(data.nltk_data())])
    return nltk.corpus


def test_the_shipped_file_is_nltks_wordnet(wordnet, corpus):
    nouns = list(corpus.wordnet.all_synsets("n"))
    assert wordnet.resolve([synset.name() for synset in nouns]) == list(wordnet)
    assert list(wordnet) == [f"n{synset.offset():08}" for synset in nouns]
    edges = {(f"n{s.offset():08}", f"n{p.offset():08}") for s in nouns for p in parents(s)}
    assert set(wordnet.edges()) == edges
    for synset in nouns[::40]:
        assert wordnet.depth(synset) == synset.max_depth()
        assert wordnet.depth(synset, shortest=True) == synset.min_depth()
        for word in synset.lemma_names():
            assert word.isdecimal() or wordnet.resolve(synset)[0] in wordnet.senses(word)
            sense = corpus.wordnet.synsets(word, "n").index(synset) + 1
            assert wordnet.unique_name(f"{word}.n.{sense:02}") == synset.name()


def test_the_brown_file_reads_as_nltk_reads_it(wordnet, data, corpus):
    path = data.nltk_data() / "corpora" / "wordnet_ic" / "ic-brown.dat"
    brown = corpus.wordnet_ic.ic("ic-brown.dat")
    from_file, loaded = (wordnet.information_content(list(wordnet), ic=ic) for ic in (path, brown))
    assert_array_equal(from_file, loaded)
    dog, cat = map(corpus.wordnet.synset, ["dog.n.01", "cat.n.01"])
    found = wordnet.similarity(dog, cat, measure="lin", ic=path)
    assert_allclose(found, dog.lin_similarity(cat, brown), 1e-12)
