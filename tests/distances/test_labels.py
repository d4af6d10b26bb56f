from itertools import combinations

import numpy as np
import pytest

from sklearn_semvis.model_selection import ClassLabels, disjoint_folds


@pytest.mark.parametrize("seed", range(5))
def test_pairs_are_every_pair_once(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 3 * seed + 1, 20)
    pairs = ClassLabels(y).pairs(1000, rng)
    assert sorted(map(tuple, np.sort([pairs.left, pairs.right], axis=0).T)) == list(
        combinations(range(20), 2)
    )
    np.testing.assert_array_equal(pairs.same, y[pairs.left] == y[pairs.right])


@pytest.mark.parametrize(("n_classes", "counts"), [(25_000, (25_000, 75_000)), (2, (50_000,) * 2)])
def test_a_sample_of_a_billion_pairs_keeps_the_rare_kind(n_classes, counts):
    y = np.arange(50_000) % n_classes
    pairs = ClassLabels(y).pairs(100_000, np.random.default_rng(0))
    assert pairs.counts() == counts
    assert len(np.unique(pairs.left * len(y) + pairs.right)) == 100_000
    np.testing.assert_array_equal(pairs.same, y[pairs.left] == y[pairs.right])
    assert np.mean([pairs.left, pairs.right]) == pytest.approx(25_000, rel=0.01)


@pytest.mark.parametrize(
    ("sizes", "by_class"),
    [([5] * 4, True), ([9, 2, 1, 1], True), ([5] * 3, False), ([6, 6], False)],
)
def test_folds_keep_classes_whole_where_there_are_enough(sizes, by_class):
    y = np.repeat(np.arange(len(sizes)), sizes)
    if sizes[0] == 9:
        y = np.append(y, [4] * 9)
    folds = disjoint_folds(ClassLabels(y), 2, np.random.default_rng(0))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    for train, test in folds:
        assert set(train).isdisjoint(test)
        assert set(y[train]).isdisjoint(y[test]) == by_class


def test_too_few_pairs_give_no_folds():
    assert disjoint_folds(ClassLabels(np.array([0, 0, 1])), 2, None) == []
