"""The index of one part of the rows: their codes, grouped into cells (Jégou et al., 2011).

It is built on first use, kept in the rows' cache, and held ready between searches.
"""

import math
import os
from functools import lru_cache, partial
from threading import get_ident
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .. import _utils
from .._utils import LINE, Arrays, MemoryCache, parallel_map, read_only, row_blocks, sample_rows
from ..pairwise import METRICS
from . import _scan
from ._codes import NORMS, NUMBERS, Projection, empty_panels, empty_projected, encode, project
from ._rows import Rows
from ._scan import JOB, LIMIT, MAX_CELLS, PRODUCTS, REACH

_CELL_ROWS, _ROUNDS = 64, 5  # The rows for each cell, and the iterations of k-means.
# The variance that codes add to a score, times their width, over that score and the cell's radius.
_ROUNDING = 0.045
_NO_MASK, _NO_GROUPS = read_only(np.empty(0, bool)), (np.empty(0, np.int32),) * 2
_OPEN_PARTS: WeakKeyDictionary[Rows, MemoryCache] = WeakKeyDictionary()


class InvertedFile:
    """The codes of the rows in ``span``, in cells.

    Cell c has the panels from ``starts[c]`` on. Its radius is its rows' mean score for its centre.
    """

    def __init__(self, rows: Rows, span: range, n_jobs: int | None, n_cells: int) -> None:
        n_cells = min(n_cells, MAX_CELLS, 1 + len(span) // _CELL_ROWS)
        build = partial(_build, rows, span, n_jobs, n_cells)
        stored = rows.cached("inverted file", span, build)
        stored = stored if _is_well_formed(stored, len(span), rows.n_features) else build()
        arrays = {name: read_only(array) for name, array in stored.items()}
        projection = tuple(arrays[name] for name in Projection._fields)
        cells = (arrays[name] for name in ("centres", "radii", "starts", "panels"))
        self._index = METRICS.index(rows.metric), projection, *cells
        self._sizes = len(arrays["radii"]), len(arrays["basis"]), rows.n_features
        self._errors = float(arrays["constants"][2]), _ROUNDING / len(arrays["basis"])
        # The kernel reads a row at its address, since the runs are separate arrays.
        firsts, self._held = zip(*rows.read(span), strict=True)
        addresses = [run.ctypes.data for run in self._held]
        self._runs = (np.array([*firsts, span.stop]), np.array(addresses)), read_only(self._held[0])
        maps = map(_utils.memory_map, [*stored.values(), *self._held])
        self._files = [_status(str(mapped.filename)) for mapped in maps if mapped is not None]
        self.nbytes = 2**21 * len(self._files)  # So that a cache holds few file descriptors.

    def is_current(self) -> bool:
        """Whether no mapped file has changed since it was checked, by one system call for each."""
        try:
            return [_status(file[0]) for file in self._files] == self._files
        except OSError:
            return False

    def search(
        self,
        X: np.ndarray,
        count: int,
        room: int,
        recall: float,
        every_cell: bool = False,
        among: np.ndarray | None = None,
        max_cells: int = MAX_CELLS,
        groups: tuple[np.ndarray, ...] = _NO_GROUPS,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Each query's keys in no order, and any queries that need over ``room`` candidates.

        ``groups`` numbers the rows and the queries. A query finds no row of its own group. This
        thread's next search may overwrite the keys.
        """
        # A higher recall starts with more cells, since rare misses are the least foreseeable.
        min_cells = MAX_CELLS if every_cell else int(4 * math.log10(1 - recall) ** 2 + 0.5)
        rule = count, 1.0 - recall, *self._errors, min_cells, max_cells
        # Unless they are large, the arrays are kept: fresh ones would take a tenth of the time.
        is_small = len(X) * room <= 2**17 and len(X) * self._sizes[0] <= 2**20
        make = _buffers if is_small else _buffers.__wrapped__
        writable, queries, keys, buffers = make(len(X), room, *self._sizes, get_ident())
        writable[:], (_, _, found, work) = X, buffers
        allowed = _NO_MASK if among is None else read_only(among), *groups
        _scan.scan_cells(queries, self._index, allowed, rule, buffers)
        rows = self._index[0], queries, *self._runs
        width, n_unsure = _scan.measure_candidates(rows, rule, found, work, keys)
        unsure = np.flatnonzero(found[2][:, LIMIT] > found[2][:, REACH]) if n_unsure else None
        return keys[:, :width], unsure


@lru_cache(8)
def _buffers(n: int, room: int, n_cells: int, width: int, n_features: int, thread: int) -> Any:
    """What the kernels write to, in a search of n queries on one thread."""
    scores = np.empty((n, room + 2 * LINE), np.float32)
    found = scores, np.empty(scores.shape, np.uint32), np.empty((n, PRODUCTS + 1))
    # A round's work: each query's scores and numbers, where they end, and room to sort them.
    size = max(n * n_cells + LINE, scores.size)
    lists, ends = (np.empty(size, np.float32), np.empty(size, np.uint32)), np.zeros(n + 1, int)
    work = lists, ends, np.empty(size, np.uint32), np.empty(size, JOB)
    cell_scores = np.empty((n, n_cells), np.float32), np.empty((n, n_cells // LINE), np.float32)
    X = _utils.aligned_empty((n, n_features), np.dtype(np.float32))  # Each is read many times.
    buffers = empty_projected(n, width, n_features), cell_scores, found, work
    return X, read_only(X), np.empty(scores.shape, np.int64), buffers


def _is_well_formed(stored: Arrays, n_rows: int, n_features: int) -> bool:
    """Check a cached index, which may come from elsewhere, since the kernels check no bounds."""
    starts, panels, n_cells = stored["starts"], stored["panels"], len(stored["centres"]) * LINE
    width = len(stored["residual_axis"])
    shapes = {
        "centre": (n_features,),
        "basis": (width, n_features),
        "constants": (4,),
        "centres": (n_cells // LINE, width // 8 + 3, LINE),
        "radii": (n_cells,),
        "starts": (n_cells + 1,),
        "panels": (starts[-1], width // 8 + 3, LINE),
    }
    return (
        all(stored[name].shape == shape for name, shape in shapes.items())
        and panels.dtype == stored["centres"].dtype == np.uint32
        and width % LINE == starts[0] == 0 <= np.diff(starts).min()
        and n_cells <= MAX_CELLS
        and panels[:, NUMBERS].max() < n_rows
    )


def _status(path: str) -> tuple[str, int, int]:
    status = os.stat(path)
    return path, status.st_mtime_ns, status.st_ctime_ns


def open_part(rows: Rows, span: range, n_jobs: int | None = None) -> InvertedFile:
    parts = _OPEN_PARTS.get(rows) or _OPEN_PARTS.setdefault(rows, MemoryCache())
    part = parts.find(span)
    if part is None or not part.is_current():
        parts.keep(span, part := InvertedFile(rows, span, n_jobs, MAX_CELLS))
    return part


def build_parts(rows: Rows, spans: list[range], n_jobs: int | None, verbose: bool) -> None:
    """Build what is not in the cache yet, with every worker."""
    if rows not in _OPEN_PARTS:
        # Threads share the work on one part, so that only one is in memory. A cluster takes many.
        inner, outer = (1, n_jobs) if rows.root and _utils.is_distributed() else (n_jobs, 1)
        build, title = partial(_store_part, rows, inner), "Indexing" if verbose else None
        parallel_map(build, spans, n_jobs=outer, remote=True, progress=title)
        _OPEN_PARTS.setdefault(rows, MemoryCache())


def _store_part(rows: Rows, n_jobs: int | None, span: range) -> None:
    open_part(rows, span, n_jobs)  # It stays in the cache, and is not sent back.


@_utils.one_blas_thread()  # Or its rounding would change the cells with the number of threads.
def _build(rows: Rows, span: range, n_jobs: int | None, n_cells: int) -> Arrays:
    def project_block(block: slice) -> None:
        scratch = empty_projected(0, width, rows.n_features)[2:]
        for start, run in rows.read(span[block]):
            here, X = np.s_[start - span.start :], read_only(run.astype(np.float32, copy=False))
            project(metric, False, X, tuple(projection), (vectors[here], terms[here], *scratch))
        rows.release(span[block])

    def assign(centres: np.ndarray, block: slice) -> None:
        minima = np.empty((block.stop - block.start, len(centres)), np.float32)
        scores = np.empty((len(minima), len(centres) * LINE), np.float32)
        _scan.score_centres(vectors[block], terms[block], read_only(centres), scores, minima)
        cells[block], own_scores[block] = scores.argmin(axis=1), minima.min(axis=1)

    def assign_all(means: np.ndarray) -> np.ndarray:
        centres = empty_panels(-(-len(means) // LINE), width)
        encode(means, np.zeros_like(means), np.arange(len(means)), centres)
        parallel_map(partial(assign, centres), row_blocks(n_rows, 1, max_rows=256), n_jobs=n_jobs)
        return centres

    def divide(n_in_all: int, cell: int) -> np.ndarray:
        members, seed = np.flatnonzero(cells == cell), np.random.RandomState(0)
        count = max(1, len(members) * n_in_all // n_rows)
        some = members[sample_rows(len(members), _CELL_ROWS * count)]
        points = vectors[some] * terms[some, 1:2]
        return _utils.kmeans(points, count, max_iter=_ROUNDS, random_state=seed)

    def code(block: slice) -> None:
        numbers, places = order[block], shifts[cells[order[block]]] + np.r_[block]
        encode(vectors[numbers] * terms[numbers, 1:2], means[cells[numbers]], places, panels)
        panels[places // LINE, NUMBERS, places % LINE] = numbers

    sampled = sample_rows(len(span), min(max(2**21 // rows.n_features, 1024), 8192))
    projection = Projection.fit(rows.take(span.start + sampled), rows.metric)
    rows.release(span)
    n_rows, width, metric = len(span), len(projection.basis), METRICS.index(rows.metric)
    vectors, terms = empty_projected(n_rows, width, rows.n_features)[:2]
    parallel_map(project_block, row_blocks(n_rows, 1, max_rows=4096), n_jobs=n_jobs)

    cells, own_scores = np.zeros(n_rows, np.int16), np.empty(n_rows, np.float32)
    # k-means in two levels, whose cost grows with only the square root of the number of cells.
    for level in (n_regions := math.isqrt(n_cells) // 2 + 1), n_cells - n_regions:
        assign_all(np.vstack(parallel_map(partial(divide, level), np.unique(cells), n_jobs=n_jobs)))
    # One more iteration, across the regions' borders, spares a search a fifth of the codes.
    sizes, blocks = np.bincount(cells), row_blocks(n_rows, 1, max_rows=2**13)
    sums = sum(_utils.group_sums(vectors[b] * terms[b, 1:2], cells[b], len(sizes)) for b in blocks)
    centres = assign_all(means := (sums / sizes.clip(1)[:, None])[sizes > 0].astype(np.float32))

    sizes, order = np.bincount(cells, minlength=len(centres) * LINE), cells.argsort(kind="stable")
    centres[:, NORMS].view(np.float32)[sizes.reshape(-1, LINE) == 0] = np.inf  # Never scanned.
    # The floor keeps a cell of one row from giving a wild cosine.
    radii = np.bincount(cells, own_scores, len(sizes)) / sizes.clip(1) + np.median(own_scores) / 50
    starts = np.r_[0, np.cumsum(-(-sizes // LINE))]
    shifts, panels = starts[:-1] * LINE - (sizes.cumsum() - sizes), empty_panels(starts[-1], width)
    parallel_map(code, row_blocks(n_rows, 1, max_rows=1024), n_jobs=n_jobs)
    cell_arrays = {"centres": centres, "radii": radii.astype(np.float32), "starts": starts}
    return projection._asdict() | cell_arrays | {"panels": panels}
