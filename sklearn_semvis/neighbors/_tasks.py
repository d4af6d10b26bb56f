"""A search as independent tasks, each a block of queries against a span of the pool's rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from math import gcd
from operator import call

import numpy as np
from joblib import effective_n_jobs

from .._utils import parallel_map
from ._rows import Rows
from ._top_k import smallest

# No span crosses a multiple of this. The shortlist index has one file for each such part.
PART_ROWS = 2**18
_SMALLEST_TASK = 2**23  # In features compared. A smaller task is not worth a thread.


@dataclass(frozen=True)
class Run:
    """How to run a search. Neither field changes its result."""

    n_jobs: int | None = None
    progress: str | None = None


def parts(n_rows: int) -> list[range]:
    return [range(start, min(start + PART_ROWS, n_rows)) for start in range(0, n_rows, PART_ROWS)]


def _even_slices(length: int, n_slices: int) -> list[slice]:
    edges = [length * n // n_slices for n in range(n_slices + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges) if start < stop]


def run_tasks(
    search: Callable[..., np.ndarray],
    store: Rows,
    per_query: tuple[np.ndarray, ...],
    count: int,
    *,
    block_rows: int,
    cost_per_pair: int,
    run: Run,
    cut: bool = True,
) -> np.ndarray:
    """Merge ``search(store, span, count, *blocks of per_query)`` into each query's sorted keys.

    Without ``cut``, every span is a whole part.
    """
    n_queries, n_rows = len(per_query[0]), len(store)
    n_worthwhile = n_queries * n_rows * cost_per_pair // _SMALLEST_TASK
    if n_worthwhile < 2 and n_queries <= block_rows and n_rows <= PART_ROWS:
        keys = search(store, range(n_rows), count, *per_query)  # Planning would take as long.
        keys.sort()
        return keys
    n_workers = max(1, min(effective_n_jobs(run.n_jobs), n_worthwhile))
    blocks = _even_slices(n_queries, -(-n_queries // block_rows))
    # Few tasks are cut further, so that each worker gets an equal share.
    n_tasks = len(blocks) * max(1, len(store) // PART_ROWS)
    cuts = 1 if n_tasks >= 4 * n_workers or not cut else n_workers // gcd(n_tasks, n_workers)
    # The tasks go span by span, so that a pool larger than memory is read from disk once.
    spans = [part[piece] for part in parts(len(store)) for piece in _even_slices(len(part), cuts)]
    plan = list(product(spans, blocks))
    # The arrays are bound to the tasks, since Dask loses scattered arguments when a worker dies.
    tasks = [
        partial(search, store, span, count, *(array[block] for array in per_query))
        for span, block in plan
    ]
    best, finished = np.empty((n_queries, count), np.int64), iter(plan)

    def merge(keys: np.ndarray) -> None:
        span, block = next(finished)
        best[block] = smallest(np.hstack([best[block], keys]), count) if span.start else keys

    remote = store.root is not None
    parallel_map(call, tasks, n_jobs=n_workers, remote=remote, progress=run.progress, consume=merge)
    best.sort(axis=1)
    return best
