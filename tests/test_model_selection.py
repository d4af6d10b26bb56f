import numpy as np
import pytest

from sklearn_semvis import ClassDisjointKFold


@pytest.mark.parametrize("seed", range(20))
def test_folds_partition_the_classes(seed):
    rng = np.random.default_rng(seed)
    n_splits = int(rng.integers(2, 5))
    y = rng.permutation(np.repeat(np.arange(9), rng.integers(1, 6, 9))).astype(str)
    folds = list(ClassDisjointKFold(n_splits, shuffle=True, random_state=seed).split(y, y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    for train, test in folds:
        assert not set(y[train]) & set(y[test])
        assert len(train) + len(test) == len(y)
        assert len(set(y[test])) >= 2


def test_classes_with_a_pair_are_shared_out():
    y = np.array([0, 0, 1, 2, 2, 3])
    for _, test in ClassDisjointKFold(2).split(y, y):
        assert np.bincount(y[test]).max() == 2


def test_shuffle_follows_its_seed():
    y = np.arange(40) // 2

    def first_fold(seed):
        return next(ClassDisjointKFold(shuffle=True, random_state=seed).split(y, y))[1].tolist()

    assert first_fold(0) == first_fold(0) != first_fold(1)


def test_refusals():
    with pytest.raises(ValueError, match="at least 4 classes"):
        list(ClassDisjointKFold(2).split([0, 1, 2], [0, 1, 2]))
    with pytest.raises(ValueError, match="needs y"):
        list(ClassDisjointKFold(2).split([0, 1, 2]))
    with pytest.raises(ValueError, match="n_splits"):
        ClassDisjointKFold(1)
