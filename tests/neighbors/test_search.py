"""Exact search, and what holds for every algorithm."""

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

from sklearn_semvis.pairwise import METRICS
from sklearn_semvis.pool import BackgroundPool
from tests.pairwise.reference import reference_distances

every_metric = pytest.mark.parametrize("metric", METRICS)
each_algorithm = pytest.mark.parametrize("algorithm", ["exact", "ivf", "shortlist"])


def features(n_rows, n_features=80, seed=0, metric="chi2"):
    """Rows near a six-dimensional surface, as descriptors are. Signed unless for χ²."""
    mixing = np.random.default_rng(0).normal(size=(6, n_features))
    rng = np.random.default_rng(seed + 1)
    X = rng.normal(size=(n_rows, 6)) @ mixing / 8 + rng.normal(size=(n_rows, n_features)) / 50
    return (np.exp(X) if metric == "chi2" else X).astype(np.float32)


def make_pool(rows, **options):
    return BackgroundPool.from_features(rows, np.arange(len(rows)) % 7, **options)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


@every_metric
@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_queries", "k"),
    [(1, 1, 1, 1), (9, 3, 20, 9), (2500, 200, 40, 30), (2500, 5, 600, 1), (3000, 70, 2, 1500)],
)
def test_exact_search_matches_brute_force(metric, n_rows, n_features, n_queries, k):
    rows, X = features(n_rows, n_features, 0, metric), features(n_queries, n_features, 1, metric)
    distances, indices = make_pool(rows, metric=metric, shard_size=700).kneighbors(X, k)
    true = reference_distances(X, rows, metric)
    assert_allclose(distances, np.sort(true)[:, :k], rtol=2e-6, atol=1e-13)
    assert_allclose(distances, np.take_along_axis(true, indices, 1), rtol=2e-6, atol=1e-13)
    assert np.diff(np.sort(indices)).all()


@every_metric
@each_algorithm
def test_ties_break_by_index_and_equal_rows_are_at_zero(metric, algorithm):
    distinct = features(30, metric=metric)
    which = np.random.default_rng(0).integers(30, size=9000)
    pool = make_pool(distinct[which], metric=metric, shard_size=1000)
    X = np.vstack([distinct[:8], features(8, seed=1, metric=metric)])
    expected = np.argsort(reference_distances(X, distinct, metric)[:, which], kind="stable")
    for k in 5, 350:
        distances, indices = pool.kneighbors(X, k, algorithm=algorithm)
        assert_array_equal(indices, expected[:, :k])
        assert not distances[:8, :5].any()


@pytest.mark.parametrize("n_features", [3, 200])
def test_a_batch_under_cosine_has_the_bits_of_single_queries(n_features):
    rng = np.random.default_rng(0)
    spreads = 10 ** rng.uniform(-8, 1, (600, 1))  # From rounding errors to unrelated rows.
    rows = (1 + spreads * rng.normal(size=(600, n_features))) * 10 ** rng.uniform(-30, 30, (600, 1))
    rows[::100] = 0
    pool, X = make_pool(rows, metric="cosine"), rows[:120]
    alone = [pool.kneighbors(query[None], 600) for query in X]
    assert_same(pool.kneighbors(X, 600), map(np.vstack, zip(*alone, strict=True)))


def test_near_ties_beyond_the_screened_rows_are_settled_by_the_definition():
    rng = np.random.default_rng(0)
    rows = features(1, 200) * (1 + 1e-6 * rng.normal(size=(3000, 200)))
    pool, X = make_pool(rows), features(12, 200, 1)
    alone = [pool.kneighbors(query[None], 10) for query in X]
    assert_same(pool.kneighbors(X, 10), map(np.vstack, zip(*alone, strict=True)))


@every_metric
@each_algorithm
def test_results_depend_on_no_batch_layout_or_thread_count(metric, algorithm, tmp_path):
    rows, X = features(8000, metric=metric), features(150, seed=1, metric=metric)
    pool = make_pool(rows, metric=metric)
    distances, indices = expected = pool.kneighbors(X, 20, algorithm=algorithm)
    on_disk = make_pool(rows, metric=metric, path=tmp_path / "pool", shard_size=1111)
    assert_same(on_disk.kneighbors(X, 20, algorithm=algorithm, n_jobs=3), expected)
    with config_context(working_memory=0.1):
        assert_same(pool.kneighbors(X, 20, algorithm=algorithm), expected)
    for subset in [7], [3, 1], np.arange(149, 0, -2):
        found = pool.kneighbors(X[subset], 20, algorithm=algorithm)
        assert_same(found, (distances[subset], indices[subset]))


@every_metric
@each_algorithm
@pytest.mark.parametrize("scale", [2.0**-90, 2.0**90])
def test_the_unit_of_the_features_does_not_matter(metric, algorithm, scale):
    rows, X = features(6000, metric=metric), features(10, seed=1, metric=metric)
    _, expected = make_pool(rows, metric=metric).kneighbors(X, 10)
    pool = make_pool(rows * scale, metric=metric)
    assert_array_equal(pool.kneighbors(X * scale, 10, algorithm=algorithm)[1], expected)


def test_worker_processes_search_a_pool_on_disk(tmp_path):
    pool, X = make_pool(features(8000), path=tmp_path / "pool"), features(200, seed=1)
    for algorithm in "exact", "ivf", "shortlist":
        with parallel_config(backend="loky", n_jobs=2):
            found = pool.kneighbors(X, 20, algorithm=algorithm)
        assert_same(found, pool.kneighbors(X, 20, algorithm=algorithm))


def test_an_unknown_algorithm_is_refused():
    with pytest.raises(ValueError, match="shortlist"):
        make_pool(features(5)).kneighbors(features(1), 1, algorithm="kd_tree")
