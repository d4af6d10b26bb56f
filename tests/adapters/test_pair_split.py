import numpy as np
import pytest

import sklearn_semvis as sv


def split(numbers, same, *arguments, **options):
    """Check the folds of pairs of image numbers, and return them."""
    folds = list(sv.ImageDisjointKFold(*arguments, **options).split(numbers[..., None], same))
    for train, test in folds:
        assert set(numbers[train].flat).isdisjoint(numbers[test].flat)
        assert same is None or set(same[train]) == set(same[test]) == {False, True}
    tested = np.concatenate([test for _, test in folds])
    assert len(set(tested)) == len(tested)
    return folds


@pytest.mark.parametrize(("n_classes", "by_class"), [(12, True), (6, True), (4, False), (2, False)])
def test_classes_stay_whole_where_there_are_enough(n_classes, by_class):
    numbers = np.column_stack(np.triu_indices(48, 1))
    classes = numbers % n_classes
    for train, test in split(numbers, classes[:, 0] == classes[:, 1], 3):
        assert set(classes[train].flat).isdisjoint(classes[test].flat) == by_class


@pytest.mark.parametrize("seed", range(5))
def test_random_pairs(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(0, 40 * (seed + 1), (400, 2))
    same = numbers[:, 0] % 5 == numbers[:, 1] % 5
    shuffled = [
        split(numbers, same, shuffle=True, random_state=s)[0][1].tolist() for s in (0, 0, 1)
    ]
    assert shuffled[0] == shuffled[1]
    assert len(split(numbers, None, 4)) == 4


def test_unconnected_pairs_are_all_used_and_stratified():
    numbers, same = np.arange(200).reshape(100, 2), np.arange(100) % 10 == 0
    folds = split(numbers, same, 5)
    assert [(len(a), len(b), same[b].sum()) for a, b in folds] == [(80, 20, 2)] * 5
    other = split(numbers, same, 5, shuffle=True, random_state=0)
    assert other[0][1].tolist() != folds[0][1].tolist()


def test_refusals():
    with pytest.raises(ValueError, match="fewer folds or more pairs"):
        split(np.array([[0, 1], [0, 2], [0, 3]]), np.array([True, False, True]), 2)
    with pytest.raises(ValueError, match="n_splits"):
        sv.ImageDisjointKFold(1)
