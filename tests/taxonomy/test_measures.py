"""Every measure on random DAGs, against its definition written out with sets."""

from functools import cache
from math import log, log2

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_semvis import BackgroundPool, Taxonomy
from sklearn_semvis.taxonomy import MEASURES

DISTANCES = {"rada", "path", "sanchez", "jcn", "lca_height"}
PETS = Taxonomy.from_edges({"cat": "pet", "dog": "pet", "pet": "animal", "eel": "animal"})


def random_dag(seed):
    """Some have several roots. About a third of the concepts have no images."""
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 25)
    edges = [(0, None)] + [
        (child, parent)
        for child in range(1, n)
        for parent in rng.integers(
            max(0, child - 6), child, rng.choice([0, 1, 1, 1, 2, 3])
        ).tolist()
        or [None]
    ]
    counts = dict(enumerate(rng.integers(0, 3, n) * rng.integers(1, 50, n))) | {0: 1}
    return Taxonomy.from_edges(edges[i] for i in rng.permutation(len(edges))), counts


def climber(edges):
    @cache
    def paths_up(x):
        """For each ancestor, the lengths of all paths to it."""
        lengths = {x: {0}}
        for parent in (parent for child, parent in edges if child == x):
            for ancestor, steps in paths_up(parent).items():
                lengths.setdefault(ancestor, set()).update(step + 1 for step in steps)
        return lengths

    def d(x, y):
        return min(
            min(paths_up(x)[m]) + min(paths_up(y)[m]) for m in {*paths_up(x)} & {*paths_up(y)}
        )

    return paths_up, d


def definitions(taxonomy, counts):
    (up, d), (tree_up, tree_d) = climber(taxonomy.edges()), climber(taxonomy.to_tree().edges())
    depth = {x: max(up(x)[taxonomy.root]) for x in taxonomy}
    deepest, tree_depth = max(depth.values()), max(len(tree_up(x)) - 1 for x in taxonomy)
    below = {x: [y for y in taxonomy if x in up(y)] for x in taxonomy}
    if counts == "intrinsic":
        info = {
            x: 0.5 * (1 - log(len(below[x]), len(taxonomy))) + 0.5 * log(depth[x] + 1, deepest + 1)
            for x in taxonomy
        }
    else:
        unseen, total = min(filter(None, counts.values())) / 2, sum(counts.values())
        info = {x: log(total / (sum(counts.get(y, 0) for y in below[x]) or unseen)) for x in below}

    def shared(x, y):
        return up(x).keys() & up(y).keys()

    def jaccard(x, y):
        return len(shared(x, y)) / len(up(x) | up(y))

    def resnik(x, y):
        return max(map(info.get, shared(x, y)))

    def nltk_wup(x, y):
        m = min(shared(x, y), key=lambda m: (-min(up(m)[taxonomy.root]), m != x, str(m)))
        return 2 * (depth[m] + 1) / (2 * (depth[m] + 1) + d(x, m) + d(y, m))

    height = {x: max(max(up(y)[x]) for y in below[x]) for x in taxonomy}
    return {
        "lca_height": lambda x, y: 0 if x == y else min(map(height.get, shared(x, y))),
        "rada": d,
        "path": d,
        "resnik_depth": lambda x, y: 2 * tree_depth - tree_d(x, y),
        "maedche_staab": jaccard,
        "sanchez": lambda x, y: log2(2 - jaccard(x, y)),
        "jcn": lambda x, y: info[x] + info[y] - 2 * resnik(x, y),
        "lin": lambda x, y: 2 * resnik(x, y) / (info[x] + info[y]) if info[x] + info[y] else 1,
        "resnik": resnik,
        "lch": lambda x, y: -log((d(x, y) + 1) / (2 * deepest)),
        "wup": lambda x, y: 1 if x == y else max(nltk_wup(x, y), nltk_wup(y, x)),
    }


@pytest.mark.parametrize("seed", range(20))
def test_measures_equal_their_definitions(seed):
    taxonomy, counts = random_dag(seed)
    concepts = list(taxonomy)
    for ic in "intrinsic", counts:
        formulas = definitions(taxonomy, ic)
        for measure in MEASURES:
            values = np.array([[formulas[measure](x, y) for y in concepts] for x in concepts])
            own = values.diagonal()
            is_distance = measure in DISTANCES
            similarity = 1 / (1 + values) if is_distance else values
            distance = values if is_distance else (own[:, None] + own) / 2 - values
            options = {"measure": measure, "ic": ic}
            assert_allclose(taxonomy.similarity(concepts, **options), similarity, atol=1e-12)
            rectangle = taxonomy.distance(concepts[::2], concepts[::-1], **options)
            assert_allclose(rectangle, distance[::2, ::-1], atol=1e-12)


