"""Formulas that move a score too little for other tests to see, checked by their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import sklearn_semvis as sv
from sklearn_semvis.distances._calibration._threshold import _rescale
from sklearn_semvis.distances._plain import run
from sklearn_semvis.distances._projection._statistics import ClassSums
from sklearn_semvis.distances._semantic._adaptation import prototype_steps
from sklearn_semvis.pool import find_copies

from .test_projection import assert_same_geometry, labelled


def sums_of(X, y, blocks):
    sums = ClassSums.empty(X[0], y.max() + 1, blocks)
    sums.add(X, y, 1)
    return sums


def class_mean_of_each(X, y):
    return np.array([X[y == label].mean(axis=0, dtype=float) for label in y])


@pytest.mark.parametrize(("metric", "limit"), [("l1", 0.3**0.5), ("l2", 0.3**0.5), ("chi2", 0.3)])
@pytest.mark.parametrize(("share", "is_copy"), [(0.95, True), (1.05, False)])
def test_a_copy_is_judged_against_the_tenth_neighbour(metric, limit, share, is_copy):
    # Fifty rows lie one step from the query, in a category whose other rows are far apart.
    rng = np.random.default_rng(0)
    query, step = np.full((1, 60), 1000.0), (share * limit) ** (0.5 if metric == "chi2" else 1)
    near = query + np.eye(51, 60) * np.r_[step, np.ones(50)][:, None]
    rows = np.vstack([near, rng.uniform(0, 2000, (300, 60))])
    pool = sv.BackgroundPool.from_features(rows, np.zeros(len(rows)), metric=metric)
    assert find_copies(pool, query)[1].tolist() == ([0] if is_copy else [])


def test_a_histogram_sums_to_k_when_copies_leave_fewer_neighbours():
    X = np.eye(4) + 1
    model = sv.ImageNetDistance(sv.BackgroundPool.from_features(X, list("aabb")), n_neighbors=4)
    assert_allclose(model.fit(X).transform(X[:1]), [[4 / 3, 8 / 3]], rtol=1e-6)


def test_the_discriminant_weights_each_block_by_its_variance():
    X, y = labelled(1)
    X[:, 25:] *= 3
    blocks, means = [slice(0, 25), slice(25, 40)], class_mean_of_each(X, y)
    between, scaled = np.cov(means.T, bias=True), []
    for block in blocks:
        within = np.cov((X - means)[:, block].T, bias=True)
        ridged = within + np.trace(within) / len(within) * np.eye(len(within))
        separation = np.trace(linalg.solve(ridged, between[block, block]))
        scaled.append(ridged * separation / np.trace(within))
    values, vectors = linalg.eigh(between, linalg.block_diag(*scaled))
    components, strengths = sums_of(X, y, blocks).discriminant(5, shrinkage=1, power=0.2)
    centred = X - X.mean(axis=0)
    assert_allclose(strengths, values[:-6:-1] / values[-1], rtol=1e-3)
    assert_same_geometry(centred @ components.T, centred @ (vectors[:, -5:] * values[-5:] ** 0.2))


def test_the_pool_whitens_the_strongest_directions_within_its_categories():
    rng, y = np.random.default_rng(0), np.arange(600) % 6
    X = rng.normal(size=(600, 60)) * np.r_[30, 20, np.ones(58)] + 5 * rng.normal(size=(6, 60))[y]
    values, vectors = linalg.eigh(np.cov((X - class_mean_of_each(X, y)).T, bias=True))
    gains = np.r_[np.ones(58), (1 + values[-2:] / (4 * values.mean())) ** -0.5]
    (factor,) = sums_of(X.astype("f4"), y, [slice(0, 60)]).within_factors()
    assert_allclose(np.eye(60) - factor.T @ factor, vectors * gains @ vectors.T, atol=1e-3)


def test_prototypes_append_the_class_profile_and_the_novelty():
    # Two classes lie at a cosine of 0.25. The queries lie at 1, 0.5 and 0 from the first.
    first, second, neither = np.array([[1, 0, 0], [0.25, 15**0.5 / 4, 0], [0, 0, 1]])
    steps = prototype_steps(np.array([first, first, second, second]), np.array([0, 0, 1, 1]), 1)
    queries = np.array([first, 0.5 * first + 0.75**0.5 * neither, neither])
    profiles = 0.05**0.5 * np.array([[4, 1], [4, 1], [0, 0]]) / 17**0.5
    expected = np.column_stack([queries, profiles, 0.1 * np.array([0, 1, 3])])
    assert_allclose(run(steps, queries), expected / np.linalg.norm(expected, axis=1, keepdims=True))


@pytest.mark.parametrize(("signed", "shift"), [(False, 0), (True, -40)])
def test_held_out_distances_follow_the_change_of_scale_from_a_fold_to_the_final_fit(signed, shift):
    seen, unseen = np.random.default_rng(0).gamma(4, size=(2, 101))
    rescaled = _rescale(unseen, seen, 3 * seen + shift, np.array(signed))
    assert_allclose(rescaled, 3 * unseen + shift)
