"""The one place where work is spread over threads, or over the workers of a joblib backend."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from ._progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

_ALL = sys.maxsize  # So many workers that each gets one BLAS thread.


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    n_jobs: int | None = None,
    remote: bool = False,
    progress: str | None = None,
) -> Iterator[Result]:
    """Yield ``function(item)`` for each item, in order.

    By default the calls run on threads of this process, so they may write into shared arrays.
    With ``remote``, the active joblib backend (such as Dask) may take them: ``function`` must then
    pickle cheaply and return its result. ``progress`` is the title of a progress bar.
    """
    total = len(items) if isinstance(items, Sized) else None
    # Resolved here, because a preference for threads makes joblib ignore parallel_config(n_jobs).
    n_workers = effective_n_jobs(n_jobs)
    results: Iterable[Result]
    if n_workers == 1 or total in (0, 1):
        results = map(function, items)
    elif getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False):
        results = _on_threads(function, items, n_workers)
    elif remote:
        parallel = Parallel(n_workers, return_as="generator", batch_size=1)
        results = parallel(delayed(function)(item) for item in items)
    else:  # A cluster's cores are not this machine's.
        results = _on_threads(function, items, min(n_workers, os.cpu_count() or 1))
    return iter(progress_bar(results, progress, shown=True, total=total) if progress else results)


def row_blocks(n_rows: int, row_bytes: int, *, max_rows: int | None = None) -> list[slice]:
    """Slices that cover ``n_rows``, each within scikit-learn's ``working_memory``."""
    fitting = max(1, int(get_config()["working_memory"] * 2**20) // max(1, row_bytes))
    step = min(fitting, max_rows or fitting)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def _on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_workers: int
) -> Iterator[Result]:
    """Not joblib's own threads: it polls for results every 10 ms, longer than many jobs take.

    The threads end with the call, so a later fork inherits none.
    """
    config = get_config()
    executor = ThreadPoolExecutor(n_workers, initializer=lambda: set_config(**config))
    pending: deque[Future[Result]] = deque()
    with _BLAS.shared_among(n_workers):
        try:
            for item in items:
                pending.append(executor.submit(function, item))
                if len(pending) > 2 * n_workers:  # Bounds the items and results held.
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            executor.shutdown(cancel_futures=True)


@cache
def _blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasThreads:
    """Keeps BLAS from starting a thread per core inside each of our threads.

    Its limit is global, so among overlapping maps the first sets it and the last restores it.
    """

    def __init__(self) -> None:
        self._lock, self._n_maps, self._limit, self._restore = Lock(), 0, 1, ExitStack()

    @contextmanager
    def shared_among(self, n_workers: int) -> Iterator[None]:
        with self._lock:
            if not self._n_maps or (n_workers == _ALL and self._limit > 1):
                blas = _blas_libraries()
                allowed = min((library["num_threads"] for library in blas.info()), default=1)
                self._limit = max(1, allowed // n_workers)
                self._restore.enter_context(blas.limit(limits=self._limit))
            self._n_maps += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_maps -= 1
                if not self._n_maps:
                    self._restore.close()


_BLAS = _BlasThreads()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread, in a block or in a decorated function.

    Its rounding changes with the number of threads, which matters where a result hangs on a near
    tie. And after a small product, its threads would spin on for 0.1 s against those of a map.
    """
    with _BLAS.shared_among(_ALL):
        yield