@pytest.mark.parametrize("measure", MEASURES)
def test_symmetry_bounds_and_nothing_is_closer_than_itself(measure):
    for taxonomy, counts in map(random_dag, range(100, 200)):
        for ic in "intrinsic", counts:
            similarity = taxonomy.similarity(list(taxonomy), measure=measure, ic=ic)
            distance = taxonomy.distance(list(taxonomy), measure=measure, ic=ic)
            for matrix in similarity, distance:
                assert np.isfinite(matrix).all()
                assert_array_equal(matrix, matrix.T)
            assert (similarity <= similarity.diagonal()).all()
            assert not distance.diagonal().any()
            assert not np.signbit(distance).any()
            # The longest possible path has 2 * depth + 1 nodes, which puts lch just under zero.
            assert similarity.min() >= (log(2 / 3) - 1e-12 if measure == "lch" else 0)
            assert measure in ("lch", "resnik", "resnik_depth") or similarity.max() == 1


@pytest.mark.parametrize("measure", MEASURES)
def test_blocks_and_dtype_change_nothing(wordnet, measure):
    concepts = list(wordnet)[::200]
    whole = wordnet.distance(concepts, measure=measure)
    assert_array_equal(whole[-3:], wordnet.distance(concepts[-3:], concepts, measure=measure))
    single = wordnet.distance(concepts, measure=measure, dtype=np.float32)
    assert_array_equal(single, whole.astype(np.float32), strict=True)


@pytest.mark.parametrize("measure", MEASURES)
def test_smallest_and_deepest_taxonomies(measure):
    assert Taxonomy.from_paths(["all"]).distance("all", measure=measure).tolist() == [[0]]
    assert PETS.distance([], ["cat"], measure=measure).shape == (0, 1)
    chain = Taxonomy.from_edges((i + 1, i) for i in range(1100))  # Past the recursion limit.
    assert (np.diff(chain.distance(1100, [1100, 1000, 10], measure=measure)) > 0).all()


def test_lca_height_on_wordnet_and_among_its_classes(wordnet):
    classes = ["cheetah", "tiger.n.02", "wolf.n.01"]
    # Below the big cats is the tiger, and below that the Bengal tiger.
    assert wordnet.distance(classes[0], classes[:2], measure="lca_height").tolist() == [[0, 2]]
    among = wordnet.subgraph(classes).distance(classes[0], classes, measure="lca_height")
    assert among.tolist() == [[0, 1, 3]]


def test_a_depth_beyond_the_limit_is_refused():
    deepest = Taxonomy.from_edges((i + 1, i) for i in range(2000))
    assert deepest.information_content([0, 2000]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="limit of 2,000"):
        Taxonomy.from_edges((i + 1, i) for i in range(2001))


def test_counts_come_from_a_dict_a_series_or_a_pool():
    counts = {"cat": 1, "dog": 2, "eel": 5}
    pool = BackgroundPool.from_features(np.eye(8), np.repeat(list(counts), list(counts.values())))
    for ic in counts, pd.Series(counts), pool, {"cat": 1, "dog": 1, "Dogs": 1, "eel": 5}:
        # Deselaers and Ferrari's eq. 3.
        expected = 2 * log(3 / 8) - log(1 / 8) - log(2 / 8)
        assert_allclose(PETS.distance("cat", "dog", measure="jcn", ic=ic), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "cosine"}, "one of .rada."),
        ({"dtype": int}, "floating-point"),
        ({"ic": {"cat": -1}}, "'cat' has -1"),
        ({"ic": {"cat": np.nan}}, "'cat' has nan"),
        ({"ic": {"cat": 0}}, "no count above zero"),
        ({"ic": {"yak": 1}}, "'yak' is not in the taxonomy"),
        ({"ic": [1, 2]}, "not list"),
        ({"ic": "brown"}, "neither 'intrinsic' nor a file"),
        ({"ic": {"n": {0: 1.0}}}, "WordNet only"),
        ({"mapping": "synsets.csv"}, "read_synsets"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        PETS.similarity(["cat"], **{"measure": "lin"} | options)
