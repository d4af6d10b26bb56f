"""Search by inverted file. test_search.py has what holds for every algorithm."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_semvis import GISTTransformer
from sklearn_semvis._utils import LINE
from sklearn_semvis.neighbors import _kneighbors, _tasks
from sklearn_semvis.neighbors._ivf import _build, _panels, _search, _tournament
from sklearn_semvis.pairwise import METRICS
from sklearn_semvis.pool import BackgroundPool, DamagedPoolError
from tests.neighbors.test_search import assert_same, features, make_pool
from tests.photos import objects, thumbnails


def recall(pool, X, k, **options):
    found = pool.kneighbors(X, k, algorithm="ivf", **options)[1]
    true = pool.kneighbors(X, k, algorithm="exact")[1]
    return np.mean([np.isin(a, b).mean() for a, b in zip(true, found, strict=True)])


@pytest.fixture
def sent_to_exact(monkeypatch):
    sizes, exact = [], _search.exact_search
    monkeypatch.setattr(_search, "exact_search", lambda *a: sizes.append(len(a[1])) or exact(*a))
    return sizes


def nearest_centres(width):
    """The centre that the kernel finds for each of some vectors, and the true one."""
    rng = np.random.default_rng(0)
    centres, panels = _build._coded_centres(rng.normal(size=(50, width)).astype(np.float32))
    vectors, steps = rng.integers(-127, 128, (200, width), np.int8), np.full(200, 0.01, np.float32)
    squares = np.square(vectors[:, None] * 0.01 - centres).sum(axis=2)
    return _panels.nearest_cells(vectors, steps, panels), squares.argmin(axis=1)


@pytest.mark.parametrize("width", [16, 512])
def test_scores_rank_as_the_decoded_vectors_do(width):
    assert_array_equal(*nearest_centres(width))


def test_codes_are_within_half_a_step():
    vectors = np.random.default_rng(0).integers(-127, 128, (20, 32), np.int8)
    centres, cells = np.full((1, 32), 3, np.float32), np.zeros(20, np.int32)
    records = _panels.encode(vectors, np.ones(20, np.float32), centres, cells)
    assert_allclose(_panels.decode(records) + 3, vectors, atol=130 / 15 + 1e-4)


@pytest.mark.parametrize("n_lines", [1, 15, 16, 255, 256, 300])
def test_the_tournament_sorts(n_lines):
    tree, scores = (
        _tournament.new_tree(n_lines),
        np.random.default_rng(0).integers(99, size=n_lines * LINE),
    )
    tree[0][:] = scores.reshape(-1, LINE)
    _tournament.rank(tree, n_lines)
    places = [_tournament.pop(tree, n_lines)[1] for _ in scores]
    assert_array_equal(places, np.argsort(scores, kind="stable"))
    assert _tournament.pop(tree, n_lines)[0] == np.inf


@pytest.mark.parametrize("metric", METRICS)
def test_recall_needs_exact_search_only_under_l1(metric, sent_to_exact):
    pool = make_pool(features(12_000, 150, 0, metric), metric=metric)
    for k in 1, 10, 200:
        assert recall(pool, features(300, 150, 1, metric), k) >= 0.996
    assert sent_to_exact == ([300] * 3 if metric == "l1" else [])


@pytest.fixture(scope="module")
def descriptors():
    """Rows, and 2,040 queries. Among a few hundred, three chance misses would be over 1%."""
    gist = GISTTransformer(n_jobs=2)
    return gist.transform(thumbnails(4)[0]), gist.transform(objects(1)[0])


@pytest.mark.parametrize("metric", ["chi2", "cosine"])
def test_recall_on_real_descriptors_from_another_domain(descriptors, metric):
    pool, X = make_pool(descriptors[0], metric=metric), descriptors[1]
    for k in 1, 10:
        assert recall(pool, X, k, recall=0.99) >= 0.99
    assert recall(pool, X, 10) >= 0.998


def test_search_is_exact_where_the_codes_say_little(sent_to_exact):
    rng = np.random.default_rng(0)
    pool = make_pool(rng.normal(size=(4000, 2000)))
    assert recall(pool, rng.normal(size=(20, 2000)), 10) == 1
    assert sent_to_exact == [20]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("value", [0, 1])
def test_a_pool_of_equal_rows(metric, value):
    pool = make_pool(np.full((3000, 5), value), metric=metric)
    assert_array_equal(pool.kneighbors(np.eye(5), 3, algorithm="ivf")[1], [[0, 1, 2]] * 5)


@pytest.mark.parametrize("n_rows", [1, 3, 130])
def test_a_tiny_pool(n_rows):
    assert recall(make_pool(features(n_rows, 3)), features(4, 3, 1), n_rows) == 1


def test_every_row_finds_itself_even_an_outlier():
    rows = features(8000)
    rows[[5, 7000]] *= np.array([[1e4], [1e30]], np.float32)
    distances, indices = make_pool(rows).kneighbors(rows, 1, algorithm="ivf", recall=0.99)
    assert not distances.any()
    assert_array_equal(indices[:, 0], np.arange(8000))


def test_a_rare_cluster_that_the_components_miss_is_found():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12_000, 400)) * np.r_[[1] * 3, [0.05] * 150, [0] * 247]
    for start in range(0, 1200, 6):
        rows[start : start + 6] = rows[start] + 0.01 * rows[-6:] + rng.normal(size=400) / 8
    assert recall(make_pool(rows[np.arange(12_000) % 6 > 0], metric="l2"), rows[:1200:12], 5) == 1


@pytest.mark.parametrize("n_copies", [12, 200])
def test_recall_among_clusters_of_near_duplicates(n_copies):
    rng = np.random.default_rng(0)
    distinct = rng.normal(size=(24_000 // n_copies, 20))
    rows = np.repeat(distinct, n_copies, axis=0) + rng.normal(size=(24_000, 20)) / 1000
    for metric in "l2", "cosine":
        assert recall(make_pool(rows, metric=metric), rng.normal(size=(300, 20)), 10) >= 0.99


def test_a_pool_of_several_parts(monkeypatch, tmp_path):
    monkeypatch.setattr(_tasks, "PART_ROWS", 1280)
    pool = make_pool(features(3843), path=tmp_path / "pool", shard_size=1000)
    assert recall(pool, features(100, seed=1), 10, n_jobs=2) >= 0.998


def test_auto_takes_it_for_few_neighbours_and_notices_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(_kneighbors, "SMALL_POOL", 1000)
    pool, X = make_pool(features(6000), path=tmp_path / "pool"), features(20, seed=1)
    expected = pool.kneighbors(X, 5)
    file = max(pool.path.glob("cache/inverted*/*.npy"), key=lambda f: f.stat().st_size)
    sound = file.read_bytes()
    with file.open("r+b") as stream:
        stream.seek(256)
        stream.write(sound[:255:-1])
    assert_same(pool.kneighbors(X, 5), expected)
    assert_same(BackgroundPool.open(pool.path).kneighbors(X, 5), expected)
    assert file.read_bytes() == sound
    os.truncate(next(pool.path.glob("shards/*.npy")), 1000)
    with pytest.raises(DamagedPoolError, match="truncated"):
        pool.kneighbors(X, 5)


def test_cells_of_the_wrong_shape_are_not_used(tmp_path):
    pool = make_pool(features(4000), path=tmp_path / "pool")
    arrays = _build._build(pool._store(), range(4000), None)
    arrays["panels"] = arrays["panels"][:-1]
    pool._store().cache.arrays(("inverted file", 0, 4000), lambda: arrays)
    assert recall(pool, features(2, seed=1), 5) == 1
