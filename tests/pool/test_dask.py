"""A real cluster: two worker processes on loopback."""

import os
import shutil
import signal

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

import sklearn_semvis as sv
from sklearn_semvis.cli import main

from .helpers import Thumbnail, logged, pictures, rows_of, save

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def connection():
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "scheduler_kwargs": no_dashboard, "silence_logs": 50}
    # A worker that is forked from a server with the imports done restarts at once.
    settings = {"distributed.worker.multiprocessing-method": "forkserver"}
    # By default a killed worker that takes 15 s to restart, as on a busy machine, is given up.
    settings["distributed.deploy.lost-worker-timeout"] = "1h"
    with pytest.importorskip("dask").config.set(settings):
        preloaded = ["distributed", "sklearn_semvis.pool", "numba", "tests.pool.helpers"]
        distributed.utils.get_mp_context().set_forkserver_preload(preloaded)
        with (
            distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client


@pytest.fixture
def client(connection):
    connection.wait_for_workers(2, timeout=300)  # One that was killed is restarted.
    return connection


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return save(tmp_path_factory.mktemp("photos"), 700)


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_the_command_builds_on_the_workers(client, photos, tmp_path):
    folder, before = os.path.dirname(os.path.dirname(photos[0][0])), tasks_done(client)
    command = ["pool", "build", folder, "--descriptor", "color"]
    assert main([*command, str(tmp_path / "there"), "--scheduler", client.scheduler.address]) == 0
    assert tasks_done(client) >= before + 6
    assert main([*command, str(tmp_path / "here")]) == 0
    assert sv.BackgroundPool.open(tmp_path / "there") == sv.BackgroundPool.open(tmp_path / "here")


def test_the_command_indexes_on_the_workers(client, photos, tmp_path):
    folder, before = os.path.dirname(os.path.dirname(photos[0][0])), tasks_done(client)
    command = ["index", folder, "--method", "color"]
    assert main([*command, str(tmp_path / "there"), "--scheduler", client.scheduler.address]) == 0
    assert tasks_done(client) >= before + 6
    assert main([*command, str(tmp_path / "here")]) == 0
    there, here = (sv.ImageIndex.open(tmp_path / name) for name in ("there", "here"))
    assert_array_equal(there.search(photos[0][:3], 700), here.search(photos[0][:3], 700))


def test_a_grid_search_describes_the_pool_once(client, photos, tmp_path):
    pool = sv.BackgroundPool.build(*photos, extractor=Thumbnail(), path=tmp_path / "pool")
    log = str(tmp_path / "log")
    grid = {"extractor": [Thumbnail(2, log)], "n_neighbors": [5, 50], "algorithm": ["shortlist"]}
    search = GridSearchCV(sv.ImageNetDistance(pool), grid, cv=sv.ClassDisjointKFold(2), refit=False)
    with parallel_config(backend="dask"):
        there = search.fit(*pictures(16, 1)).cv_results_["mean_test_score"]
    assert os.getpid() not in logged(log)
    assert len(pool) < len(logged(log)) < 2 * len(pool)
    assert_allclose(there, search.fit(*pictures(16, 1)).cv_results_["mean_test_score"])


def test_a_build_survives_a_killed_worker(client, photos, tmp_path):
    (tmp_path / "fuse").touch()
    extractor = Thumbnail(log=str(tmp_path / "log"), fuse=str(tmp_path / "fuse"))
    with parallel_config(backend="dask"):
        pool = sv.BackgroundPool.build(*photos, extractor=extractor, path=tmp_path / "pool")
    assert not (tmp_path / "fuse").exists()
    assert os.getpid() not in logged(extractor.log)
    assert_array_equal(rows_of(pool), Thumbnail().transform(photos[0]))


def die_at_second_read(fuse):
    """Runs on each worker. The first to read a second shard removes the fuse and dies."""
    from sklearn_semvis.store import StoredShard

    read, calls = StoredShard.read, []

    def deadly(shard):
        calls.append(shard)
        if len(calls) > 1:
            try:
                os.unlink(fuse)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        return read(shard)

    StoredShard.read = deadly


@pytest.mark.parametrize("algorithm", ["exact", "shortlist"])
def test_search_gives_the_same_neighbours_with_a_killed_worker(client, tmp_path, algorithm):
    rng = np.random.default_rng(0)
    X = rng.random((40_200, 6)) @ rng.random((6, 128))
    pool = sv.BackgroundPool.from_features(
        X[200:], np.arange(40_000) % 9, path=tmp_path / "pool", shard_size=5000
    )
    expected = pool.kneighbors(X[:200], 10, algorithm=algorithm)
    (tmp_path / "fuse").touch()
    client.run(die_at_second_read, str(tmp_path / "fuse"))
    with parallel_config(backend="dask"):
        distances, indices = pool.kneighbors(X[:200], 10, algorithm=algorithm)
    assert not (tmp_path / "fuse").exists()
    assert_array_equal(indices, expected[1])
    assert_allclose(distances, expected[0], rtol=1e-5)


def test_a_damaged_shard_is_named_on_a_cluster_too(client, tmp_path):
    X = np.random.default_rng(0).random((4000, 128))
    pool = sv.BackgroundPool.from_features(X, np.arange(4000) % 9, path=tmp_path, shard_size=2000)
    file = next(tmp_path.glob("shards/*.npy"))
    file.unlink()
    with parallel_config(backend="dask"), pytest.raises(OSError, match=file.name):
        pool.kneighbors(X[:200], 10, check=False)


def test_images_that_only_a_worker_cannot_read_are_not_skipped(client, photos, tmp_path):
    def hide(file):
        """On a worker, this file is missing."""
        from sklearn_semvis.store import _writing

        read = _writing.read_once
        _writing.read_once = lambda image: read(image + ".absent" * (image == file))

    hidden = shutil.copy(photos[0][0], str(tmp_path / "hidden.png"))
    client.run(hide, hidden)
    with parallel_config(backend="dask"), pytest.raises(OSError, match="same files at the same"):
        sv.BackgroundPool.build([hidden, *photos[0][1:40]], photos[1][:40], extractor=Thumbnail())
