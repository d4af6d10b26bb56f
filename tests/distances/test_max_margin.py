import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

import sklearn_semvis as sv
from sklearn_semvis.pairwise import pairwise_distances

from .synthetic import classes_in_noise, error_rates, pairs_of

X, y = classes_in_noise()
DELTA = {
    "chi2": lambda a, b: (a - b) ** 2 / (a + b),
    "l1": lambda a, b: abs(a - b),
    "l2": lambda a, b: (a - b) ** 2,
}
every_metric = pytest.mark.parametrize("metric", DELTA)


def explicit_problem(X, y, metric):
    """The scaled pair matrix, eq. 9's labels, the pairs' weights, and the scale."""
    pairs, same = pairs_of(X, y)
    delta = DELTA[metric](pairs[:, 0], pairs[:, 1])
    share = 0.5 / np.bincount(same)[same]
    scale = (share @ delta**2) / (share @ delta)
    return delta / scale, 1 - 2 * same, share, scale


def objective(w, b, C, delta, sign, share):
    return w @ w / 2 + C * share @ np.maximum(0, 1 - sign * (delta @ w - b))


@every_metric
@pytest.mark.parametrize("C", [0.3, 3, 300])
def test_unconstrained_objective_is_that_of_linear_svc(metric, C):
    delta, sign, share, scale = explicit_problem(X, y, metric)
    # A large intercept_scaling lifts liblinear's penalty on the bias.
    svm = LinearSVC(
        C=C, loss="hinge", intercept_scaling=30, tol=1e-3, max_iter=10**6, random_state=0
    )
    centred = delta - share @ delta
    svm.fit(centred, sign, share)
    expected = objective(svm.coef_[0], -svm.intercept_[0], C, centred, sign, share)

    model = sv.MaxMarginDistance(metric, C, positive=False, cv=None).fit(X, y)
    reached = objective(model.weights_ * scale, model.bias_, C, delta, sign, share)
    assert reached == pytest.approx(expected, rel=1e-3)
    assert model.objective_ == pytest.approx(reached, rel=1e-5)
    np.testing.assert_allclose(model.scale_, scale, rtol=1e-4)


def test_non_negative_objective_is_that_of_a_general_solver():
    small, labels = classes_in_noise(n_classes=3, per_class=4)
    delta, sign, share, _ = explicit_problem(small, labels, "chi2")
    n, d = delta.shape
    constraints = np.column_stack([sign[:, None] * delta, -sign, np.eye(n)])  # On (w, b, ξ).
    best = minimize(
        lambda v: (v[:d] @ v[:d] / 2 + 30 * share @ v[d + 1 :], np.r_[v[:d], 0, 30 * share]),
        np.ones(d + 1 + n),
        jac=True,
        bounds=[(0, None)] * d + [(None, None)] + [(0, None)] * n,
        constraints={
            "type": "ineq",
            "fun": lambda v: constraints @ v - 1,
            "jac": lambda v: constraints,
        },
    )
    model = sv.MaxMarginDistance(C=30).fit(small, labels)
    assert model.objective_ == pytest.approx(best.fun, rel=1e-3)
    assert model.weights_.min() == 0
    assert sv.MaxMarginDistance(C=30, positive=False).fit(small, labels).weights_.min() < 0


@every_metric
@pytest.mark.parametrize("positive", [True, False])
def test_distances_are_equation_7(metric, positive):
    model = sv.MaxMarginDistance(metric, 30, positive).fit(X, y)
    expected = DELTA[metric](X[:, None], X) @ model.weights_
    power = 2 if metric == "l2" else 1
    matrix = model.pairwise_distances(X)
    np.testing.assert_allclose(np.sign(matrix) * abs(matrix) ** power, expected, atol=1e-4)
    np.testing.assert_allclose(model.paired_distances(X[1:], X[:-1]), np.diag(matrix, 1), atol=1e-4)
    assert hasattr(model, "transform") == hasattr(model, "fit_transform") == positive
    if positive:
        np.testing.assert_allclose(pairwise_distances(model.transform(X), metric=metric), matrix)
    else:
        assert model.weights_.min() < 0


@every_metric
def test_neither_units_nor_sampling_matter(metric):
    units = 10.0 ** np.linspace(-12, 12, X.shape[1])
    matrix = sv.MaxMarginDistance(metric).fit(X, y).pairwise_distances(X)
    rescaled = sv.MaxMarginDistance(metric).fit(X * units, y).pairwise_distances(X * units)
    np.testing.assert_allclose(rescaled, matrix, rtol=1e-3)
    sampled = sv.MaxMarginDistance(metric, max_pairs=800).fit(X, y).pairwise_distances(X)
    assert 0 < np.abs(sampled - matrix).mean() < 0.1 * matrix.mean()


@pytest.mark.parametrize(("signed", "metric"), [(False, "chi2"), (True, "l2")])
def test_learns_what_tells_unseen_classes_apart(signed, metric):
    train, test = (classes_in_noise(seed, 30, signed=signed) for seed in (1, 2))
    model = sv.MaxMarginDistance().fit(*train)
    assert model.metric_ == metric
    assert model.score(*test) > 0.95 > 0.75 > sv.DirectDistance(metric).fit(*train).score(*test)
    assert max(error_rates(model, *test)) < 0.15


def test_a_large_offset_loses_no_precision():
    weights = [sv.MaxMarginDistance("l2").fit(X + offset, y).weights_ for offset in (0, 1e9)]
    np.testing.assert_allclose(*weights, rtol=1e-2, atol=1e-3)


def test_constant_features_get_no_weight():
    padded = np.column_stack([X, np.zeros(len(X)), np.ones(len(X))])
    assert sv.MaxMarginDistance().fit(padded, y).weights_[-2:].tolist() == [0, 0]
    with pytest.warns(UserWarning, match="Every learned weight is zero"):
        model = sv.MaxMarginDistance().fit(padded[:, -2:], y)
    assert model.score(padded[:, -2:], y) == 0.5


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        sv.MaxMarginDistance(C=1e4, max_iter=1).fit(X, y)


@pytest.mark.parametrize(
    "bad", [{"C": 0}, {"C": np.nan}, {"metric": "cosine"}, {"cv": 1}, {"positive": "no"}], ids=str
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        sv.MaxMarginDistance(**bad).fit(X, y)
