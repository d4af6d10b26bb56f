"""Approximate search. test_search.py has what holds for every algorithm."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from sklearn_semvis import GISTTransformer
from sklearn_semvis._utils import LINE, MEMORY, read_only
from sklearn_semvis.neighbors import MatrixRows, _codes, _inverted_file, _scan, _search, kneighbors
from sklearn_semvis.pairwise import METRICS, paired_distances
from sklearn_semvis.pool import BackgroundPool, DamagedPoolError
from tests.neighbors.test_search import assert_same, features, make_pool
from tests.photos import objects, thumbnails

both = pytest.mark.parametrize("algorithm", ["ivf", "shortlist"])


def share_found(found, true):
    return np.mean([np.isin(a, b).mean() for a, b in zip(true, found, strict=True)])


def recall(pool, X, k, algorithm="ivf", **options):
    found = pool.kneighbors(X, k, algorithm=algorithm, **options)[1]
    return share_found(found, pool.kneighbors(X, k, algorithm="exact")[1])


@pytest.fixture
def sent_to_exact(monkeypatch):
    """The size of each batch that the inverted file gave up on."""
    sizes, exactly = [], _search._Search.exactly

    def spy(search, X):
        sizes.extend([len(X)] * (search.algorithm != "exact"))
        return exactly(search, X)

    monkeypatch.setattr(_search._Search, "exactly", spy)
    return sizes


def scores_of(points, vectors, terms):
    """The kernel's scores for coded points. The points become what was coded."""
    panels = _codes.empty_panels(-(-len(points) // LINE), points.shape[1])
    _codes.encode(points, np.zeros_like(points), np.arange(len(points)), panels)
    scores = np.empty((len(vectors), len(panels) * LINE), np.float32)
    minima = np.empty((len(vectors), len(panels)), np.float32)
    _scan.score_centres(vectors, terms, read_only(panels), scores, minima)
    assert_array_equal(minima, scores.reshape(len(scores), -1, LINE).min(axis=2))
    assert np.isinf(scores[:, len(points) :]).all()
    return scores[:, : len(points)]


def extreme_case(width):
    """Points, and vectors with their terms, that reach the largest sums of products."""
    rng = np.random.default_rng(0)
    points = rng.integers(16, size=(50, width)).astype(np.float32) - 7.5
    vectors = rng.integers(-127, 128, (40, width), np.int8)
    points[:, 0], points[0], vectors[:2] = 7.5, 7.5, [[127], [-127]]
    wide = vectors.astype(np.float32)
    terms = np.c_[np.vecdot(wide, wide) / 2, np.ones(40), 7.5 * wide.sum(axis=1)]
    return points, vectors, terms.astype(np.float32)


@pytest.mark.parametrize("width", [16, 512])
def test_a_score_is_half_the_squared_distance_to_the_coded_point(width):
    points, vectors, terms = extreme_case(width)
    expected = cdist(vectors, points, "sqeuclidean") / 2
    assert_allclose(scores_of(points, vectors, terms), expected, rtol=1e-6)


def test_codes_are_within_half_a_step():
    points = np.random.default_rng(0).uniform(-127, 127, (20, 32)).astype(np.float32)
    coded = points.copy()
    _codes.encode(coded, np.full_like(points, 3), np.arange(20), _codes.empty_panels(2, 32))
    assert_allclose(coded + 3, points, atol=130 / 15 + 1e-4)


def test_scores_follow_squared_distances_beyond_the_kept_components(monkeypatch):
    monkeypatch.setattr(_codes, "_MAX_WIDTH", 128)
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(3000, 400)) * np.r_[[3] * 20, [1] * 380]).astype(np.float32)
    projection, metric = _codes.Projection.fit(X[600:], "l2"), METRICS.index("l2")
    rows, queries = (_codes.empty_projected(n, *projection.basis.shape) for n in (536, 64))
    _codes.project(metric, False, read_only(X[64:600]), tuple(projection), rows)
    _codes.project(metric, True, read_only(X[:64]), tuple(projection), queries)
    scores = scores_of(rows[0] * rows[1][:, 1:2], *queries[:2])
    ratios = 2 * scores / projection.constants[0] ** 2 / cdist(X[:64], X[64:600], "sqeuclidean")
    # Without the residuals they would be near a half. A quarter of those is taken as parallel.
    assert_allclose(np.quantile(ratios, [0.05, 0.95]), 0.85, atol=0.07)


