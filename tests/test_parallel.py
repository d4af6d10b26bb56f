import itertools
import os
import threading

import pytest
from joblib import parallel_config
from sklearn import config_context, get_config
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_semvis._parallel import parallel_map, row_blocks


def blas_threads(_=None):
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


def test_results_come_in_order_and_items_are_drawn_lazily():
    items = itertools.count()
    assert list(itertools.islice(parallel_map(str, items, n_jobs=2), 3)) == ["0", "1", "2"]
    assert next(items) < 10


def test_parallel_config_sets_the_number_of_threads():
    meeting = threading.Barrier(3, timeout=60)
    with parallel_config(n_jobs=3):
        assert sorted(parallel_map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


def test_an_error_arrives_and_leaves_no_thread():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda n: 1 / n, range(-3, 50), n_jobs=2))
    assert threading.active_count() <= before


def test_workers_see_the_callers_sklearn_config():
    with config_context(working_memory=1):
        seen = set(parallel_map(lambda _: get_config()["working_memory"], range(4), n_jobs=2))
        assert row_blocks(5, 2**19) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert seen == {1}


def test_blas_is_limited_until_the_last_overlapping_map_ends():
    if not blas_threads():
        pytest.skip("this BLAS has no thread limit")
    with threadpool_limits(2, user_api="blas"):
        first, second = (parallel_map(blas_threads, range(9), n_jobs=2) for _ in range(2))
        assert next(first) == next(second) == {1}
        list(first)
        assert blas_threads() == {1}
        list(second)
        assert blas_threads() == {2}


def test_only_remote_maps_leave_the_process():
    with parallel_config(backend="loky", n_jobs=2):
        assert set(parallel_map(lambda _: os.getpid(), range(2))) == {os.getpid()}
        assert os.getpid() not in parallel_map(lambda _: os.getpid(), range(2), remote=True)
