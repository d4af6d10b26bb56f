"""Hierarchies in every layout of table give the tree that was written, or a clear error."""

import csv
import io
from itertools import count
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pytest

from sklearn_semvis import Taxonomy
from sklearn_semvis.taxonomy import read_synsets

PETS = [["animal", "dog", "pug"], ["animal", "dog", "corgi"], ["animal", "cat", "manx"]]


@pytest.fixture
def read(tmp_path):
    def read(content, delimiter=","):
        if not isinstance(content, str):
            csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(content)
            content = text.getvalue()
        (tmp_path / "tree.csv").write_bytes(content.encode())
        return Taxonomy.from_csv(tmp_path / "tree.csv")

    return read


def lineage(taxonomy, concept):
    above = [taxonomy.name(node) for node in taxonomy.ancestors(concept)]
    return [name for name in above[::-1] if name != "<root>"] + [taxonomy.name(concept)]


@pytest.mark.parametrize(
    "header",
    [
        "superclass,class,subclass",
        "Level 1,Level 2,Level 3",
        "l0,l1,l2",
        "kingdom,species,breed",
        "Category,Sub-category,Product name",
        "department,aisle,shelf",
        "superclass,family,class",
        "cat_1,cat_2,label",
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_column_for_each_level(read, header, step):
    pets = read([row[::step] for row in [header.split(","), *PETS]])
    assert [lineage(pets, row[-1]) for row in PETS] == PETS
    assert pets.distance("pug", "manx", measure="rada") == 4


@pytest.mark.parametrize(
    "text",
    [
        "id,name,parent_id\n1,animal,\n2,dog,1\n3,pug,2\n",
        "id,name,parent\n1,animal,NULL\n2,dog,1.0\n3,pug,2.0\n",
        "name,id,parent\nanimal,1,\ndog,2,animal\npug,3,dog\n",
        "categoryId,parentCategoryId,categoryName\n1,NA,animal\n2,1,dog\n3,2,pug\n",
        "child_name,child_id,parent_name,parent_id\ndog,2,animal,1\npug,3,dog,2\n",
        "label,id,parent id\nanimal,1,\ndog,2,1\npug,3,2\n",
        "child,name,parent\n1,animal,\n2,dog,1\n3,pug,2\n",
        "id,l1,l2,l3\n1,animal,,\n2,animal,dog,\n3,animal,dog,pug\n",
        "l1_id,l1_name,l2_id,l2_name,l3_id,l3_name\n1,animal,2,dog,3,pug\n",
        "id,path\n1,animal\n2,animal/dog\n3,animal/dog/pug\n",
        "id,name,category\n1,animal,\n2,dog,animal\n3,pug,dog\n",
    ],
)
def test_ids_and_names_both_pick_out_a_concept(read, text):
    for pets in read(text), Taxonomy.from_edges(pd.read_csv(io.StringIO(text))):
        assert len(pets) == 3
        assert lineage(pets, "pug") == ["animal", "dog", "pug"]
        assert pets.resolve([1, "2", 3.0]) == pets.resolve(["animal", "dog", "pug"])


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("order", "1234"), ("type", "xyxy"), ("path", ["a/1", "a/2", "b/3", "b/4"]), ("name", "PCOE")],
)
def test_a_further_column_is_no_level(read, heading, cells):
    edges = [("pug", "dog"), ("corgi", "dog"), ("oak", "tree"), ("elm", "tree")]
    rows = [[*edge, cell] for edge, cell in zip(edges, cells, strict=True)]
    assert read([["class", "superclass", heading], *rows]).edges()[:4] == edges


def test_names_under_paths(read):
    for heading, sep in ("path", "/"), ("category", " > "):
        pets = read([["name", heading], *([row[2], sep.join(row[:2])] for row in PETS)])
        assert [lineage(pets, row[-1]) for row in PETS] == PETS


def test_two_concepts_with_one_name_stay_apart(read):
    shop = read("id,name,parent\n1,Bikes,\n2,Phones,\n3,Parts,Bikes\n4,Parts,Phones\n")
    assert shop.distance(3, 4, measure="rada") == 4
    assert "Parts" not in shop


def test_whole_numbers_stay_whole(read, tmp_path):
    text = "l1,l2,l3\n1,10,100\n1,10,101\n1,11,\n"
    frame = pd.read_csv(io.StringIO(text))
    for tree in *map(Taxonomy.from_paths, [frame, frame.values]), read(frame.to_csv()), read(text):
        assert list(tree) == ["1", "1 > 10", "1 > 10 > 100", "1 > 10 > 101", "1 > 11"]
        assert tree.distance(100, ["101", 11.0], measure="rada").tolist() == [[2, 3]]
    for one in "1.0", '"1,00"', "1.000e+00", "\N{FULLWIDTH DIGIT ONE}":
        assert read(f"child,parent\n1,\n2,{one}\n3,1.0\n").edges() == [("2", "1"), ("3", "1")]
    assert len(read(f"```csv\n{text}```\n")) == 5
    assert Taxonomy.from_edges(np.array([[1, np.nan], [2, 1]])).name(2) == "2"
    assert read("child,parent\n1.1,1.0\n1.10,1.0\n").children("1.0") == ["1.1", "1.10"]
    (tmp_path / "synsets.csv").write_text("label,synset\n1.0,cheetah\n2.0,minivan\n")
    mapping = read_synsets(tmp_path / "synsets.csv")
    assert [Taxonomy.wordnet().name(n, mapping) for n in (1, 2.0)] == ["cheetah", "minivan"]