def digest_of_kernels():
    X, Y = features(50, 203), features(50, 203, 1)
    results = [paired_distances(X, Y, metric=metric) for metric in METRICS]
    results.append(scores := scores_of(*extreme_case(48)).copy())
    out = np.zeros(80, np.float32), np.zeros(80, np.uint32)
    n = numba.njit(_scan._list)(
        scores[0, :48], np.arange(48, dtype=np.uint32), np.median(scores[0]), out, 0
    )
    assert_array_equal(out[1][:n], np.flatnonzero(scores[0, :48] <= np.median(scores[0])))
    return hashlib.sha256(b"".join([*results, out[0][:n]])).hexdigest()


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"])
def test_kernels_give_the_same_bits_without_this_machines_instructions(features):
    if features and "+avx2" not in get_host_cpu_features():
        pytest.skip("This processor has no AVX2.")
    script = "from tests.neighbors.test_inverted_file import digest_of_kernels as f; print(f())"
    other = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    command, root = [sys.executable, "-c", script], Path(__file__).parents[2]
    printed = subprocess.check_output(command, env=os.environ | other, cwd=root, text=True)
    assert printed.strip() == digest_of_kernels()


@both
@pytest.mark.parametrize("metric", METRICS)
def test_recall_without_help_from_exact_search(algorithm, metric, sent_to_exact):
    pool = make_pool(features(12_000, 150, 0, metric), metric=metric)
    for k in 1, 10, 200:
        assert recall(pool, features(300, 150, 1, metric), k, algorithm) >= 0.999
    assert not sent_to_exact


@pytest.fixture(scope="module")
def descriptors():
    """Rows, and 2,040 queries. Among a few hundred, three chance misses would be over 1%."""
    gist = GISTTransformer(n_jobs=2)
    return gist.transform(thumbnails(4)[0]), gist.transform(objects(1)[0])


@pytest.mark.parametrize("metric", ["chi2", "cosine"])
def test_recall_on_real_descriptors_from_another_domain(descriptors, metric, sent_to_exact):
    pool, X = make_pool(descriptors[0], metric=metric), descriptors[1]
    true = pool.kneighbors(X, 100, algorithm="exact")[1]
    for algorithm, k, aim in [
        ("ivf", 1, 0.99),
        ("ivf", 10, 0.99),
        ("ivf", 10, 0.999),
        ("shortlist", 100, 0.999),
    ]:
        found = pool.kneighbors(X, k, algorithm=algorithm, recall=aim)[1]
        assert share_found(found, true[:, :k]) >= aim
    assert sum(sent_to_exact) < len(X) / 10


@both
def test_queries_that_the_codes_rank_badly_go_further(algorithm):
    # They lie far out in the directions that the codes drop.
    X = 5 * np.random.default_rng(0).normal(size=(50, 300))
    pool = make_pool(features(12_000, 300, metric="l2"), metric="l2")
    assert recall(pool, X, 100, algorithm) >= 0.999


def test_search_is_exact_where_the_codes_say_little(sent_to_exact):
    rng = np.random.default_rng(0)
    pool = make_pool(rng.normal(size=(4000, 2000)))
    assert recall(pool, rng.normal(size=(20, 2000)), 10) == 1
    assert sent_to_exact == [20]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("value", [0, 1])
def test_a_pool_of_equal_rows(metric, value):
    pool = make_pool(np.full((3000, 5), value), metric=metric)
    for algorithm in "ivf", "shortlist":
        assert_array_equal(pool.kneighbors(np.eye(5), 3, algorithm=algorithm)[1], [[0, 1, 2]] * 5)


@pytest.mark.parametrize("n_rows", [1, 3, 130])
def test_a_tiny_pool(n_rows):
    pool = make_pool(features(n_rows, 3))
    assert recall(pool, features(4, 3, 1), n_rows, verbose=True) == 1


