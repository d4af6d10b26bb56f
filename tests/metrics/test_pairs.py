import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from sklearn_semvis.metrics import (
    accuracy_at_eer,
    all_pairs,
    all_pairs_auc,
    operating_point,
    pair_auc,
    pair_roc_curve,
)
from sklearn_semvis.metrics._all_pairs import resampled_scores


def noisy_pairs(seed, n=400, decimals=1):
    rng = np.random.default_rng(seed)
    same = rng.random(n) < 0.2
    return same, (rng.normal(size=n) - same).round(decimals)


@pytest.mark.parametrize("seed", range(5))
def test_auc_equals_scikit_learns_with_ties(seed):
    same, distances = noisy_pairs(seed)
    assert pair_auc(same, distances) == pytest.approx(roc_auc_score(same, -distances), abs=1e-12)


def test_weighted_auc_over_all_pairs_equals_scikit_learns_with_ties():
    rng = np.random.default_rng(1)
    x, y, weights = rng.integers(9, size=40), rng.integers(3, size=40), rng.exponential(size=40)
    same, distances = all_pairs(abs(x[:, None] - x), y)
    pair_weights = np.outer(weights, weights)[np.triu_indices(40, 1)]
    found = all_pairs_auc(lambda a, b: abs(a[:, None] - b), x, y, weights, without=x < 0)
    assert found == pytest.approx(roc_auc_score(same, -distances, sample_weight=pair_weights))


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_the_curve_equals_scikit_learns(decimals):
    same, distances = noisy_pairs(0, decimals=decimals)
    np.testing.assert_allclose(pair_roc_curve(same, distances), roc_curve(same, -distances)[:2])


def test_equal_error_of_two_normals():
    same, distances = noisy_pairs(0, n=100_000, decimals=6)
    assert accuracy_at_eer(same, distances) == pytest.approx(norm.cdf(0.5), abs=0.005)
    assert operating_point(same, distances).threshold == pytest.approx(-0.5, abs=0.02)


def test_constant_distances_are_chance():
    assert pair_auc([1, 0, 0], [2, 2, 2]) == accuracy_at_eer([1, 0, 0], [2, 2, 2]) == 0.5


@pytest.mark.parametrize("rate", [None, 1e-9, 0.01, 0.3])
@pytest.mark.parametrize("seed", range(5))
def test_operating_point_is_the_best_by_brute_force(seed, rate):
    same, distances = noisy_pairs(seed)
    point = operating_point(same, distances, false_positive_rate=rate)

    def rates(threshold):
        return (distances[same] <= threshold).mean(), (distances[~same] <= threshold).mean()

    assert rates(point.threshold) == point[1:]
    options = [rates(threshold) for threshold in [-np.inf, *distances]]
    if rate is None:
        assert abs(sum(point[1:]) - 1) == min(abs(tpr + fpr - 1) for tpr, fpr in options)
    else:
        assert point[1:] == max(option for option in options if option[1] <= rate)


def test_the_rate_may_be_reached_exactly_and_the_threshold_lies_midway():
    point = operating_point([1, 0, 1, 0, 0, 0], [1, 2, 3, 5, 6, 7], false_positive_rate=0.25)
    assert point == (4, 1, 0.25)


@pytest.mark.parametrize(
    ("same", "distances", "message"),
    [
        ([0, 0], [1, 2], "no positive pair"),
        ([1, 1], [1, 2], "no negative pair"),
        ([1, -1], [1, 2], "must be 1"),
        ([1, 0], [1, np.nan], "NaN"),
    ],
)
def test_bad_pairs(same, distances, message):
    with pytest.raises(ValueError, match=message):
        pair_auc(same, distances)


@pytest.mark.parametrize("n", [24, 120])
def test_resampled_classes_equal_weighted_pairs(n):
    rng = np.random.default_rng(0)
    codes = rng.permutation(2 * np.arange(120) % n)  # The odd classes are in another fold.
    matrix = squareform(pdist(rng.normal(size=(n, 4))[codes] + rng.normal(size=(120, 4))))
    drawn = np.vstack([rng.multinomial(n, np.full(n, 1 / n), 5), n * np.eye(n)[0]])
    scores = resampled_scores(matrix, codes, drawn)
    same, distances = all_pairs(matrix, codes)
    first, second = (codes[side] for side in np.triu_indices(120, 1))
    for counts, (auc, accuracy) in zip(drawn[:-1], scores, strict=False):
        weights = np.where(same, counts[first], counts[first] * counts[second])
        assert auc == pytest.approx(
            roc_auc_score(same, -distances, sample_weight=weights), abs=1e-3
        )
        fpr, tpr, _ = roc_curve(same, -distances, sample_weight=weights)
        assert accuracy == pytest.approx(np.interp(1, fpr + tpr, tpr), abs=0.01)
    assert np.isnan(scores[-1]).all()  # One class alone has no negative pair.
