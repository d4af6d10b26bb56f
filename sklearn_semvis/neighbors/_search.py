"""Nearest neighbours: the choice of algorithm, its tasks, and exact search.

A neighbour is an int64 key, with the bits of a float32 distance in its high half and the row's
index in its low half. Floats from zero up order like their bits, so a plain sort of keys ranks by
distance and then by index.
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from itertools import product
from math import gcd
from operator import call
from types import ModuleType
from typing import NamedTuple

import numpy as np

from .._utils import check_choice, n_workers, parallel_map, read_only, row_blocks
from ..pairwise import FEW_ROWS, METRICS, distances_from, listed_distances, tile_shape
from ._rows import Rows

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]
_Plan = list[tuple[range, slice | np.ndarray]]  # Each task's span of rows, and its queries.

SMALL_POOL = 50_000  # Below this, building an index takes longer than a typical exact search.
PART_ROWS = 2**18  # Each part of so many rows has its own index, and no task crosses its ends.
_ALGORITHMS = "auto", "exact", "ivf", "shortlist", "nndescent"
_NARROW_SHARE = 1 / 16  # A mask that allows no more of the rows is searched exactly.
_MOST_CANDIDATES = 1 / 3  # With room for a larger share of the rows, exact search is quicker.
EMPTY = np.iinfo(np.int64).max  # No neighbour. It sorts last.
_HIGH_HALVES, _LOW_HALF = np.s_[:, int(np.little_endian) :: 2], np.array(0xFFFFFFFF, np.int64)
_SMALLEST_TASK = 2**23  # In features compared. A smaller task is not worth a thread.
_MOST_INSERTED = 512  # Up to so many neighbours of one query are kept in order as they are found.
_SCREENING_ERROR = 2e-4  # Above the quick forms' worst relative error.
_SCREENING_PAYS = {"cosine": 5}  # From this many rows for each that remains. Otherwise from two.


def kneighbors(
    rows: Rows,
    X: np.ndarray,
    n_neighbors: int,
    *,
    algorithm: str = "auto",
    recall: float = 0.999,
    among: np.ndarray | None = None,
    measure: Measure | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each query's nearest rows, with ties broken by index.

    ``among`` is a mask of the rows that may be returned. ``measure`` gives the matrix of distances,
    of any sign, between two blocks of rows. It replaces their metric, and the search is then exact.
    """
    check_choice(algorithm, "algorithm", _ALGORITHMS)
    if not 0.99 <= recall <= 1:
        raise ValueError(f"recall must be from 0.99 to 1, not {recall!r}.")
    n_allowed = n_rows = len(rows)
    if among is not None:
        if among.dtype != bool or among.shape != (n_rows,):
            raise ValueError(f"among must hold True or False for each of the {n_rows:,} rows.")
        # Counting takes a tenth of one query's time. If a part has plenty, an estimate will do.
        first, rest = np.count_nonzero(among[: n_rows // 4]), among[n_rows // 4 :]
        is_plenty = first > max(_NARROW_SHARE * n_rows, n_neighbors)
        n_allowed = int(4 * first if is_plenty else first + np.count_nonzero(rest))
    if n_neighbors > n_allowed:
        raise ValueError(f"n_neighbors is {n_neighbors}, but only {n_allowed} rows are allowed.")
    X = X if measure else np.ascontiguousarray(X, np.float32)
    if X.shape[1:] != (rows.n_features,):
        raise ValueError(f"The queries must be rows of {rows.n_features} features.")

    # The choice never follows the number of queries, since a result must not depend on its batch.
    if algorithm == "auto":
        algorithm = "exact" if n_rows < SMALL_POOL else "ivf"
    is_most = _first_room(n_neighbors) > _MOST_CANDIDATES * n_rows
    if recall == 1 or measure or is_most or n_allowed <= _NARROW_SHARE * n_rows:
        algorithm = "exact"
    search = _Search(rows, range(n_rows), among, int(n_neighbors), algorithm, recall, measure)
    distances, indices = unpacked(search.run(X, n_allowed, n_jobs, verbose))
    return _ordered(distances) if measure else distances, indices


def prepare(rows: Rows, *, n_jobs: int | None = None, verbose: bool = False) -> None:
    """Build now the index that ``"auto"`` would build in its first search, if it needs one."""
    if len(rows) >= SMALL_POOL:
        _compiled().build_parts(rows, _parts(len(rows)), n_jobs, verbose)


@cache
def _compiled(name: str = "_inverted_file") -> ModuleType:
    """A module, imported at first need: it loads numba, which exact search may do without."""
    return import_module(f".{name}", __package__)


def _first_room(count: int) -> int:
    """The candidates that a query may keep at first. Half of them are enough for most queries."""
    return 6 * count + 160


def _parts(n_rows: int) -> list[range]:
    return [range(start, min(start + PART_ROWS, n_rows)) for start in range(0, n_rows, PART_ROWS)]


class _Search(NamedTuple):
    """A search of one span of rows. Its methods give each query's best keys, in order."""

    rows: Rows
    span: range
    among: np.ndarray | None
    n_neighbors: int
    algorithm: str
    recall: float
    measure: Measure | None

    def run(self, X: np.ndarray, n_allowed: int, n_jobs: int | None, verbose: bool) -> np.ndarray:
        """Divide the work into tasks, each a block of queries against a span, and merge them."""
        rows, n_rows, count = self.rows, len(self.span), self.n_neighbors
        is_exact = self.algorithm == "exact"
        cost = n_allowed * X.shape[1] if is_exact else 4 * n_rows + 2**12 * count
        n_worthwhile = len(X) * cost // _SMALLEST_TASK
        height = min(128 if self.measure else 512, 1 + 2**18 // count)  # It bounds a task's memory.
        height = min(height, tile_shape(rows.metric, 4 * X.shape[1])[0]) if is_exact else height
        if n_worthwhile < 2 and len(X) <= height and n_rows <= PART_ROWS and not verbose:
            # Planning would take as long.
            return self.exactly(X) if is_exact else self.by_cells(X, n_jobs=n_jobs)
        if not is_exact:
            _compiled().build_parts(rows, _parts(n_rows), n_jobs, verbose)

        # Few tasks are cut further, so that each worker gets an equal share. An index is not cut.
        workers, n_blocks = max(1, min(n_workers(n_jobs), n_worthwhile)), -(-len(X) // height)
        n_tasks = n_blocks * max(1, n_rows // PART_ROWS)
        cuts = 1 if n_tasks >= 4 * workers else workers // gcd(n_tasks, workers)
        cuts, n_blocks = (cuts, n_blocks) if is_exact else (1, n_blocks * cuts)
        parts, height = _parts(n_rows), -(-len(X) // max(1, n_blocks))
        spans = [p[s] for p in parts for s in row_blocks(len(p), 0, max_rows=-(-len(p) // cuts))]
        # The tasks go span by span, so that rows larger than memory are read from disk once.
        plan: _Plan = list(product(spans, row_blocks(len(X), 0, max_rows=height)))
        best, title = np.full((len(X), count), EMPTY), "Searching" if verbose else None
        # An index is first asked for a little over its share of the neighbours, and then for all of
        # them by the queries for which it may have more.
        share = count * PART_ROWS / n_rows
        first = min(int(share + 4 * share**0.5) + 4, count)
        if is_exact or 2 * share > count or first == count:
            self._merge(plan, X, best, workers, title)
            return best
        lasts = self._replace(n_neighbors=first)._merge(plan, X, best, workers, title)
        bounds = best[:, -1].copy()
        again: _Plan = []
        for (span, block), last in zip(plan, lasts, strict=True):
            if len(queries := np.r_[block][last < bounds[block]]):
                again.append((span, queries))
                indices = unpacked(best[queries])[1]  # Those in this span will be found again.
                is_own = (span.start <= indices) & (indices < span.stop)
                best[queries] = np.where(is_own, EMPTY, best[queries])
        self._merge(again, X, best, workers, title)
        return best

    def _merge(
        self, plan: _Plan, X: np.ndarray, best: np.ndarray, workers: int, title: str | None
    ) -> list[np.ndarray]:
        """Run the tasks, and merge their keys into ``best``. Give the last keys of each."""
        tasks, finished, lasts = [], iter(plan), []
        for span, queries in plan:
            among = None if self.among is None else self.among[span.start : span.stop]
            own = self._replace(span=span, among=among)
            search = own.exactly if self.algorithm == "exact" else own.by_cells
            # Arrays are bound to their task, since Dask loses scattered ones when a worker dies.
            tasks.append(partial(search, X[queries]))

        def merge(keys: np.ndarray) -> None:
            span, queries = next(finished)
            lasts.append(keys[:, -1].copy())
            if span != self.span:
                keys = smallest(np.hstack([best[queries], keys]), best.shape[1])
            best[queries] = keys

        remote = self.rows.root is not None
        parallel_map(call, tasks, n_jobs=workers, remote=remote, progress=title, consume=merge)
        return lasts

    def by_cells(self, X: np.ndarray, room: int = 0, n_jobs: int | None = None) -> np.ndarray:
        """Queries that need more candidates are searched with more room, and at last exactly."""
        count, room = self.n_neighbors, room or _first_room(self.n_neighbors)
        if room > _MOST_CANDIDATES * len(self.span):
            return self.exactly(X)
        # Cells are Euclidean, and L1 departs too far from that for a search to leave any out.
        every_cell = self.algorithm != "ivf" or self.rows.metric == "l1"
        part = _compiled().open_part(self.rows, self.span, n_jobs)
        keys, unsure = part.search(X, count, room, self.recall, every_cell, self.among)
        keys = smallest(keys, count).copy()
        if unsure is not None:
            for block in row_blocks(len(unsure), 0, max_rows=max(32, 2**19 // room)):
                keys[unsure[block]] = self.by_cells(X[unsure[block]], 4 * room)
        return keys

    def exactly(self, X: np.ndarray) -> np.ndarray:
        """Screen all rows by a quick form of the metric, and measure the best by its definition.

        So a query's result has the same bits in any batch, and under any algorithm.
        """
        count, n_screened = self.n_neighbors, self.n_neighbors * 17 // 16 + 8
        if self.measure or len(X) < FEW_ROWS:
            return self._stream(X, count, defined=True)
        # The definition alone is also quicker where many rows would remain anyway.
        n_rows = len(self.span) if self.among is None else np.count_nonzero(self.among)
        if _SCREENING_PAYS.get(self.rows.metric, 2) * n_screened > n_rows:
            return self._stream(X, count, defined=True)
        screened, candidates = unpacked(self._stream(X, n_screened, defined=False))
        keys = measured_keys(self.rows, X, candidates)[:, :count]
        # A dropped row may belong in the result only if the spare ones all but tie with it.
        unsure = screened[:, -1] * np.float32(1 - _SCREENING_ERROR) < unpacked(keys)[0][:, -1]
        if unsure.any():
            keys[unsure] = self._stream(X[unsure], count, defined=True)
        return keys

    def _stream(self, X: np.ndarray, count: int, *, defined: bool) -> np.ndarray:
        best, width = np.full((len(X), count), EMPTY), max(2**17 // len(X), 2048, 2 * count)
        metric, is_one = self.rows.metric, len(X) == 1 and count <= _MOST_INSERTED
        if self.measure or not defined or self.among is not None:  # Rows are copied.
            width = min(width, max(4 * len(X), 64, 2**19 // X.shape[1]))
        fill = distances_from(X, metric, defined=defined)
        for start, run in self.rows.read(self.span):
            here = np.s_[start - self.span.start : start - self.span.start + len(run)]
            allowed = np.arange(len(run)) if self.among is None else self.among[here].nonzero()[0]
            if is_one and not self.measure and "numba" in sys.modules:  # It is slow to load.
                arrays = read_only(X), read_only(run), allowed
                _compiled("_scan").scan_rows(METRICS.index(metric), *arrays, start, best[0])
                continue
            for first in range(0, len(allowed), width):
                some = allowed[first : first + width]
                picked = np.s_[first : first + width] if self.among is None else some
                if self.measure:  # Adding zero turns -0.0 into 0.0, with which it ties.
                    tile = _ordered(self.measure(X, run[picked].astype("f4", copy=False)) + 0.0)
                else:
                    fill(run[picked], tile := np.empty((len(X), len(some)), np.float32), 0, 0)
                best = keep_nearest(best, tile, start + some)
        return best


def measured_keys(rows: Rows, X: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Sorted keys of the distinct rows ``candidates[i]``, at their distance from ``X[i]``."""
    # Pairs are sorted by row, so that each row is fetched from memory once for all its queries.
    pairs = np.sort(candidates << 32 | np.arange(candidates.size).reshape(candidates.shape), None)
    indices, places = pairs >> 32, pairs & 0xFFFFFFFF
    queries, distances = places // candidates.shape[1], np.empty(len(pairs), np.float32)
    for start, Y in rows.read(range(indices[0], indices[-1] + 1)):
        here = slice(*indices.searchsorted([start, start + len(Y)]))
        listed = listed_distances(rows.metric, X, queries[here], Y, indices[here] - start)
        distances[places[here]] = listed
    return np.sort(_packed(distances.reshape(candidates.shape), candidates))


def keep_nearest(best: np.ndarray, tile: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Merge the distances to the rows ``indices`` into each query's sorted keys."""
    count, bits, bounds = best.shape[1], tile.view(np.int32), best[:, -1:]
    if tile.size <= 2**11 or (len(indices) <= 4 * count and bounds[0, 0] == EMPTY):
        return smallest(np.hstack([best, _packed(tile, indices)]), count)
    bounds = (bounds >> 32).astype(np.int32)
    if best[0, -1] == EMPTY:
        bounds = np.partition(bits, count - 1)[:, count - 1, None]
    # Few values pass, so each query's are packed to the left of a narrow matrix.
    places = np.flatnonzero(bits <= bounds)
    queries, columns = np.divmod(places, len(indices))
    sizes = np.bincount(queries, minlength=len(best))
    found = np.full((len(best), count + sizes.max()), EMPTY)
    found[:, :count] = best
    is_used = np.arange(sizes.max()) < sizes[:, None]
    found[:, count:][is_used] = _packed(tile.ravel()[places], indices[columns])
    return smallest(found, count)


def smallest(keys: np.ndarray, count: int) -> np.ndarray:
    """Each row's ``count`` smallest keys, in order. ``keys`` is reordered."""
    if keys.shape[1] > 2 * count + 128:
        keys.partition(count)
        keys = keys[:, :count]
    keys.sort()
    return keys[:, :count]


def _packed(distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return distances.view(np.int32).astype(np.int64) << 32 | indices


def unpacked(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices in these keys."""
    return keys.view(np.float32)[_HIGH_HALVES].copy(), keys & _LOW_HALF


def _ordered(distances: np.ndarray) -> np.ndarray:
    """Make negative floats order like their bits too. Doing it again undoes it."""
    bits = np.ascontiguousarray(distances, np.float32).view(np.int32)
    return (bits ^ (bits >> 31 & 0x7FFFFFFF)).view(np.float32)
