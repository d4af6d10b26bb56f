import pickle

import numpy as np
import pandas as pd
import pytest

from sklearn_semvis import Taxonomy
from sklearn_semvis.datasets._bunch import PACKAGE_DATA
from sklearn_semvis.taxonomy import UnresolvedConceptsError, read_synsets
from sklearn_semvis.taxonomy._lexicon import normalize


@pytest.mark.parametrize(
    ("synset", "spellings"),
    [
        ("car.n.01", ["n02958343", " N02958343", "02958343-n", "n02958343-car", "Car.N.1"]),
        ("car.n.01", ["automobile.n.01", "Automobiles", "motor-car"]),
        ("lawn_mower.n.01", ["lawn_mower", "Lawn Mower", "LAWN-MOWERS", "lawn  mower.n.01"]),
        ("jersey.n.03", ["T-shirt", "t_shirts"]),
        ("spectacles.n.01", ["glasses"]),
        ("house_mouse.n.01", ["house mice"]),
        ("cactus.n.01", ["cacti", "cactuses"]),
        ("dragonfly.n.01", ["dragonflies"]),
        ("pocketknife.n.01", ["pocketknives"]),
        ("crane.n.04", ["crane.n.04"]),
        ("cock.n.04", ["cock, rooster"]),
    ],
)
def test_spellings(wordnet, synset, spellings):
    assert {wordnet.unique_name(spelling) for spelling in spellings} == {synset}


def test_the_quick_index_spells_words_as_queries_do(wordnet):
    assert wordnet._lexicon._keys() == list(map(normalize, wordnet._lexicon.words))


def test_any_collection_of_names(wordnet):
    names = ["minivan", "cheetah"]
    for concepts in np.array(names), pd.Series(names), iter(names), dict.fromkeys(names):
        assert wordnet.resolve(concepts) == ["n03770679", "n02130308"]
    with pytest.raises(ValueError, match="flat list"):
        wordnet.resolve([names])


@pytest.mark.parametrize("name", ["tiger", "seal", "ray", "plate", "table", "trout", "cranes"])
def test_a_first_sense_is_never_assumed(wordnet, name):
    assert len(wordnet.senses(name)) > 1
    assert name not in wordnet
    with pytest.raises(UnresolvedConceptsError):
        wordnet.similarity([name], measure="path")


@pytest.mark.parametrize(
    "name", ["bridge", "Park", "gate", "window", "tiger", "shoe", "clock", "road", "room", "bank"]
)
def test_a_plural_that_is_an_entry_itself_keeps_the_common_noun(wordnet, name):
    plural = f"{name}s"
    assert plural not in wordnet
    assert set(wordnet.senses(name)) < set(wordnet.senses(plural))
    assert wordnet.suggest([plural])[plural] == wordnet.suggest([name])[name]


def test_a_last_name_alone_is_not_taken_for_a_person(wordnet):
    with pytest.raises(UnresolvedConceptsError, match="'garfield' may be garfield"):
        wordnet.resolve(["garfield"])
    assert "garfield" not in wordnet
    assert all(name in wordnet for name in ["James Garfield", "garfield.n.01", "Everest", "eggs"])


def test_one_error_lists_every_name_with_its_cause(wordnet):
    with pytest.raises(UnresolvedConceptsError) as raised:
        wordnet.distance(
            ["tiger", "cheetah", "n02961779", "tiger", "eat"],
            ["run.v.01", "v01926311", "car.n.09", "big", "seal", 7],
            measure="jcn",
            mapping={"big": "big.a.01", "seal": "seal.n.09"},
        )
    error = pickle.loads(pickle.dumps(raised.value))
    for part in [
        "8 names do not",
        "'tiger' may be tiger.n.01 (person); tiger.n.02 (big cat)",
        "'n02961779' is not among this taxonomy's WordNet 3.0 nouns; it may be a WordNet 3.1",
        "'eat' is not among",
        "'run.v.01' is a verb",
        "'v01926311' is a verb",
        "'car.n.09' is not among",
        "'big', mapped to 'big.a.01', is an adjective",
        "'7' may be a class number",
        error.synsets_csv.strip(),
    ]:
        assert part in str(error)
    assert error.candidates["eat"] == []
    assert "cheetah" not in error.candidates
    assert "seal,seal.n.09" in error.synsets_csv


def test_the_errors_file_settles_the_names(wordnet, tmp_path):
    names = ["tiger", "lion", "cheetah", "Oak_Tree"]
    with pytest.raises(UnresolvedConceptsError) as raised:
        wordnet.resolve(names)
    (tmp_path / "synsets.csv").write_text(raised.value.synsets_csv)
    found = wordnet.resolve(names, read_synsets(tmp_path / "synsets.csv"))
    assert found == wordnet.resolve(["tiger.n.02", "lion.n.01", "cheetah.n.01", "oak.n.02"])


