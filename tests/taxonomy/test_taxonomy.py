import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer

from sklearn_semvis import Taxonomy
from sklearn_semvis.datasets._bunch import PACKAGE_DATA
from sklearn_semvis.taxonomy import MEASURES, UnresolvedConceptsError, _wordnet, read_synsets

EDGES = [
    ("pet", "animal"), ("mammal", "animal"), ("canine", "mammal"), ("dog", "pet"),
    ("dog", "canine"), ("wolf", "canine"), ("fox", "canine"), ("cat", "pet"),
]  # fmt: skip


def test_walking_a_dag():
    dag = Taxonomy.from_edges(EDGES)
    assert (len(dag), dag.root, dag.max_depth) == (8, "animal", 3)
    assert (dag.parents("dog"), dag.children("pet")) == (["pet", "canine"], ["dog", "cat"])
    assert dag.ancestors("dog") == ["pet", "canine", "animal", "mammal"]
    assert dag.descendants("mammal") == ["canine", "dog", "wolf", "fox"]
    assert dag.ancestors("animal") == dag.descendants("dog") == []
    assert (dag.depth("dog"), dag.depth("dog", shortest=True)) == (3, 2)
    shared = [dag.common_ancestor("dog", other) for other in ("cat", "fox", "mammal", "dog")]
    assert shared == ["pet", "canine", "mammal", "dog"]
    assert np.array(list(dag))[dag.ancestor_matrix("cat").indices].tolist() == [
        "pet",
        "animal",
        "cat",
    ]


def test_the_tree_keeps_the_parent_with_the_most_children():
    assert set(Taxonomy.from_edges(EDGES).to_tree().edges()) == set(EDGES) - {("dog", "pet")}


def test_cifar_100_induces_brust_and_denzlers_graph(wordnet):
    mapping = read_synsets(PACKAGE_DATA / "cifar100-synsets.csv")
    graph = wordnet.subgraph(list(mapping), mapping)
    assert len(graph) == 262
    assert len(graph.to_tree().edges()) == 261 < len(graph.edges())
    assert graph.unique_name("tiger") == "tiger.n.02"  # Its only sense there.
    paths = (t.distance(list(mapping), measure="rada", mapping=mapping) for t in (graph, wordnet))
    assert_array_equal(*paths)


def test_several_roots_get_one_virtual_root():
    forest = Taxonomy.from_edges([("cat", "animal"), ("bus", "vehicle"), ("stone", None)])
    assert forest.children(forest.root) == ["animal", "vehicle", "stone"]
    assert forest.distance("cat", ["bus", "stone"], measure="rada").tolist() == [[4, 3]]
    regrown = Taxonomy.from_edges([*forest.edges(), ("red", "colour")])
    assert regrown.depth("cat") == 3


def test_edges_from_a_data_frame_an_array_or_a_dict():
    frame = pd.DataFrame({"id": [1, 2, 3], "parent": [None, 1, 1]})  # Its parents become floats.
    for edges in frame, np.array([[2, 1], [3, 1], [3, 1]]), {2: 1, 3: 1}:
        tree = Taxonomy.from_edges(edges)
        assert tree.edges() == [(2, 1), (3, 1)]
        assert tree.resolve([np.int64(2), "3"]) == [2, 3]


def test_a_catalogue_with_two_accessories():
    shop = Taxonomy.from_paths(
        ["Shop > Bikes > Accessories", "Shop>Phones>Accessories > ", ("Shop", "Kitchen", "Pans")]
    )
    assert len(shop) == 7
    names = ["pan", "bikes>accessories", "Shop > Phones > Accessories"]
    assert shop.distance(names[0], names, measure="rada").tolist() == [[0, 4, 4]]
    assert shop.name(names[2]) == "Accessories"
    with pytest.raises(UnresolvedConceptsError, match=r"Accessories \(Bikes\);.*\(Phones\)"):
        shop.resolve(["Accessories"])
    assert shop.suggest(["Accessories", "Phones"])["Accessories"] == names[2]
    assert Taxonomy.from_paths(["a/b", "a/c"], sep="/").children("a") == ["a/b", "a/c"]
    assert Taxonomy.from_paths(["toys - yo-yo"], sep=" - ").name("yo-yo") == "yo-yo"


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("x", "a"), ("a", "b"), ("b", "c"), ("c", "a")], "cycle.*: 'a' -> 'b' -> 'c' -> 'a'"),
        ([("a", "top"), ("a", "a")], "cycle.*'a' -> 'a'"),
        ([], "at least one concept"),
        (["ab"], "one is 'ab'"),
        ([("a", "b", "c")], "An edge is a pair"),
        ([(None, "b")], "An edge is a pair"),
        ({"a": ["b", "c"]}, "for each parent"),
    ],
)
def test_bad_edges(edges, message):
    with pytest.raises(ValueError, match=message):
        Taxonomy.from_edges(edges)


def test_clone_deepcopy_and_pickle(wordnet):
    subgraph = wordnet.subgraph(["cheetah", "minivan", "dog.n.01"])
    for taxonomy in wordnet, subgraph, subgraph.to_tree(), Taxonomy.from_edges(EDGES):
        digest, concepts = joblib.hash(taxonomy), list(taxonomy)[:30]
        expected = taxonomy.similarity(concepts, measure="wup")
        assert joblib.hash(taxonomy) == digest  # Use does not spoil a Pipeline's cache.
        cloned = clone(FunctionTransformer(kw_args={"t": taxonomy})).kw_args["t"]
        for other in cloned, copy.deepcopy(taxonomy), pickle.loads(pickle.dumps(taxonomy)):
            assert_array_equal(other.similarity(concepts, measure="wup"), expected)
    assert len(pickle.dumps(wordnet)) < 200


def test_threads_share_a_taxonomy_from_its_first_use(wordnet):
    fresh = Taxonomy(*_wordnet.load(_wordnet.SHIPPED))
    concepts = ["cheetahs", "car.n.01", *list(wordnet)[::400]]
    with ThreadPoolExecutor(8) as threads:
        matrices = threads.map(lambda m: fresh.similarity(concepts, measure=m), MEASURES)
    for measure, matrix in zip(MEASURES, matrices, strict=True):
        assert_array_equal(matrix, wordnet.similarity(concepts, measure=measure))


def test_wordnet_comes_with_its_licence_and_needs_no_heavy_import():
    assert "Princeton" in _wordnet.SHIPPED.with_name("WORDNET-LICENSE.txt").read_text()
    code = (
        "import sys, sklearn_semvis as sv; sv.Taxonomy.wordnet().ancestors('cheetah');"
        "assert not {'nltk', 'numba', 'sklearn', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_data_frames_and_several_parents_are_not_misread():
    edges = pd.DataFrame({"Parent": ["pet", "pet"], "child": ["cat", "dog"], "note": ["", ""]})
    assert Taxonomy.from_edges(edges).edges() == [("cat", "pet"), ("dog", "pet")]
    levels = pd.DataFrame({"aisle": ["Home", "Home"], "shelf": ["Pans", None]})
    assert list(Taxonomy.from_paths(levels)) == ["Home", "Home > Pans"]
    with pytest.raises(ValueError, match="for each parent"):
        Taxonomy.from_edges({"dog": ("pet", "canine")})
