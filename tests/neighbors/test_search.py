"""Exact search, and what holds for every algorithm."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

from sklearn_semvis.neighbors import MatrixRows, _search, kneighbors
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


@pytest.mark.parametrize("k", [10, 600])
@pytest.mark.parametrize("n_features", [3, 200])
@pytest.mark.parametrize("loaded", [{}, {"numba": None}])
def test_a_batch_under_cosine_has_the_bits_of_single_queries(n_features, k, loaded, monkeypatch):
    # Once numba is loaded, a single query is screened in float32.
    monkeypatch.setattr("sklearn_semvis.neighbors._search.sys", SimpleNamespace(modules=loaded))
    rng = np.random.default_rng(0)
    spreads = 10 ** rng.uniform(-8, 1, (600, 1))  # From rounding errors to unrelated rows.
    rows = (1 + spreads * rng.normal(size=(600, n_features))) * 10 ** rng.uniform(-30, 30, (600, 1))
    rows[::100] = 0
    pool, X = make_pool(rows, metric="cosine"), rows[:120]
    alone = [pool.kneighbors(query[None], k) for query in X]
    assert_same(pool.kneighbors(X, k), map(np.vstack, zip(*alone, strict=True)))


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


@every_metric
@pytest.mark.parametrize("n_queries", [1, 40])
@pytest.mark.parametrize("share", [0.002, 0.5])
def test_a_mask_gives_the_search_of_the_allowed_rows(metric, n_queries, share, monkeypatch):
    monkeypatch.setattr(_search, "PART_ROWS", 1280)  # Some parts then have too few of them.
    rows, X = features(3000, metric=metric), features(n_queries, seed=1, metric=metric)
    among = np.random.default_rng(0).permutation(3000) < share * 3000
    distances, indices = kneighbors(MatrixRows(rows[among], metric), X, 5)
    store = make_pool(rows, metric=metric, shard_size=700)._store()
    found = kneighbors(store, X, 5, among=among, n_jobs=2)
    assert_same(found, (distances, np.flatnonzero(among)[indices]))


@each_algorithm
@pytest.mark.parametrize("allowed", [np.s_[:400], np.s_[:150], np.s_[-400:], np.s_[::9]])
def test_a_mask_may_allow_any_stretch_of_integer_rows(algorithm, allowed):
    rows, among = np.int16(4000 * features(3000, metric="l2")), np.zeros(3000, bool)
    among[allowed], X = True, features(3, seed=1, metric="l2")
    searched, numbers = MatrixRows(rows, "cosine"), np.flatnonzero(among)
    true = numbers[reference_distances(X, rows[among].astype(float), "cosine").argsort()]
    for query, expected in zip(X[:, None], true, strict=True):
        found = kneighbors(searched, query, 5, algorithm=algorithm, among=among)[1]
        assert_array_equal(found[0], expected[:5])
    with pytest.raises(ValueError, match=f"only {len(numbers)} rows"):
        kneighbors(searched, X, len(numbers) + 1, among=among)


def test_bad_masks_and_queries_are_refused():
    rows = MatrixRows(features(5), "chi2")
    for options, message in [
        ({"among": np.arange(5)}, "True or False"),
        ({"among": np.ones(4, bool)}, "each of the 5 rows"),
        ({"among": np.arange(5) < 1}, "only 1 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            kneighbors(rows, features(1), 2, **options)
    with pytest.raises(ValueError, match="80 features"):
        kneighbors(rows, features(1, 3), 2)


def test_any_measure_of_any_sign_serves():
    rows, X = features(9000, 4, metric="l2"), features(200, 4, 1, "l2")
    rows, X = np.rint(10 * rows), np.rint(10 * X)  # Integers, with many ties and zeros.
    among, matrix = np.arange(9000) % 3 > 0, -X @ rows.T
    expected = np.where(among, matrix, np.inf).argsort(kind="stable")[:, :30]
    found = kneighbors(MatrixRows(rows, "l2"), X, 30, among=among, measure=lambda A, B: -A @ B.T)
    assert_same(found, (np.take_along_axis(matrix, expected, 1), expected))


def test_small_cosine_jobs_import_neither_numba_nor_scikit_learn():
    script = """
import sys, numpy as np
from sklearn_semvis.neighbors import MatrixRows, kneighbors, neighbor_graph
from sklearn_semvis.pairwise import paired_distances, pairwise_distances
X = np.random.default_rng(0).normal(size=(1000, 384))
for rows in X, X.astype("f4"):
    pairwise_distances(rows, metric="cosine"), pairwise_distances(rows[:2], metric="cosine")
    paired_distances(rows, rows, metric="cosine")
for n in 1, 20:
    kneighbors(MatrixRows((X * 1000).astype("i2"), "cosine"), X[:n], 10)
neighbor_graph(X, 5)
print(*{"numba", "sklearn", "scipy"} & set(sys.modules))
"""
    assert not subprocess.check_output([sys.executable, "-c", script], text=True).strip()
