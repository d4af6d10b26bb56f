"""The parts of the two solvers' objectives that the estimators do not expose."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import gmean

from sklearn_semvis.distances._lmnn import (
    anisotropy,
    objective,
    solve_lmnn,
    target_neighbors,
)
from sklearn_semvis.distances._max_margin import solve_pair_svm

CODES = np.arange(40) % 4
X = np.random.default_rng(0).normal(size=(40, 3)) + np.outer(CODES, [2, 0, 0])


def test_anisotropy_is_the_log_ratio_of_two_means():
    L = np.random.default_rng(0).normal(size=(4, 4))
    values = np.linalg.eigvalsh(L.T @ L)
    assert anisotropy(L)[0] == pytest.approx(np.log(values.mean() / gmean(values)))


def test_lmnn_weights_the_penalty_by_the_parameters_per_sample():
    targets = target_neighbors(X, CODES, 3)
    L, _ = solve_lmnn(X, CODES, targets, alpha=5, tol=1e-9, max_iter=500)
    strength = 5 * 3**2 / 40
    best = objective(L, X, CODES, targets, strength)[0]
    for step in 0.02 * np.random.default_rng(0).normal(size=(100, 3, 3)):
        assert objective(L + step @ L, X, CODES, targets, strength)[0] > best - 1e-4


def test_by_spread_scales_by_the_standard_deviation():
    left, right = np.triu_indices(len(X), 1)
    same = CODES[left] == CODES[right]
    options = {"metric": "l1", "C": 1, "positive": True, "tol": 1e-3, "max_iter": 200}
    found = solve_pair_svm(X, left, right, same, by_spread=True, **options)
    weights = 1 / np.bincount(same)[same.astype(int)]
    covariance = np.cov(abs(X[left] - X[right]).T, aweights=weights, ddof=0)
    assert_allclose(found.scale, covariance.diagonal() ** 0.5, 1e-4)