@both
def test_every_row_finds_itself_even_an_outlier(algorithm):
    rows = features(8000)
    rows[[5, 7000]] *= np.array([[1e4], [1e30]], np.float32)
    distances, indices = make_pool(rows).kneighbors(rows, 1, algorithm=algorithm, recall=0.99)
    assert not distances.any()
    assert_array_equal(indices[:, 0], np.arange(8000))


@both
def test_a_rare_cluster_that_the_components_miss_is_found(algorithm):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12_000, 400)) * np.r_[[1] * 3, [0.05] * 150, [0] * 247]
    for start in range(0, 1200, 6):  # Each in a direction of its own: too many for the codes.
        rows[start : start + 6] = rows[start] + 0.01 * rows[-6:] + rng.normal(size=400) / 8
    pool = make_pool(rows[np.arange(12_000) % 6 > 0], metric="l2")
    assert recall(pool, rows[:1200:12], 5, algorithm) == 1


@pytest.mark.parametrize("n_copies", [12, 200])
@pytest.mark.parametrize(("metric", "k"), [("l2", 10), ("cosine", 10), ("l1", 100)])
def test_recall_among_clusters_of_near_duplicates(n_copies, metric, k):
    rng = np.random.default_rng(0)
    distinct = rng.normal(size=(24_000 // n_copies, 20))
    rows = np.repeat(distinct, n_copies, axis=0) + rng.normal(size=(24_000, 20)) / 1000
    pool = make_pool(rows, metric=metric)
    assert recall(pool, rng.normal(size=(300, 20)), k) >= (0.999 if metric == "l1" else 0.99)
    assert recall(pool, rows[::240], k) >= 0.999


def test_recall_sets_how_many_rows_are_measured(monkeypatch):
    # Of 80,000 neighbours, the highest aim may miss eight. Of a few thousand it could miss none.
    pool, X = make_pool(features(20_000)), features(400, seed=1)
    counts, measure = [], _scan.measure_candidates

    def spy(rows, rule, found, *others):
        result = measure(rows, rule, found, *others)
        counts[-1] += found[2][:, _scan.N].sum()
        return result

    monkeypatch.setattr(_scan, "measure_candidates", spy)
    for aim in 0.99, 0.999, 0.9999:
        counts.append(0)
        assert recall(pool, X, 200, "shortlist", recall=aim) >= aim
    assert counts[0] < counts[1] < counts[2]
    with pytest.raises(ValueError, match="recall must be"):
        pool.kneighbors(X, 5, recall=0.9)


@both
@pytest.mark.parametrize("kind", ["half", "a tenth", "one side", "narrow"])
def test_recall_among_some_of_the_rows(algorithm, kind, sent_to_exact):
    rows, X = features(12_000, metric="l2"), features(200, seed=1, metric="l2")
    shares = np.random.default_rng(0).random(len(rows))
    among = {
        "half": shares < 0.5,
        "a tenth": shares < 0.1,
        "one side": rows[:, 0] > np.quantile(rows[:, 0], 0.9),  # Far from most of the queries.
        "narrow": shares < 0.01,
    }[kind]
    found = kneighbors(MatrixRows(rows, "l2"), X, 10, algorithm=algorithm, among=among)[1]
    true = np.flatnonzero(among)[cdist(X, rows[among]).argsort()[:, :10]]
    assert among[found].all()
    assert share_found(found, true) >= (1 if kind == "narrow" else 0.999)
    assert not sent_to_exact


@both
def test_a_pool_of_several_parts(algorithm, monkeypatch, tmp_path):
    rows, X = features(3843), features(100, seed=1)
    expected = make_pool(rows).kneighbors(X, 10)
    monkeypatch.setattr(_search, "PART_ROWS", 1280)
    pool = make_pool(rows, path=tmp_path / "pool", shard_size=1000)
    assert_same(pool.kneighbors(X, 10, algorithm="exact", n_jobs=2), expected)
    assert recall(pool, X, 10, algorithm, n_jobs=2) >= 0.998


def test_nndescent_is_a_name_for_the_shortlist():
    pool, X = make_pool(features(3000)), features(30, seed=1)
    assert_same(*(pool.kneighbors(X, 20, algorithm=name) for name in ("nndescent", "shortlist")))
    assert recall(pool, X, 20, "nndescent") >= 0.999


def test_auto_indexes_only_a_large_pool_and_only_once(tmp_path, monkeypatch):
    def index_files(name):
        files = (tmp_path / name).glob("cache/inverted*/*.npy")
        return {file: file.stat().st_mtime_ns for file in files}

    monkeypatch.setattr(_search, "SMALL_POOL", 5000)
    rows, X = features(5000, 8), features(3, 8, 1)
    make_pool(rows[1:], path=tmp_path / "small").kneighbors(X, 150)
    assert not index_files("small")
    expected = make_pool(rows, path=tmp_path / "large").kneighbors(X, 150)
    assert (before := index_files("large"))
    assert_same(
        BackgroundPool.open(tmp_path / "large").kneighbors(X, 5), [e[:, :5] for e in expected]
    )
    assert index_files("large") == before


def test_a_damaged_index_is_rebuilt_and_damaged_rows_are_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(_search, "SMALL_POOL", 1000)
    pool, X = make_pool(features(6000), path=tmp_path / "pool"), features(20, seed=1)
    expected = pool.kneighbors(X, 5)
    file = max(pool.path.glob("cache/inverted*/*.npy"), key=lambda f: f.stat().st_size)
    status, sound = file.stat(), file.read_bytes()
    with file.open("r+b") as stream:  # The size and the modification time stay as they were.
        stream.seek(256)
        stream.write(sound[:255:-1])
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_same(pool.kneighbors(X, 5), expected)
    MEMORY.clear()  # As in another process.
    assert_same(BackgroundPool.open(pool.path).kneighbors(X, 5), expected)
    assert file.read_bytes() == sound
    os.truncate(next(pool.path.glob("shards/*.npy")), 1000)
    with pytest.raises(DamagedPoolError, match="truncated"):
        pool.kneighbors(X, 5)


@pytest.mark.parametrize("fault", ["panels", "radii", "basis", "numbers"])
def test_an_index_that_does_not_fit_its_rows_is_not_used(fault):
    rows, X = MatrixRows(features(4000), "chi2"), features(20, seed=1)
    arrays = _inverted_file._build(rows, range(4000), None, 60)
    if fault == "numbers":
        arrays["panels"][:, -1] += 4000
    else:
        arrays[fault] = arrays[fault][:-1]
    rows.cached("inverted file", range(4000), lambda: arrays)
    assert_same(kneighbors(rows, X, 5, algorithm="ivf"), kneighbors(rows, X, 5))


def test_recall_for_queries_whose_residuals_are_unusual():
    # Half of the rows have large residuals, and the queries have larger ones in other directions.
    rng = np.random.default_rng(0)
    spreads = np.r_[[1] * 10, [0.04] * 1000]
    rows, X = (rng.normal(size=(n, len(spreads))) * spreads for n in (4000, 300))
    rows[::2, 10:] *= 1.3
    X[:, 10:] *= 3
    assert recall(make_pool(rows, metric="l2"), X, 10, recall=0.99) >= 0.99


@pytest.mark.parametrize("order", ["random", "sorted"])
def test_each_part_gives_as_many_neighbours_as_it_has(order, monkeypatch):
    monkeypatch.setattr(_search, "PART_ROWS", 2048)
    rows, X = features(10_000, metric="l2"), features(60, seed=1, metric="l2")
    rows = MatrixRows(rows[rows[:, 0].argsort()] if order == "sorted" else rows, "l2")
    found = kneighbors(rows, X, 80, algorithm="ivf", n_jobs=2)
    assert share_found(found[1], kneighbors(rows, X, 80)[1]) >= 0.999
    assert np.diff(np.sort(found[1])).all()
    assert_same(kneighbors(rows, X[7:8], 80, algorithm="ivf"), [each[7:8] for each in found])
