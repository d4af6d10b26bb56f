import tracemalloc
from itertools import permutations

import numpy as np
import pytest
import sklearn
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_validate

import sklearn_semvis as sv
from sklearn_semvis.metrics import all_pairs, map_at_r, recall_at_k


def brute_force(distances, y, gallery, k, leave_one_out):
    recalls, precisions = [], []
    for query, (row, label) in enumerate(zip(distances, y, strict=True)):
        hits = [gallery[j] == label for j in np.argsort(row) if not (leave_one_out and j == query)]
        if r := sum(hits):
            recalls.append(any(hits[:k]))
            precisions.append(sum(np.mean(hits[: i + 1]) for i in range(r) if hits[i]) / r)
    return np.mean(recalls), np.mean(precisions)


@pytest.mark.parametrize("seed", range(20))
def test_both_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    X, y, k = rng.normal(size=(40, 3)), rng.geometric(0.3, 40).astype(str), rng.integers(1, 50)
    with sklearn.config_context(working_memory=0.01):
        D = cdist(X, X)
        assert (recall_at_k(D, y, k), map_at_r(D, y)) == pytest.approx(
            brute_force(D, y, y, k, True)
        )
        D, options = D[:15, 15:], {"y_gallery": y[15:]}
        found = recall_at_k(lambda b: D[b], y[:15], k, **options), map_at_r(D, y[:15], **options)
        assert found == pytest.approx(brute_force(D, y[:15], y[15:], k, False))


def test_bad_input():
    with pytest.raises(ValueError, match="No query has an image of its own class"):
        map_at_r(np.eye(3), [0, 1, 2])
    with pytest.raises(ValueError, match="must have the shape"):
        recall_at_k(np.eye(3), [0, 0])


def test_the_scorers_and_the_protocol():
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 6
    scoring = {"recall": sv.recall_at_k_scorer(3), "map": sv.map_at_r_scorer}
    split = [(np.flatnonzero(y < 3), test := np.flatnonzero(y >= 3))]
    found = cross_validate(sv.DirectDistance("l2"), X, y, cv=split, scoring=scoring)
    expected = brute_force(cdist(X[test], X[test]), y[test], y[test], 3, True)
    assert (*found["test_recall"], *found["test_map"]) == pytest.approx(expected)
    result = sv.experiments.evaluate_pairs(
        X / 99 + np.eye(3)[y % 3] * (2 * (y // 3) - 1)[:, None], y, methods="direct"
    )
    assert result.methods["direct"].recall_at_1 == result.methods["direct"].map_at_r == 1


def test_the_auc_of_large_classes_stays_within_the_working_memory(monkeypatch):
    monkeypatch.setattr("sklearn_semvis.metrics._all_pairs._MAX_LEVELS", 2**15)
    y = np.arange(2000) % 2
    X = np.random.default_rng(0).normal(size=(2000, 2)) + y[:, None]
    model = sv.DirectDistance("l2").fit(X)
    same, distances = all_pairs(model.pairwise_distances(X), y)
    with sklearn.config_context(working_memory=4):
        tracemalloc.start()
        score, peak = model.score(X, y), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert score == pytest.approx(roc_auc_score(same, -distances), abs=1e-6)
    assert peak < 8 * 2**20  # The positive pairs alone would take that.


@pytest.mark.parametrize("seed", range(8))
def test_ties_give_the_mean_over_all_their_orders(seed):
    rng = np.random.default_rng(seed)
    gallery, y, k = rng.permutation([0, 0, 0, 1, 1]), [0, 1, 0], 1 + seed % 4
    distances = rng.integers(0, 1 + seed % 3, (3, 5))
    scores = [
        brute_force(distances + np.divide(order, 10), y, gallery, k, False)
        for order in permutations(range(5))
    ]
    found = (
        recall_at_k(distances, y, k, y_gallery=gallery),
        map_at_r(distances, y, y_gallery=gallery),
    )
    assert found == pytest.approx(np.mean(scores, axis=0))
