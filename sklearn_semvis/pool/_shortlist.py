"""Search by shortlist: rows whose codes are near the query's get their exact distance.

The first shortlist has the length that was measured on the pool's own rows. Queries from another
domain may need more, so each query is checked: if the far end of its shortlist still held true
neighbours, more probably lie beyond, and it goes on to a longer one and at last to exact search.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..pairwise import METRICS
from ..pairwise._pair import read_only
from ._search_exact import exact_search
from ._search_keys import EMPTY, Best
from ._search_tasks import PART_ROWS, Run, pieces, run_tasks
from ._shortlist_index import Index, codes_of_part, open_index, scan_arguments
from ._shortlist_scan import rerank_band, weights_of

if TYPE_CHECKING:
    from ._handle import BackgroundPool

MIN_DEPTH = 128  # Fewer neighbours would say too little about what a shortlist missed.
_MIN_SAMPLED = 16  # Fewer rows of the sample would place a limit too roughly.
_FAR_END = 0.6  # Where it starts, as a share of the shortlist.
_FAR_NEIGHBORS = 0.004  # The share of the neighbours that it may hold.
_GROWTH = 2
_LONGEST = 0.2  # The share of the pool from which exact search is quicker.


def query_codes(pool: "BackgroundPool", index: Index, X: np.ndarray) -> np.ndarray:
    # In float32, BLAS's rounding would now and then change a code with the size of the batch.
    return index.encoder.encode(X.astype(np.float64), pool.metric)


def shortlist_search(pool: "BackgroundPool", X: np.ndarray, count: int, run: Run) -> np.ndarray:
    """The sorted keys of each query's ``count`` nearest rows, but for about one in 5,000."""
    index, depth = open_index(pool, run), max(count, MIN_DEPTH)
    length = max(index.length_for(depth), _MIN_SAMPLED * index.stride)
    lengths = length * _GROWTH ** np.arange(32.0)
    lengths = lengths[lengths <= _LONGEST * len(pool)]
    weights = weights_of(query_codes(pool, index, X))
    keys = np.full((len(X), depth), EMPTY)
    done_up_to = np.full(len(X), np.iinfo(np.int32).min, np.int32)
    unsure = np.arange(len(X))
    for length in lengths:
        limits = index.limits(weights[unsure], np.array([_FAR_END * length, length]))
        band = np.column_stack([done_up_to[unsure], limits])
        found = run_tasks(
            _search_span,
            pool,
            (X[unsure], weights[unsure], band),
            depth,
            block_rows=1024,
            cost_per_pair=weights.shape[1] // 2,
            run=run,
        )
        if length > lengths[0]:  # What was the far end no longer is.
            earlier = np.where(keys[unsure] == EMPTY, EMPTY, keys[unsure] & ~1)
            found = np.sort(np.hstack([earlier, found]))[:, :depth]
        keys[unsure], done_up_to[unsure] = found, limits[:, 1]
        n_far = np.count_nonzero(found & 1, axis=1)
        unsure = unsure[(n_far > _FAR_NEIGHBORS * depth) | (found[:, -1] == EMPTY)]
        if not len(unsure):
            return keys[:, :count]
        run = Run(run.n_jobs, run.progress and "Searching further")
    keys[unsure, :count] = exact_search(pool, X[unsure], count, run)
    return keys[:, :count]


def _search_span(
    pool: "BackgroundPool",
    span: range,
    count: int,
    X: np.ndarray,
    weights: np.ndarray,
    band: np.ndarray,
) -> np.ndarray:
    scan = scan_arguments(codes_of_part(pool, span.start // PART_ROWS), weights)
    queries = read_only(band), METRICS.index(pool.metric), read_only(X)
    best = Best(len(X), count, 256)
    for start, rows in pieces(pool, span):
        while len(rows):
            place = read_only(rows), start, start % PART_ROWS
            n_done = rerank_band(*scan, *queries, *place, best.keys, best.sizes, best.bounds)
            start, rows = start + n_done, rows[n_done:]
            best.thin()
    return best.result()
