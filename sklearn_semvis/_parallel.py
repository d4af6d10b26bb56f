"""The one place where work is spread over threads, or over the workers of a joblib backend."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

from joblib import effective_n_jobs
from sklearn import get_config
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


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
    else:
        results = Parallel(
            n_workers,
            prefer="threads",
            require=None if remote else "sharedmem",
            return_as="generator",
        )(delayed(function)(item) for item in items)
    return iter(tqdm(results, desc=progress, total=total, leave=False) if progress else results)


def row_blocks(n_rows: int, row_bytes: int, *, max_rows: int | None = None) -> list[slice]:
    """Slices that cover ``n_rows``, each within scikit-learn's ``working_memory``."""
    fitting = max(1, int(get_config()["working_memory"] * 2**20) // max(1, row_bytes))
    step = min(fitting, max_rows or fitting)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