def test_control_characters_do_not_reach_the_terminal(wordnet):
    with pytest.raises(UnresolvedConceptsError) as raised:
        wordnet.resolve(["\x1b[2Jcat\r"])
    assert str(raised.value).replace("\n", "").isprintable()


def test_a_mapping_comes_first_and_matches_in_any_spelling(wordnet):
    mapping = {"Sea-Lion": "tiger.n.02", "3": "minivan"}
    assert wordnet.resolve(["sea_lion", 3], mapping) == wordnet.resolve(list(mapping.values()))
    with pytest.raises(UnresolvedConceptsError):
        wordnet.resolve([-3], mapping)


def test_names_that_differ_only_in_case_or_sign_stay_apart():
    grades = Taxonomy.from_edges((name, "grade") for name in ["A", "a", "A-", "B", -1, 1])
    assert grades.resolve(["a", "A", "a-", "b", "-1", "1"]) == ["a", "A", "A-", "B", -1, 1]
    assert "B-" not in grades


def test_suggest_prefers_things_and_follows_the_company(wordnet):
    assert wordnet.suggest(["table"]) == {"table": "table.n.02"}
    assert wordnet.suggest(["mouse", "hamster", "rat"])["mouse"] == "mouse.n.01"
    assert wordnet.suggest(["mouse", "keyboard", "trackball", "modem"])["mouse"] == "mouse.n.04"
    assert wordnet.suggest(["mouse", "qwzx"], {"mouse": "mouse.n.02"}) == {"mouse": "shiner.n.01"}
    assert wordnet.suggest([]) == {}


@pytest.mark.parametrize(
    ("name", "synset", "is_unsure"),
    [
        ("TennisRacket", "tennis_racket.n.01", False),
        ("humming_bird", "hummingbird.n.01", False),
        ("offroad vehicle", "vehicle.n.01", True),
        ("goggle", "goggles.n.01", False),
        ("water_bufalo", "water_buffalo.n.01", False),
        ("girafe", "giraffe.n.01", True),
        ("birch_tree", "birch.n.02", False),
        ("cheetah_head", "cheetah.n.01", True),
        ("Fresh-Orange-Juice", "orange_juice.n.01", True),
        ("001.Laysan_Albatross", "albatross.n.02", True),
    ],
)
def test_suggest_reads_compounds_and_near_spellings(wordnet, name, synset, is_unsure):
    proposed = wordnet.suggest([name])
    assert (proposed[name], name in proposed.unsure) == (synset, is_unsure)


def test_suggest_is_not_misled_by_a_compounds_parts(wordnet):
    proposed = wordnet.suggest(["stop_sign", "sea_horse", "SeaLake"])
    assert proposed["stop_sign"] in map(wordnet.unique_name, wordnet.senses("sign"))
    assert (proposed["sea_horse"], proposed["SeaLake"]) == ("seahorse.n.02", "lake.n.01")


def test_suggest_follows_the_classes_that_look_alike(wordnet):
    names = ["crane", "heron", "egret", "stork", "forklift", "winch", "derrick"]
    for crane, synset in ([1, 0], "crane.n.05"), ([0, 1], "crane.n.04"):
        rows = pd.DataFrame([crane] + [[1, 0]] * 3 + [[0, 1]] * 3, names)
        for visual in rows.to_numpy(), rows.sort_index(ascending=False):
            assert wordnet.suggest(names, visual=visual)["crane"] == synset
    with pytest.raises(ValueError, match="each of the 7 names"):
        wordnet.suggest(names, visual=np.eye(3))


def test_definitions_survive_a_subgraph_and_a_pickle(wordnet):
    subgraph = pickle.loads(pickle.dumps(wordnet.subgraph(["walrus"])))
    assert subgraph.definition("walrus").startswith("either of two large northern marine mammals")
    assert Taxonomy.from_edges([("a", "b")]).definition("a") == ""


def test_suggest_beats_the_first_sense_in_any_order(wordnet):
    truth = read_synsets(PACKAGE_DATA / "cifar100-synsets.csv")
    proposed = wordnet.suggest(list(truth))
    assert proposed == wordnet.suggest(list(truth)[::-1])
    n_first = sum(wordnet.senses(name)[:1] == wordnet.resolve(truth[name]) for name in truth)
    assert len(proposed.items() & truth.items()) > n_first
