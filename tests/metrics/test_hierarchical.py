"""The hierarchical metrics against their definitions, written out with loops."""

import tracemalloc
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import trapezoid
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_semvis as sv
from sklearn_semvis.metrics import hierarchical_precision, mistake_severity

PATHS = ["animal/dog/pug", "animal/dog/corgi", "animal/cat/manx", "animal/eel", "plant/oak"]
TREE = sv.Taxonomy.from_paths(PATHS)
NAMES = np.array([path.rpartition("/")[2] for path in PATHS])


def height(a, b):
    if a == b:
        return 0
    return 3 if "oak" in (a, b) else 1 if {a, b} == {"pug", "corgi"} else 2


def curve(query, ranked, k):
    gains = [1 - height(query, result) / 3 for result in ranked]
    return np.cumsum(gains)[:k] / np.cumsum(sorted(gains, reverse=True))[:k]


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(5, size=n)
    return codes[:, None] + rng.normal(size=(n, 2)), NAMES[codes]


@pytest.mark.parametrize("k", [1, 7, 250])
def test_hierarchical_precision_by_brute_force(k):
    X, y = sample(40)
    distances = cdist(X, X)
    expected = np.mean([curve(y[i], y[np.argsort(distances[i])[1:]], k) for i in range(40)], axis=0)
    with config_context(working_memory=0.01):  # Several blocks.
        assert_allclose(hierarchical_precision(distances, y, TREE, k=k, summary="curve"), expected)
    assert_allclose(hierarchical_precision(distances, y, TREE, k=k, summary="last"), expected[-1])
    area = trapezoid(expected, dx=1 / len(expected))
    assert_allclose(hierarchical_precision(distances, y, TREE, k=k), area)
    assert_allclose(distances.diagonal(), 0)

    apart = np.mean([curve(y[i], y[9:][np.argsort(distances[i, 9:])], k) for i in range(9)], axis=0)
    options = {"k": k, "y_gallery": y[9:], "summary": "curve"}
    assert_allclose(hierarchical_precision(distances[:9, 9:], y[:9], TREE, **options), apart)


@pytest.mark.parametrize("k", [2, 4, 6])
def test_ties_count_as_the_mean_over_their_orders(k):
    gallery, distances = NAMES[[0, 4, 0, 1, 2, 4]], np.array([1, 1, 2, 3, 3, 3])
    orders = [list(o) for o in permutations(range(6)) if (np.diff(distances[list(o)]) >= 0).all()]
    expected = np.mean([curve("pug", gallery[order], k) for order in orders], axis=0)
    options = {"k": k, "y_gallery": gallery, "summary": "curve"}
    assert_allclose(hierarchical_precision([distances], ["pug"], TREE, **options), expected)


def test_labelled_distances_are_aligned():
    X, y = sample(12)
    ids = list("qwertyuiopas")
    frame, labels = pd.DataFrame(cdist(X, X), ids, ids), pd.Series(y, ids).sort_index()
    turned = frame.sort_index(axis=1, ascending=False)
    assert hierarchical_precision(turned, labels, TREE) == hierarchical_precision(
        cdist(X, X), y, TREE
    )
    assert_allclose(sv.metrics.all_pairs(turned, labels), sv.metrics.all_pairs(cdist(X, X), y))


def test_the_scorer_holds_a_block_of_distances_at_a_time():
    X, y = sample(3000)
    scorer = sv.hierarchical_precision_scorer(TREE, k=20)
    model = make_pipeline(StandardScaler(), sv.DirectDistance("l2")).fit(X)
    expected = hierarchical_precision(sv.image_distances(model, X), y, TREE, k=20)
    tracemalloc.start()
    with config_context(working_memory=8):
        assert scorer(model, X, y) == pytest.approx(expected)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000**2 * 8 / 4
    scores = cross_val_score(model, X[:200], y[:200], scoring=scorer, cv=2, error_score="raise")
    assert (scores > 0.5).all()


def test_mistake_severity_by_brute_force():
    rng = np.random.default_rng(0)
    true, top = rng.choice(NAMES, 50), rng.choice(NAMES, (50, 3))
    costs = np.vectorize(height)(true[:, None], top)
    with config_context(working_memory=0.0004):
        assert mistake_severity(true, top, TREE) == pytest.approx(costs.mean())
    first = costs[:, 0]
    assert mistake_severity(true, top[:, 0], TREE) == pytest.approx(first[first > 0].mean())
    assert mistake_severity(["pug"], ["Pugs"], TREE) == 0
    assert mistake_severity([7, 7], [7, "dog"], TREE, mapping={7: "pug"}) == 1
    assert mistake_severity(["pug"], ["manx"], TREE, measure="rada") == 4


def test_mistake_severity_as_a_scorer():
    (X, y), folds = sample(100), KFold(2)
    scorer = make_scorer(mistake_severity, greater_is_better=False, taxonomy=TREE)
    predicted = cross_val_predict(LogisticRegression(), X, y, cv=folds)
    expected = [-mistake_severity(y[test], predicted[test], TREE) for _, test in folds.split(X)]
    assert_allclose(cross_val_score(LogisticRegression(), X, y, scoring=scorer, cv=folds), expected)


@pytest.mark.parametrize(
    ("metric", "arguments", "message"),
    [
        (hierarchical_precision, (np.eye(3), ["pug", "oak"], TREE), r"shape \(2, 2\)"),
        (hierarchical_precision, (np.full((2, 2), np.nan), ["pug", "pug"], TREE), "NaN"),
        (hierarchical_precision, ([[0]], ["pug"], TREE), "nothing to rank"),
        (hierarchical_precision, (np.eye(2), ["pug", "oak"], TREE), "No query has"),
        (hierarchical_precision, (np.eye(2), ["pug", "yak"], TREE), "'yak' is not in"),
        (mistake_severity, (["pug"], ["pug", "oak"], TREE), "inconsistent"),
        (mistake_severity, ([], [], TREE), "y_pred must hold"),
        (mistake_severity, (["pug"], ["oak"], "tree.csv"), "must be a Taxonomy"),
    ],
)
def test_bad_input(metric, arguments, message):
    with pytest.raises(ValueError, match=message):
        metric(*arguments)
