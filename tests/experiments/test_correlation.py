from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from sklearn_semvis.experiments import mantel_test
from sklearn_semvis.experiments._correlation import agreement, rho_interval


def distances(n, seed):
    return squareform(pdist(np.random.default_rng(seed).normal(size=(n, 2))))


def test_agreement_is_scipys_spearman():
    matrices = {"a": distances(9, 0), "b": distances(9, 1).round(), "c": distances(9, 2)}
    found = agreement(matrices)
    whole = spearmanr([m.ravel() for m in matrices.values()], axis=1).statistic
    off = spearmanr([squareform(m) for m in matrices.values()], axis=1).statistic
    np.testing.assert_allclose(found.matrix, whole)
    np.testing.assert_allclose(found.matrix_off_diagonal, off)
    assert found.rho == pytest.approx((whole.sum() - 3) / 6)
    assert found.rho_off_diagonal == pytest.approx((off.sum() - 3) / 6)


def test_rounding_splits_no_tie():
    exact, rounded = squareform([0.3, 0.3, 1]), squareform([0.1 + 0.2, 0.3, 1])
    assert agreement({"a": exact, "b": rounded}).rho_off_diagonal == pytest.approx(1)


def test_constant_measure_is_left_out_of_the_mean():
    found = agreement({"a": distances(5, 0), "b": distances(5, 0), "identity": np.eye(5)})
    assert np.isnan(found.matrix_off_diagonal[0, 2])
    assert found.rho_off_diagonal == pytest.approx(1)
    assert np.isnan(mantel_test(distances(5, 0), np.eye(5))).all()


def test_mantel_approaches_the_exact_test():
    a = distances(5, 0)
    b = squareform([1, 2, 2, 2, 2, 2, 2, 1, 1, 1])  # Two groups, so many shuffles tie.
    rhos = np.array(
        [
            spearmanr(squareform(a), squareform(b[np.ix_(order, order)])).statistic
            for order in permutations(range(5))
        ]
    )
    rho, p_value = mantel_test(a, b, n_permutations=9999)
    assert rho == pytest.approx(rhos[0])
    assert p_value == pytest.approx(np.mean(rhos >= rhos[0] - 1e-9), abs=0.015)


def test_mantel_rejects_at_its_nominal_rate_where_scipy_does_not():
    rng = np.random.default_rng(0)
    # Some classes are near all others, as in real data. That is what misleads the usual p-value.
    a, b = (distances(30, seed) + np.add.outer(*[rng.normal(size=30)] * 2) for seed in (1, 2))
    ours, scipys = [], []
    for trial in range(500):
        order = rng.permutation(30)
        shuffled = b[np.ix_(order, order)]
        ours.append(mantel_test(a, shuffled, n_permutations=99, random_state=trial)[1])
        pairs = [squareform(m, checks=False) for m in (a, shuffled)]
        scipys.append(spearmanr(*pairs, alternative="greater").pvalue)
    assert 0.025 < np.mean(np.array(ours) <= 0.05) < 0.075
    assert np.mean(np.array(scipys) <= 0.05) > 0.2


@pytest.mark.parametrize("labels", [list("fbeacd"), [5, 1, 4, 0, 2, 3], range(6)])
def test_mantel_aligns_frames_on_their_labels(labels, tmp_path):
    frame = pd.DataFrame(distances(6, 0), labels, labels)
    turned = frame.iloc[[2, 0, 1, 5, 3, 4], ::-1]
    turned.to_csv(tmp_path / "saved.csv")  # Its header comes back as text.
    saved = pd.read_csv(tmp_path / "saved.csv", index_col=0)
    for other in turned, saved, frame.sort_index().sort_index(axis=1), frame.to_numpy():
        assert mantel_test(frame, other)[0] == pytest.approx(1)
        assert mantel_test(other, frame)[0] == pytest.approx(1)


def test_the_interval_of_rho_covers_that_of_many_classes():
    def matrices(n, rng):
        points = rng.normal(size=(n, 3))
        return squareform(pdist(points)), squareform(pdist(points + rng.normal(0, 0.7, (n, 3))))

    rng = np.random.default_rng(0)
    truth = spearmanr(*map(squareform, matrices(600, rng))).statistic
    low, high = np.transpose([rho_interval(*matrices(30, rng)) for _ in range(200)])
    assert 0.9 <= np.mean((low <= truth) & (truth <= high)) < 0.995


def test_mantel_refuses_labels_that_do_not_match():
    frame = pd.DataFrame(distances(4, 0), list("dbca"), list("dbca"))
    for other in pd.DataFrame(frame.to_numpy()), frame.reset_index(drop=True):
        assert mantel_test(frame, other)[0] == mantel_test(other, frame)[0] == pytest.approx(1)
    for renamed, message in ("x", r"\['a', 'x'\]"), ("b", "repeats a label"):
        with pytest.raises(ValueError, match=message):
            mantel_test(frame, frame.rename(index={"a": renamed}, columns={"a": renamed}))


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (distances(5, 0), "one shape"),
        (np.ones((4, 3)), "square"),
        (np.tri(4), "symmetric"),
        (np.full((4, 4), np.nan), "NaN"),
    ],
)
def test_mantel_bad_input(b, message):
    with pytest.raises(ValueError, match=message):
        mantel_test(distances(4, 0), b)
