import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_semvis import GISTTransformer
from sklearn_semvis._utils import MEMORY
from sklearn_semvis.neighbors import _index, _kneighbors, _shortlist, _tasks
from sklearn_semvis.neighbors._codes import Codes
from sklearn_semvis.neighbors._scan import Panels, paired_scores
from sklearn_semvis.pairwise import METRICS, paired_distances
from sklearn_semvis.pool import BackgroundPool
from tests.neighbors.test_ivf import nearest_centres
from tests.neighbors.test_search import assert_same, features, make_pool
from tests.photos import objects, thumbnails


def recall(pool, X, k):
    found, true = (pool.kneighbors(X, k, algorithm=name)[1] for name in ("shortlist", "exact"))
    return np.mean([np.isin(a, b).mean() for a, b in zip(true, found, strict=True)])


@pytest.fixture
def sent_to_exact(monkeypatch):
    """The size of each batch that the shortlist gave up on."""
    sizes, exact_search = [], _shortlist.exact_search

    def spy(pool, X, *args):
        sizes.append(len(X))
        return exact_search(pool, X, *args)

    monkeypatch.setattr(_shortlist, "exact_search", spy)
    return sizes


def random_codes(n_rows, width):
    rng = np.random.default_rng(0)
    values = rng.integers(-127, 128, (n_rows, width), np.int8)
    return Codes(values, rng.integers(2**20, size=n_rows, dtype=np.int32))


@pytest.mark.parametrize("width", [8, 128])
def test_scores_are_exact_integers(width):
    codes = random_codes(150, width)
    codes.values[:2] = [[127], [-127]]
    wide, panels, weights = codes.values.astype(np.int64), Panels.of(codes), -codes.values[:9]
    expected = codes.norms - wide[:9] @ (wide + 128).T
    assert_array_equal(panels.scores(weights)[:, :150], expected)
    assert_array_equal(paired_scores(weights[1], codes), expected[1])
    rows = np.array([149, 0, 64])
    assert_same(panels.take(rows), codes.take(rows))


def digest_of_kernels():
    X, Y = features(50, 203), features(50, 203, 1)
    results = [paired_distances(X, Y, metric=metric) for metric in METRICS]
    results.append(nearest_centres(48)[0])
    codes = random_codes(64, 128)
    return hashlib.sha256(b"".join([*results, Panels.of(codes).scores(codes.values)])).hexdigest()


def test_kernels_give_the_same_bits_without_this_machines_instructions(tmp_path):
    script = "from tests.neighbors.test_shortlist import digest_of_kernels as f; print(f())"
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command, root = [sys.executable, "-c", script], Path(__file__).parents[2]
    printed = subprocess.check_output(command, env=generic, cwd=root, text=True)
    assert printed.strip() == digest_of_kernels()


@pytest.mark.parametrize("metric", METRICS)
def test_recall_without_help_from_exact_search(metric, sent_to_exact):
    pool = make_pool(features(12_000, 150, 0, metric), metric=metric)
    for k in 1, 200:
        assert recall(pool, features(100, 150, 1, metric), k) >= 0.999
    assert not sent_to_exact


def test_recall_on_real_descriptors_from_another_domain(sent_to_exact):
    gist = GISTTransformer(n_jobs=2)
    rows, X = gist.transform(thumbnails(4)[0]), gist.transform(objects(20)[0])
    assert recall(make_pool(rows), X, 100) >= 0.999
    assert sum(sent_to_exact) < len(X) / 10


def test_queries_that_the_codes_rank_badly_go_further():
    # They lie far out in the directions that the codes drop.
    rng = np.random.default_rng(0)
    rows = features(12_000, 300, metric="l2")
    pool = make_pool(rows, metric="l2")
    assert recall(pool, 5 * rng.normal(size=(50, 300)), 100) >= 0.999


def test_search_is_exact_where_no_shortlist_is_good_enough(sent_to_exact):
    rng = np.random.default_rng(0)
    pool = make_pool(rng.normal(size=(4000, 400)))
    assert recall(pool, rng.normal(size=(20, 400)), 10) == 1
    assert sent_to_exact == [20]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("value", [0, 1])
def test_a_pool_of_equal_rows(metric, value):
    pool = make_pool(np.full((3000, 5), value), metric=metric)
    indices = pool.kneighbors(np.eye(5), 3, algorithm="shortlist")[1]
    assert_array_equal(indices, [[0, 1, 2]] * 5)


@pytest.mark.parametrize("n_rows", [1, 3, 130])
def test_a_tiny_pool(n_rows):
    assert recall(make_pool(features(n_rows, 3)), features(4, 3, 1), n_rows) == 1


