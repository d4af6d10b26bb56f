"""A search as independent tasks, each a block of queries against a span of the pool's rows."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from operator import call
from typing import TYPE_CHECKING

import numpy as np
from joblib import effective_n_jobs

from .._utils import parallel_map
from ._search_keys import smallest

if TYPE_CHECKING:
    from ._handle import BackgroundPool

# No span crosses a multiple of this. The shortlist index has one file for each such part.
PART_ROWS = 2**18
_SMALLEST_TASK = 2**23  # Features compared. Less is not worth a thread.


@dataclass(frozen=True)
class Run:
    """How to run a search. Neither field changes its result."""

    n_jobs: int | None = None
    progress: str | None = None


def pieces(pool: "BackgroundPool", span: range) -> Iterator[tuple[int, np.ndarray]]:
    """The rows of ``span``, shard by shard, each run with the index of its first row."""
    first = bisect_right(pool.shards, span.start, key=lambda shard: shard.stop)
    for shard in islice(pool.shards, first, None):
        if shard.start >= span.stop:
            return
        start = max(span.start, shard.start)
        if start < shard.stop:
            yield start, shard.read()[start - shard.start : span.stop - shard.start]


def parts(n_rows: int) -> list[range]:
    return [range(start, min(start + PART_ROWS, n_rows)) for start in range(0, n_rows, PART_ROWS)]


def _split(whole: range, n_pieces: int) -> list[range]:
    edges = [whole.start + len(whole) * n // n_pieces for n in range(n_pieces + 1)]
    return [range(start, stop) for start, stop in pairwise(edges) if start < stop]


def run_tasks(
    search: Callable[..., np.ndarray],
    pool: "BackgroundPool",
    per_query: tuple[np.ndarray, ...],
    count: int,
    *,
    block_rows: int,
    cost_per_pair: int,
    run: Run,
) -> np.ndarray:
    """Merge ``search(pool, span, count, *blocks of per_query)`` into each query's sorted keys."""
    n_queries = len(per_query[0])
    worth = n_queries * len(pool) * cost_per_pair // _SMALLEST_TASK
    n_workers = max(1, min(effective_n_jobs(run.n_jobs), worth))
    blocks = _split(range(n_queries), -(-n_queries // block_rows))
    whole_parts = parts(len(pool))
    # Few tasks are cut further, so that each worker gets an equal share.
    n_tasks = len(blocks) * max(1, len(pool) // PART_ROWS)
    cuts = 1 if n_tasks >= 4 * n_workers else n_workers // np.gcd(n_tasks, n_workers)
    # Span after span, so that a pool larger than memory is read from disk once.
    plan = [
        (span, slice(block.start, block.stop))
        for part in whole_parts
        for span in _split(part, int(cuts))
        for block in blocks
    ]
    # Arrays ride inside the callables: Dask would scatter arguments, and lose them with a worker.
    tasks = [
        partial(search, pool, span, count, *(array[block] for array in per_query))
        for span, block in plan
    ]
    found: list[np.ndarray] = parallel_map(
        call, tasks, n_jobs=n_workers, remote=pool.path is not None, progress=run.progress
    )
    best = np.empty((n_queries, count), np.int64)
    for (span, block), keys in zip(plan, found, strict=True):
        best[block] = smallest(np.hstack([best[block], keys]), count) if span.start else keys
    best.sort(axis=1)
    return best
