import numpy as np
import pytest

from sklearn_semvis._utils import sample_for_pairs, sample_per_class


def test_sample_per_class_caps_each_class():
    codes = np.random.default_rng(0).permutation(np.repeat([0, 1, 3], [2, 9, 5]))
    chosen = sample_per_class(codes, 4, np.random.default_rng(0))
    assert np.bincount(codes[chosen]).tolist() == [2, 4, 0, 4]
    assert len(set(chosen)) == 10


@pytest.mark.parametrize("sizes", [[10] * 5000, [4000, 3], [1] * 3000 + [2, 2]])
def test_sample_for_pairs_keeps_both_kinds_of_pair(sizes):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    chosen = sample_for_pairs(codes, 200)
    counts = np.bincount(codes[chosen])
    assert len(chosen) <= 200
    assert np.count_nonzero(counts > 1) >= 2