def test_an_outlier_finds_itself():
    rows = features(8000)
    rows[[5, 7000]] *= np.array([[1e4], [1e30]], np.float32)
    found = make_pool(rows).kneighbors(rows[[5, 7000]], 1, algorithm="shortlist")
    assert_same(found, ([[0], [0]], [[5], [7000]]))


def test_a_rare_cluster_that_the_components_miss_is_found():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12_000, 400)) * np.r_[[1] * 3, [0.05] * 150, [0] * 247]
    for start in range(0, 1200, 6):  # Each in a direction of its own: too many for the codes.
        rows[start : start + 6] = rows[start] + 0.01 * rows[-6:] + rng.normal(size=400) / 8
    assert recall(make_pool(rows[np.arange(12_000) % 6 > 0], metric="l2"), rows[:1200:12], 5) == 1


def test_recall_among_clusters_of_near_duplicates():
    rng = np.random.default_rng(0)
    distinct = rng.normal(size=(100, 20))
    rows = np.repeat(distinct, 200, axis=0) + rng.normal(size=(20_000, 20)) / 1000
    assert recall(make_pool(rows, metric="l1"), rng.normal(size=(200, 20)), 100) >= 0.999


def test_a_pool_of_several_parts(monkeypatch, tmp_path):
    rows, X = features(9000), features(40, seed=1)
    names = "exact", "shortlist"
    expected = [make_pool(rows).kneighbors(X, 150, algorithm=name) for name in names]
    for module in _tasks, _shortlist, _index:
        monkeypatch.setattr(module, "PART_ROWS", 1280)
    pool = make_pool(rows, path=tmp_path / "pool", shard_size=1000)
    for name, neighbors in zip(names, expected, strict=True):
        assert_same(pool.kneighbors(X, 150, algorithm=name, n_jobs=2), neighbors)


def test_auto_indexes_only_a_large_pool_and_only_once(tmp_path):
    def index_files(name):
        files = (tmp_path / name).glob("cache/**/shortlist*/*.npy")
        return {file: file.stat().st_mtime_ns for file in files}

    rows, X = features(_kneighbors.SMALL_POOL, 8), features(3, 8, 1)
    make_pool(rows[1:], path=tmp_path / "small").kneighbors(X, 150)
    assert not index_files("small")
    expected = make_pool(rows, path=tmp_path / "large").kneighbors(X, 150)
    before = index_files("large")
    assert before
    assert_same(BackgroundPool.open(tmp_path / "large").kneighbors(X, 150), expected)
    assert index_files("large") == before


def test_an_index_of_the_wrong_shape_is_not_used(tmp_path):
    pool = make_pool(features(4000), path=tmp_path / "pool")
    pool._store().cache.arrays(("shortlist codes", 0, 4000), Panels.of(random_codes(9, 8))._asdict)
    assert recall(pool, features(2, seed=1), 5) == 1


def test_recall_sets_how_many_rows_are_measured(monkeypatch):
    pool, X = make_pool(features(20_000)), features(40, seed=1)
    true = pool.kneighbors(X, 200, algorithm="exact")[1]
    limits, run_tasks = [], _shortlist.run_tasks

    def spy(search, pool, per_query, *args, **options):
        limits.append(per_query[2][:, 2].mean())
        return run_tasks(search, pool, per_query, *args, **options)

    monkeypatch.setattr(_shortlist, "run_tasks", spy)
    first_limits = []
    for aim in (0.99, 0.999, 0.9999):
        limits.clear()
        found = pool.kneighbors(X, 200, algorithm="shortlist", recall=aim)[1]
        assert np.mean([np.isin(a, b).mean() for a, b in zip(true, found, strict=True)]) >= aim
        first_limits.append(limits[0])
    assert first_limits[0] < first_limits[1] < first_limits[2]
    with pytest.raises(ValueError, match="recall must be"):
        pool.kneighbors(X, 5, recall=0.9)


@pytest.mark.parametrize("kind", ["codes", "encoder", "index"])
def test_a_damaged_index_is_rebuilt(tmp_path, kind):
    pool, X = make_pool(features(12_000, 150), path=tmp_path / "pool"), features(20, 150, 1)
    expected = pool.kneighbors(X, 100, algorithm="shortlist")
    file = max(pool.path.glob(f"cache/shortlist-{kind}*/*.npy"), key=lambda f: f.stat().st_size)
    status, sound = file.stat(), file.read_bytes()
    with file.open("r+b") as stream:  # The size and the modification time stay as they were.
        stream.seek(256)
        stream.write(sound[:255:-1])
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_same(pool.kneighbors(X, 100, algorithm="shortlist"), expected)
    MEMORY.clear()  # As in another process.
    assert_same(BackgroundPool.open(pool.path).kneighbors(X, 100, algorithm="shortlist"), expected)
    assert file.read_bytes() == sound
