"""The one place where work is spread over threads or a joblib backend, and its progress shown.

A quick command cannot wait for joblib and scikit-learn to be imported. Until they are, nothing can
have been configured in them, and their defaults hold.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import lru_cache
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import ThreadpoolController

if TYPE_CHECKING:
    from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKING_MEMORY_MB = 1024  # scikit-learn's default.
_LIMITING_BLAS = RLock()
# The number of our own workers, this one among them, that run at the same time.
_N_SHARING = ContextVar("n_sharing", default=1)
_PACE: dict[str, Any] = {}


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
    n = n_workers(n_jobs)
    running: AbstractContextManager[Iterable[Result]]
    if n == 1 or total in (0, 1):
        running = nullcontext(map(function, items))
    elif not is_distributed():
        running = _on_threads(function, items, n)
    elif remote:
        from sklearn.utils.parallel import Parallel, delayed

        parallel = Parallel(n, return_as="generator", batch_size=1)
        running = nullcontext(parallel(delayed(function)(item) for item in items))
    else:  # A cluster's cores are not this machine's.
        running = _on_threads(function, items, min(n, os.cpu_count() or 1))
    collected: list[Result] = []
    with running as results:
        if progress:
            results = progress_bar(results, progress, shown=True, total=total)
        for result in results:
            (consume or collected.append)(result)
    return collected


def map_in_batches(
    function: Callable[[Item], Result], items: Sequence[Item], **options: Any
) -> list[Result]:
    """`parallel_map` for calls so short that a task for each would not pay."""
    batches = [items[block] for block in row_blocks(len(items), 1, max_rows=32)]
    results = parallel_map(lambda batch: list(map(function, batch)), batches, **options)
    return [result for batch in results for result in batch]


def n_workers(n_jobs: int | None) -> int:
    """The number of workers that ``n_jobs`` stands for, as in scikit-learn."""
    # Dask's backend would answer even n_jobs=1 with the size of its cluster.
    if n_jobs == 1 or ("joblib" not in sys.modules and (n_jobs is None or n_jobs > 0)):
        return n_jobs or 1
    from joblib import effective_n_jobs

    return effective_n_jobs(n_jobs)


def is_distributed() -> bool:
    """Whether the active joblib backend has other processes, as Dask does, for remote work."""
    if "joblib" not in sys.modules:
        return False
    from joblib.parallel import get_active_backend

    return not getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False)


def without_subtasks() -> AbstractContextManager[object]:
    """Keep a Dask task's work on its own worker while it holds a lock.

    Tasks that wait for the lock may fill every worker, and then subtasks would never run.
    """
    with suppress(KeyError, ValueError):
        sys.modules["distributed"].get_worker()
        from joblib import parallel_config

        return parallel_config(backend="threading", n_jobs=1)
    return nullcontext()


def row_blocks(n_rows: int, row_bytes: int, *, max_rows: int | None = None) -> list[slice]:
    """Slices that cover ``n_rows``, each within scikit-learn's ``working_memory``."""
    megabytes = _sklearn_config().get("working_memory", _WORKING_MEMORY_MB)
    fitting = max(1, int(megabytes * 2**20) // max(1, row_bytes))
    step = min(fitting, max_rows or fitting)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def available_threads() -> int:
    """As many threads as BLAS may use now: every core, unless other workers have their share."""
    from joblib import cpu_count

    if limits := _limits("blas"):
        return min(cpu_count(), *limits)
    # threadpoolctl cannot see Apple's Accelerate. joblib and Dask limit their workers by these
    # variables, and `threadpool_limits` still reaches OpenMP.
    given = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
    allowed = min([cpu_count(), *_limits("openmp"), *map(int, filter(str.isdecimal, given))])
    return max(1, allowed // _N_SHARING.get())


def one_blas_thread() -> Any:
    """Keep BLAS to one thread, in a block or in a decorated function.

    Its rounding changes with the number of threads, which matters where a near tie decides a
    result. Its idle threads also spin for 0.1 s after a product, which slows `parallel_map`.
    """
    return _blas_shared_among(2**31)


def progress_bar(items: Any, title: str, *, shown: bool, **options: Any) -> "tqdm[Any]":
    """A tqdm bar on standard error, which vanishes when it is done."""
    from tqdm.auto import tqdm

    return tqdm(items, title, leave=False, disable=not shown, **(_PACE | options))


@contextmanager
def paced_for_a_log() -> Iterator[None]:
    """Show only slow steps, and seldom: a file keeps every redrawing of a bar."""
    _PACE.update(delay=3, mininterval=3)
    try:
        yield
    finally:
        _PACE.clear()


def _sklearn_config() -> dict[str, Any]:
    if "sklearn" not in sys.modules:
        return {}
    from sklearn import get_config

    return get_config()


@contextmanager
def _on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Iterator[Result]]:
    """Map on our own threads: joblib polls for results every 10 ms, longer than many jobs take.

    The threads end with the call, so a later fork inherits none. They see the caller's
    configuration of scikit-learn, and its context variables.
    """
    config = _sklearn_config()
    executor = ThreadPoolExecutor(
        n_threads, initializer=lambda: config and sys.modules["sklearn"].set_config(**config)
    )

    def results() -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(executor.submit(copy_context().run, function, item))
            if len(pending) > 2 * n_threads:  # Bounds the items and results held.
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    with _blas_shared_among(n_threads):
        try:
            yield results()
        finally:
            executor.shutdown(cancel_futures=True)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding them is slow, so it is repeated only after an import, which may have loaded one."""
    return ThreadpoolController()


def _limits(user_api: str) -> list[int]:
    pools = _thread_pools(len(sys.modules)).select(user_api=user_api)
    return [library["num_threads"] for library in pools.info()]


@contextmanager
def _blas_shared_among(n_threads: int) -> Iterator[None]:
    """Keep BLAS from starting a thread per core inside each of our threads.

    OpenBLAS has one limit for the process, and threadpoolctl lets only the thread that set it
    restore it. So while one thread holds a limit, the others leave it as it is.
    """
    with ExitStack() as undo:
        undo.callback(_N_SHARING.reset, _N_SHARING.set(_N_SHARING.get() * n_threads))
        if _LIMITING_BLAS.acquire(blocking=False):
            undo.callback(_LIMITING_BLAS.release)
            share = max(1, min(_limits("blas"), default=1) // n_threads)
            blas = _thread_pools(len(sys.modules)).select(user_api="blas")
            undo.enter_context(blas.limit(limits=share))
        yield
