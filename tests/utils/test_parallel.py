import os
import threading

import pytest
from joblib import parallel_config
from sklearn import config_context, get_config
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_semvis._utils import parallel_map, row_blocks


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
