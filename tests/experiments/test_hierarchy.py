import json
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

from sklearn_semvis import BackgroundPool, Taxonomy
from sklearn_semvis.experiments import analyze_hierarchy
from sklearn_semvis.experiments._categories import Categories
from sklearn_semvis.experiments._sample import Sample
from sklearn_semvis.taxonomy import UnresolvedConceptsError

# A DAG with a diamond (dog), a class with subclasses (pet), and a branch with no images (tool).
PARENTS = {
    "animal": ["thing"], "vehicle": ["thing"], "tool": ["thing"], "pet": ["animal"],
    "canine": ["animal"], "dog": ["pet", "canine"], "cat": ["pet"], "wolf": ["canine"],
    "fish": ["animal"], "trout": ["fish"], "car": ["vehicle"], "bus": ["vehicle"],
}  # fmt: skip
DAG = Taxonomy.from_edges([(child, p) for child, parents in PARENTS.items() for p in parents])
SIZES = {"dog": 9, "cat": 4, "wolf": 13, "trout": 6, "car": 17, "bus": 1, "pet": 5}
TABLES = "categories scale_by_depth best_prototypes worst_prototypes distance_curve span_curve"
DISTANCES = {
    "sqeuclidean": lambda mean, rows: ((rows - mean) ** 2).sum(axis=1),
    "chi2": lambda mean, rows: ((rows - mean) ** 2 / (rows + mean)).sum(axis=1),
    "l1": lambda mean, rows: abs(rows - mean).sum(axis=1),
}


def lineage(concept):
    return {concept}.union(*map(lineage, PARENTS.get(concept, [])))


@pytest.fixture(scope="module")
def toy():
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(list(SIZES), list(SIZES.values())))
    X = rng.random((len(y), 7), np.float32).astype(float)
    members = {c: np.flatnonzero([c in lineage(label) for label in y]) for c in DAG if c != "tool"}
    return X, y, members


def test_scales_and_prototypes_equal_brute_force(toy):
    X, y, members = toy
    result = analyze_hierarchy(X, y, taxonomy=DAG)
    table = pd.DataFrame(result.categories).set_index("concept")
    assert set(table.index) == set(members)
    for concept, rows in members.items():
        all_pairs = ((X[rows, None] - X[rows]) ** 2).sum(axis=2)
        found = table.loc[concept]
        assert found.n_images == len(rows)
        assert found.n_classes == len(set(y[rows]))
        assert_allclose(found.scale, X[rows].var(axis=0).sum())
        assert found.prototype == rows[all_pairs.sum(axis=1).argmin()]
        assert_allclose(found.q, all_pairs.mean(axis=1).min())
    assert_allclose(result.scale_by_depth["scale"], table.groupby("depth").scale.mean())
    assert table.depth[["thing", "pet", "dog"]].tolist() == [0, 2, 3]


@pytest.mark.parametrize("metric", DISTANCES)
def test_curves_equal_brute_force(toy, metric):
    X, y, members = toy
    log_p = {concept: np.log(len(rows) / len(y)) for concept, rows in members.items()}
    pairs = [(s, t) for s, t in permutations(members, 2) if not {s, t} & lineage(s) & lineage(t)]
    semantic = np.array(
        [2 * min(map(log_p.get, lineage(s) & lineage(t))) - log_p[s] - log_p[t] for s, t in pairs]
    )
    distance = DISTANCES[metric]
    visual = np.array([distance(X[members[s]].mean(0), X[members[t]]).mean() for s, t in pairs])

    result = analyze_hierarchy(X, y, taxonomy=DAG, metric=metric, n_bins=13)
    counts, edges = np.histogram(semantic, 13, (0, semantic.max()))
    totals, used = np.histogram(semantic, edges, weights=visual)[0], counts > 0
    assert_array_equal(result.distance_curve["n_pairs"], counts[used])
    assert_allclose(result.distance_curve["semantic_distance"], (edges[1:] + edges[:-1])[used] / 2)
    assert_allclose(result.distance_curve["visual_distance"], totals[used] / counts[used], 1e-5)
    spans = pd.DataFrame(result.span_curve)
    assert_allclose(spans.span, [edge for edge in edges[1:-1] if edge >= semantic.min()])
    assert_allclose(spans.within, [visual[semantic <= x].mean() for x in spans.span], 1e-5)
    assert_allclose(spans.between, [visual[semantic > x].mean() for x in spans.span], 1e-5)
    assert_allclose(spans.difference, spans.between - spans.within)


@pytest.mark.parametrize("metric", DISTANCES)
def test_equation_4_goes_from_a_rows_mean_to_a_columns_images(toy, metric):
    """The curves hold each pair in both orders, so they would not show a transposition."""
    X, y, members = toy
    categories = Categories(Sample.of(X, y), DAG, None, None)
    groups = [X[members[concept]] for concept in categories.taxonomy]
    expected = [[DISTANCES[metric](s.mean(0), t).mean() for t in groups] for s in groups]
    assert_allclose(categories.visual_distances(slice(None), metric), expected, atol=1e-6)


def test_a_span_includes_pairs_at_exactly_that_distance(toy):
    X, y, _ = toy
    spans = analyze_hierarchy(X, y, taxonomy=DAG, measure="rada", n_bins=5).span_curve
    assert_allclose(spans["span"], [2, 3, 4])  # Siblings are 2 apart, and dog and car 5.


