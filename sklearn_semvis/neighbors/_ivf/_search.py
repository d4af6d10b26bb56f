"""The search by inverted file: each part of a store is searched by itself, and kept ready."""

import os
from functools import cache, partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs

from ..._utils import is_distributed, memory_map, parallel_map, read_only
from ...pairwise import METRICS
from .._exact import exact_search
from .._rows import Rows, memory_of
from .._tasks import Run, parts, run_tasks
from ._build import open_part
from ._scan import GAVE_UP, search_cells

_MAX_COUNT = 1024  # A query keeps its neighbours in order as it goes, which is slow for more.


class _Ready(NamedTuple):
    """The last arguments of `search_cells`, and what they point into."""

    arguments: tuple[Any, ...]
    rows: tuple[np.ndarray, ...]
    files: list[tuple[str, int, int]]

    def is_current(self) -> bool:
        """Whether no mapped file has changed since it was checked, by one system call for each."""
        try:
            return all(_status(file[0]) == file for file in self.files)
        except OSError:
            return False


def _status(path: str) -> tuple[str, int, int]:
    status = os.stat(path)
    return path, status.st_mtime_ns, status.st_ctime_ns


def has_cells(store: Rows) -> bool:
    """Cells are Euclidean, and L1 departs too far from that for them to keep the recall."""
    return store.metric != "l1"


def ivf_search(store: Rows, X: np.ndarray, count: int, run: Run, recall: float) -> np.ndarray:
    """The sorted keys of each query's ``count`` nearest rows, but for a rare miss."""
    if count > _MAX_COUNT or not has_cells(store):
        return exact_search(store, X, count, run)
    prepare_ivf(store, run)
    search = partial(_search_part, margin=_margin(recall))
    rows = 64 if len(X) <= 64 else min(max(64, -(-len(X) // effective_n_jobs(run.n_jobs))), 512)
    keys = run_tasks(
        search, store, (X,), count, block_rows=rows, cost_per_pair=1, run=run, cut=False
    )
    if GAVE_UP in keys[:, 0].tolist():
        unsure = keys[:, 0] == GAVE_UP
        keys[unsure] = exact_search(store, X[unsure], count, run)
    return keys


def prepare_ivf(store: Rows, run: Run) -> None:
    """Build what is not in the cache yet, with every worker."""
    if memory_of(store).find("has inverted files"):
        return
    spans, title = parts(len(store)), run.progress and "Indexing the rows"
    # Threads share the work on one part, so that only one is in memory. A cluster takes many.
    is_remote = store.root is not None and is_distributed()
    build = partial(_store_part, store, 1 if is_remote else run.n_jobs)
    parallel_map(build, spans, n_jobs=run.n_jobs if is_remote else 1, remote=True, progress=title)
    memory_of(store).keep("has inverted files", True)


def _store_part(store: Rows, n_jobs: int | None, span: range) -> None:
    open_part(store, span, n_jobs)  # It stays in the cache, and is not sent back.


@cache
def _margin(recall: float) -> float:
    """In standard deviations. The offset was measured on patch tokens and on GIST."""
    return NormalDist().inv_cdf(recall) * 1.25 + 0.6


def _search_part(store: Rows, span: range, count: int, X: np.ndarray, margin: float) -> np.ndarray:
    memory, key = memory_of(store), span.start
    ready = memory.find(key)
    if ready is None or not ready.is_current():
        memory.keep(key, ready := _make_ready(store, span))
    return search_cells(read_only(X), count, margin, *ready.arguments)


def _make_ready(store: Rows, span: range) -> _Ready:
    projection, cells = open_part(store, span, None)
    starts, rows = zip(*store.read(span), strict=True)
    addresses = [run.ctypes.data for run in rows]
    shards = np.column_stack([[*starts, span.stop], [*addresses, 0]])
    arguments = METRICS.index(store.metric), tuple(projection), tuple(cells), shards, rows[0][:1]
    maps = map(memory_map, [*projection, *cells, *rows])
    return _Ready(arguments, rows, [_status(str(m.filename)) for m in maps if m is not None])
