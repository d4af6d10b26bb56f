"""The one place where work is spread over threads, or over the workers of a joblib backend."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import RLock
from typing import Any, TypeVar

from joblib import cpu_count, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from ._progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LIMITING_BLAS = RLock()


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    n_jobs: int | None = None,
    remote: bool = False,
    progress: str | None = None,
    consume: Callable[[Result], object] | None = None,
) -> list[Result]:
    """The list of ``function(item)`` for each item, in order.

    By default the calls run on threads of this process, so they may write into shared arrays.
    With ``remote``, the active joblib backend (such as Dask) may take them: ``function`` must then
    pickle cheaply and return its result. ``progress`` is the title of a progress bar. To bound
    memory, ``consume`` takes each result in the calling thread, and the list stays empty.
    """
    total = len(items) if isinstance(items, Sized) else None
    # Resolved here, because a preference for threads makes joblib ignore parallel_config(n_jobs).
    n_workers = effective_n_jobs(n_jobs)
    running: AbstractContextManager[Iterable[Result]]
    if n_workers == 1 or total in (0, 1):
        running = nullcontext(map(function, items))
    elif not is_distributed():
        running = _on_threads(function, items, n_workers)
    elif remote:
        parallel = Parallel(n_workers, return_as="generator", batch_size=1)
        running = nullcontext(parallel(delayed(function)(item) for item in items))
    else:  # A cluster's cores are not this machine's.
        running = _on_threads(function, items, min(n_workers, os.cpu_count() or 1))
    collected: list[Result] = []
    with running as results:
        if progress:
            results = progress_bar(results, progress, shown=True, total=total)
        for result in results:
            (consume or collected.append)(result)
    return collected


def is_distributed() -> bool:
    """Whether the active joblib backend has other processes, as Dask does, for remote work."""
    return not getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False)


def row_blocks(n_rows: int, row_bytes: int, *, max_rows: int | None = None) -> list[slice]:
    """Slices that cover ``n_rows``, each within scikit-learn's ``working_memory``."""
    fitting = max(1, int(get_config()["working_memory"] * 2**20) // max(1, row_bytes))
    step = min(fitting, max_rows or fitting)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def available_threads() -> int:
    """As many threads as BLAS may use now: every core, unless other workers have their share."""
    return min([cpu_count(), *(library["num_threads"] for library in _blas_libraries().info())])


def one_blas_thread() -> Any:
    """Keep BLAS to one thread, in a block or in a decorated function.

    Its rounding changes with the number of threads, which matters where a near tie decides a
    result. Its idle threads also spin for 0.1 s after a product, which slows `parallel_map`.
    """
    return _blas_shared_among(2**31)


@contextmanager
def _on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_workers: int
) -> Iterator[Iterator[Result]]:
    """Not joblib's own threads: it polls for results every 10 ms, longer than many jobs take.

    The threads end with the call, so a later fork inherits none.
    """
    config = get_config()
    executor = ThreadPoolExecutor(n_workers, initializer=lambda: set_config(**config))

    def results() -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > 2 * n_workers:  # Bounds the items and results held.
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    with _blas_shared_among(n_workers):
        try:
            yield results()
        finally:
            executor.shutdown(cancel_futures=True)


@cache
def _blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _blas_shared_among(n_workers: int) -> Iterator[None]:
    """Keep BLAS from starting a thread per core inside each of our threads.

    OpenBLAS has one limit for the process, and threadpoolctl lets only the thread that set it
    restore it. So while one thread holds a limit, the others leave it as it is.
    """
    if not _LIMITING_BLAS.acquire(blocking=False):
        yield
        return
    try:
        blas = _blas_libraries()
        allowed = min((library["num_threads"] for library in blas.info()), default=1)
        with blas.limit(limits=max(1, allowed // n_workers)):
            yield
    finally:
        _LIMITING_BLAS.release()