@pytest.mark.parametrize("metric", ["sqeuclidean", "chi2"])
def test_shards_blocks_and_threads_change_nothing(toy, tmp_path, metric):
    X, y, _ = toy
    whole = analyze_hierarchy(X, y, taxonomy=DAG, metric=metric)
    pool = BackgroundPool.from_features(X, y, path=tmp_path / "pool", shard_size=4)
    with config_context(working_memory=0.001):
        streamed = analyze_hierarchy(pool, taxonomy=DAG, metric=metric, n_jobs=2)
    for name in TABLES.split():
        pd.testing.assert_frame_equal(*(pd.DataFrame(getattr(r, name)) for r in (whole, streamed)))
    assert [c["p_value"] for c in whole.conclusions] == [c["p_value"] for c in streamed.conclusions]


def test_features_far_from_the_origin_lose_no_precision():
    rng = np.random.default_rng(1)
    X, y = rng.integers(0, 4, (70, 5)), np.repeat(list(SIZES), 10)
    near, far = (analyze_hierarchy(X + shift, y, taxonomy=DAG) for shift in (0, 2**25))
    assert_allclose(far.categories["scale"], near.categories["scale"], 1e-7)
    assert_allclose(*(r.distance_curve["visual_distance"] for r in (far, near)), 1e-7)


def test_prototypes_are_ranked_among_large_enough_categories_without_repeats(toy):
    X, y, _ = toy
    result = analyze_hierarchy(X, y, taxonomy=DAG, min_images=6, n_prototypes=20)
    best = result.best_prototypes
    # "fish" only repeats "trout", and "cat" and "bus" are too small.
    assert set(best["name"]) == set(DAG) - {"tool", "fish", "cat", "bus"}
    assert (np.diff(best["q"]) > 0).all()
    assert_array_equal(result.worst_prototypes["name"], best["name"][::-1])
    assert analyze_hierarchy(X, y, taxonomy=DAG).min_images == 6  # The median class.


def test_two_labels_for_one_concept_are_one_category(toy):
    X, y, _ = toy
    split = np.where((y == "car") & (np.arange(len(y)) % 2 == 0), "auto", y)
    merged = analyze_hierarchy(X, split, taxonomy=DAG, mapping={"auto": "car"})
    expected = analyze_hierarchy(X, y, taxonomy=DAG)
    assert_allclose(merged.categories["q"], expected.categories["q"])
    assert_allclose(*(pd.DataFrame(r.distance_curve) for r in (merged, expected)))


PATHS = list(product("abc", repeat=3))
TREE = Taxonomy.from_paths(PATHS)
LEAVES = np.array([" > ".join(path) for path in PATHS])


def planted(rng):
    """Each class's centre is the sum of one random step for each of its ancestors."""
    return TREE.ancestor_matrix(LEAVES) @ rng.normal(size=(len(TREE), 30))


def verdicts(X, y):
    result = analyze_hierarchy(X, y, taxonomy=TREE, n_permutations=99)
    return [conclusion["holds"] for conclusion in result.conclusions]


def test_conclusions_hold_where_the_hierarchy_made_the_features():
    rng = np.random.default_rng(0)
    X = np.repeat(planted(rng), 10, axis=0) + rng.normal(size=(270, 30))
    assert verdicts(X, np.repeat(LEAVES, 10)) == [True] * 3


@pytest.mark.parametrize("null", ["shuffled classes", "noise in classes of unequal size"])
def test_conclusions_rarely_hold_by_chance(null):
    rng, held = np.random.default_rng(0), []
    for _ in range(40):
        if null == "shuffled classes":
            codes, centres = np.repeat(np.arange(27), 5), rng.permutation(planted(rng))
        else:
            codes, centres = np.repeat(np.arange(27), rng.integers(2, 40, 27)), np.zeros((27, 30))
        held.append(verdicts(centres[codes] + rng.normal(size=(len(codes), 30)), LEAVES[codes]))
    assert np.sum(held, axis=0).max() <= 6  # A test at 5% exceeds this once in 300 runs.


@pytest.mark.parametrize(
    ("classes", "spread"), [(LEAVES[:1], 1), (LEAVES[:2], 1), (LEAVES[:5], 1), (LEAVES, 0)]
)
def test_data_that_cannot_tell_gets_no_verdict_and_no_nan(classes, spread):
    X = spread * np.random.default_rng(0).random((3 * len(classes), 4))
    result = analyze_hierarchy(X, np.repeat(classes, 3), taxonomy=TREE)
    assert [conclusion["holds"] for conclusion in result.conclusions] == [None] * 3
    assert "nan" not in json.dumps(result.to_dict(), allow_nan=False)


def test_a_flat_taxonomy_gets_no_verdict():
    flat = Taxonomy.from_edges((label, "all") for label in range(9))
    result = analyze_hierarchy(np.eye(18), np.arange(18) // 2, taxonomy=flat)
    assert [conclusion["holds"] for conclusion in result.conclusions] == [None] * 3


def test_bad_input(toy):
    X, y, _ = toy
    with pytest.raises(UnresolvedConceptsError, match="'dog' may be"):
        analyze_hierarchy(X, y)
    for arguments, message in [
        ({"X": X, "y": y, "metric": "manhattan"}, "metric must be"),
        ({"X": X, "y": y, "measure": "jc"}, "measure must be"),
        ({"X": X, "y": y, "n_bins": 0}, "n_bins"),
        ({"X": X - 0.5, "y": y, "metric": "chi2"}, "non-negative"),
        ({"X": X * np.nan, "y": y}, "NaN"),
        ({"X": X}, "labels"),
        ({"X": ["a.jpg"], "y": ["dog"]}, "For images"),
        ({"X": BackgroundPool.from_features(X, y), "y": y}, "own labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            analyze_hierarchy(**arguments, taxonomy=DAG)