def test_a_number_that_two_levels_use_means_the_leaf(read):
    tree = read("coarse,fine\n0,0\n0,1\n1,2\n")
    assert tree.distance(0, [0, 1, 2], measure="rada").tolist() == [[0, 2, 4]]
    assert tree.resolve(list(tree)) == list(tree)


def test_a_repeated_name_pads_a_short_path(read):
    shop = read("l1,l2,l3\nshoes,closed,boot\nShoes,sandal,sandal\nbag,bag,bag\n")
    assert [lineage(shop, name) for name in ("sandal", "bag")] == [["shoes", "sandal"], ["bag"]]


@pytest.mark.parametrize("sep", ["/", " / ", "\\", "|", "::", " » ", ">"])
def test_the_separator_of_paths_is_found(sep):
    paths = [sep.join(row) for row in PETS]
    for given in paths, pd.DataFrame({"path": paths}), [PurePosixPath("/", *row) for row in PETS]:
        pets = Taxonomy.from_paths(given)
        assert [lineage(pets, row[-1]) for row in PETS] == PETS
    assert Taxonomy.from_paths(paths).name(paths[0]) == "pug"


def test_a_slash_in_a_name_is_no_separator():
    assert Taxonomy.from_paths(["Shop > Audio/Video", "Shop > A/C"]).max_depth == 1
    assert "AC/DC" in Taxonomy.from_paths(["AC/DC", "Queen", "Abba"]).children("<root>")
    assert Taxonomy.from_paths(["a/b", "a/c"], sep=">").children("<root>") == ["a/b", "a/c"]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["a.b.c", "a.b.d"], "sep="),
        (["a > b", "a/c"], "sep="),
        ([["a", "b"], [None, "c"]], "Path 2 has no first level"),
        (["/".join(map(str, range(10_000)))], "limit of 100"),
        ([[1.0, 2.0**53]], "lost digits"),
    ],
)
def test_unclear_paths(paths, message):
    with pytest.raises(ValueError, match=message):
        Taxonomy.from_paths(paths)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("l1,l2\nanimal,dog\n,cat\n", "line 3 has no first level"),
        ("l1,l2,l3\npug,dog,animal\ncorgi,dog,animal\nmanx,cat,animal\n", "'l1' seems to be"),
        ("superclass,sort,class\na,d,pug\na,d,corgi\na,c,manx\n", "'sort' may be a level"),
        ("animal,dog,pug\nanimal,cat,manx\n", "level 1,level 2"),
        ("id,name,parent\n1,a,\n2,a,\n3,b,a\n", "line 4.*any of the ids"),
        ("child,parent\n1.23457E+11,5\n", "lost digits"),
    ],
)
def test_unclear_tables(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def random_table(rng):
    """The paths to a random tree's leaves, and the rows of a table that holds the tree."""
    words = ["pug", "émeu, wild", 'a "b"', "x;y", "Audio/Video", "family", "n", "NA", "=1"]
    numbers, is_numeric = count(1), rng.random() < 0.3

    def grow(path):
        number = next(numbers)
        path = [*path, str(number) if is_numeric else f"{rng.choice(words)} {number}"]
        n_children = rng.integers(2, 4) if len(path) == 1 else rng.integers(0, 4) * (len(path) < 4)
        return [path] + [node for _ in range(n_children) for node in grow(path)]

    nodes = [node for _ in range(rng.integers(1, 3)) for node in grow([])]
    leaves = [node for node in nodes if not any(other[:-1] == node for other in nodes)]
    depth, ending = max(map(len, leaves)), ".0" if rng.random() < 0.5 else ""
    ids = {node[-1]: 1000 + i for i, node in enumerate(nodes)}
    ranks = ["division", "section", "group", "type"][:depth]
    padded = [leaf + [""] * (depth - len(leaf)) for leaf in leaves]
    layouts = [
        (["child", "parent"], [node[:-3:-1] for node in nodes[1:] if len(node) > 1]),
        (["id", "name", "parent_id"], [
            [ids[n[-1]], n[-1], f"{ids[n[-2]]}{ending}" if n[1:] else ""] for n in nodes
        ]),
        ([f"level {i + 1}" for i in range(depth)], padded),
        (ranks, padded),
        (["path"], [[" > ".join(leaf)] for leaf in leaves]),
    ]  # fmt: skip
    header, rows = layouts[rng.integers(len(layouts))]
    table = [header, *(rows[i] for i in rng.permutation(len(rows)))]
    if rng.random() < 0.3:
        table = [[*row, str(rng.integers(9)) if i else "weight"] for i, row in enumerate(table)]
    if rng.random() < 0.4:
        order = rng.permutation(len(table[0]))
        order = order if header != ranks else np.arange(len(table[0]))[::-1]
        table = [[row[i] for i in order] for row in table]
    return leaves, table


@pytest.mark.parametrize("seed", range(150))
def test_any_table_gives_its_tree_or_a_clear_error(read, seed):
    rng = np.random.default_rng(seed)
    leaves, table = random_table(rng)
    title = [["Our categories"], []] if rng.random() < 0.3 else []
    delimiter = str(rng.choice(list(",;\t")))

    def check(rows):
        taxonomy = read(title + rows, delimiter)
        assert [lineage(taxonomy, leaf[-1]) for leaf in leaves] == leaves

    check(table)
    for header in [], [[f"col{letter}" for letter in "abcde"[: len(table[0])]]]:
        try:
            check(header + table[1:])
        except ValueError as error:
            assert "tree.csv" in str(error) or "not in the taxonomy" in str(error)
