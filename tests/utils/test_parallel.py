import os
import subprocess
import sys
import threading

import pytest
from joblib import parallel_config
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from sklearn_semvis._utils import (
    _parallel,
    available_threads,
    one_blas_thread,
    parallel_map,
    row_blocks,
)


def blas_threads(_=None):
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


def test_results_come_in_order_and_items_are_drawn_as_they_are_consumed():
    drawn, seen = [], []
    items = (drawn.append(n) or n for n in range(50))
    parallel_map(str, items, n_jobs=2, consume=lambda text: seen.append((text, len(drawn))))
    assert [text for text, _ in seen] == list(map(str, range(50)))
    assert all(n_drawn < int(text) + 10 for text, n_drawn in seen)


def test_parallel_config_sets_the_number_of_threads():
    meeting = threading.Barrier(3, timeout=60)
    with parallel_config(n_jobs=3):
        assert sorted(parallel_map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


def test_an_error_arrives_and_leaves_no_thread():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, range(-3, 50), n_jobs=2)
    assert threading.active_count() <= before


def test_workers_see_the_callers_sklearn_config():
    with config_context(working_memory=1):
        seen = set(parallel_map(lambda _: get_config()["working_memory"], range(4), n_jobs=2))
        assert row_blocks(5, 2**19) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert seen == {1}


@pytest.fixture
def two_blas_threads():
    if not blas_threads():
        pytest.skip("this BLAS has no thread limit")
    with threadpool_limits(2, user_api="blas"):
        yield


def test_blas_is_limited_until_the_last_overlapping_task_ends(two_blas_threads):
    def nested(_):
        return [*parallel_map(blas_threads, range(3), n_jobs=2), blas_threads()]

    assert parallel_map(nested, range(4), n_jobs=2) == [[{1}] * 4] * 4
    assert blas_threads() == {2}


def test_blas_gets_its_threads_back_after_an_error(two_blas_threads):
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, range(-3, 50), n_jobs=2)
    assert blas_threads() == {2}

    with pytest.raises(ZeroDivisionError) as failure:  # Its traceback keeps the frames alive.
        parallel_map(abs, range(50), n_jobs=2, consume=lambda n: 1 / n)
    assert failure.tb and blas_threads() == {2}


def test_maps_in_two_threads_leave_blas_as_it_was():
    before, entered, finished = blas_threads(), threading.Event(), threading.Event()

    def outlast(_):
        entered.set()
        finished.wait(60)

    other = threading.Thread(target=lambda: parallel_map(outlast, range(2), n_jobs=2))
    parallel_map(lambda n: entered.wait(60) if n else other.start(), range(2), n_jobs=2)
    finished.set()
    other.join()
    assert blas_threads() == before


def test_only_remote_maps_leave_the_process():
    with parallel_config(backend="loky", n_jobs=2):
        assert set(parallel_map(lambda _: os.getpid(), range(2))) == {os.getpid()}
        assert os.getpid() not in parallel_map(lambda _: os.getpid(), range(2), remote=True)


def test_limits_hold_with_a_blas_that_threadpoolctl_cannot_see(monkeypatch):
    nothing = ThreadpoolController().select(user_api="none")
    monkeypatch.setattr(_parallel, "_thread_pools", lambda n_modules: nothing)
    monkeypatch.setattr("joblib.cpu_count", lambda: 12)
    for name in "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    assert parallel_map(lambda _: available_threads(), range(3), n_jobs=3) == [4] * 3
    with one_blas_thread():
        assert available_threads() == 1
    assert available_threads() == 12
    for name, limit in ("OMP_NUM_THREADS", 5), ("VECLIB_MAXIMUM_THREADS", 3):
        monkeypatch.setenv(name, str(limit))
        assert available_threads() == limit
    monkeypatch.setattr(_parallel, "_limits", lambda user_api: [2] * (user_api == "openmp"))
    assert available_threads() == 2


def test_reading_and_caching_import_no_slow_library(tmp_path):
    code = """
import sys
import numpy as np
from PIL import Image
from sklearn_semvis import _utils, images
from sklearn_semvis.descriptors import cached_rows

Image.new("RGB", (8, 8)).save(sys.argv[1])
pixels = lambda batch: [images.read_image(image).ravel() for image in batch]
with _utils.one_blas_thread():
    cached_rows(("job",), images.image_array([sys.argv[1], np.eye(8)]), pixels, n_jobs=2)
_utils.Cache().arrays(("a",), dict), _utils.unfreeze, _utils.unit_rows, _utils.check_number
assert _utils.row_blocks(3, 2**29) == [slice(0, 2), slice(2, 3)]
assert not {"sklearn", "joblib", "scipy", "numba", "tqdm"} & set(sys.modules)

from threadpoolctl import threadpool_info
import scipy.linalg  # It brings a BLAS of its own.
with _utils.one_blas_thread():
    assert all(pool["num_threads"] == 1 for pool in threadpool_info())
"""
    environment = os.environ | {"SEMVIS_CACHE": str(tmp_path), "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.jpg"], env=environment, check=True)
