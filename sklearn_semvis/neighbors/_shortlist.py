"""Search by shortlist: rows whose codes are near the query's get their exact distance.

The first shortlist has the length that was measured on the pool's own rows. Queries from another
domain may need more, so each query is checked: if the tail of its shortlist still held true
neighbours, more probably lie beyond, and it goes on to a longer one and at last to exact search.
"""

import numpy as np

from .._utils import PANEL, aligned_empty, read_only
from ..pairwise import METRICS
from ._exact import exact_search
from ._index import codes_of_part, open_index
from ._rows import Rows
from ._scan import paired_scores, rerank_band, zero_scores
from ._tasks import PART_ROWS, Run, run_tasks
from ._top_k import EMPTY, TopK
from ._trial import RECALL

MIN_DEPTH = 128  # Fewer neighbours would say too little about what a shortlist missed.
_MIN_SAMPLED = 16  # Fewer rows of the sample would place a limit too roughly.
_SPARE_LENGTH = 1.2
# The share of a query's neighbours that the tail may hold: at first, and once it has failed.
_TAIL_SHARES = 0.01, 0.0025
_LATEST_TAIL = 0.75  # A narrower tail could be empty by chance.
_GROWTH = 1.6
_LONGEST = 0.2  # The share of the pool from which exact search is quicker.


def shortlist_search(store: Rows, X: np.ndarray, count: int, run: Run, recall: float) -> np.ndarray:
    """The sorted keys of each query's ``count`` nearest rows, but for a rare miss."""
    index, depth = open_index(store, run), max(count, MIN_DEPTH)
    # Misses fall as a power of the length, so the measured length converts to any other recall.
    effort, leniency = np.log(1 - recall) / np.log(1 - RECALL), (1 - recall) / (1 - RECALL)
    stretch = max(_SPARE_LENGTH * index.length_for(depth) / depth, 2) ** effort
    length = max(stretch * depth, _MIN_SAMPLED * index.stride)
    lengths = length * _GROWTH ** np.arange(40.0)
    lengths = lengths[lengths <= _LONGEST * len(store)]
    codes = index.encode(X, store.metric, run.n_jobs)
    weights = -codes.values
    own_scores, zeros = paired_scores(weights, codes), zero_scores(codes)
    keys = np.full((len(X), depth), EMPTY)
    done_up_to = np.full(len(X), np.iinfo(np.int32).min, np.int32)
    unsure = np.arange(len(X))
    for number, length in enumerate(lengths):
        is_repeat = number > 0
        # Misses fall a thousandfold from ``depth`` to a sufficient length. On a log scale, the last
        # third of that range, the tail, thus holds about ten neighbours for each one beyond it.
        tail_start = length * min((depth / length) ** (1 / 3), _LATEST_TAIL)
        ranks = [length / 4, depth, tail_start, length]
        near, deep, far, limit = index.limits(weights[unsure], ranks, run.n_jobs).T
        # Among clusters of near-duplicates, a list of any length may hold few distinct rows. So
        # it also reaches several errors of the scores past the last neighbour.
        reach = np.sqrt(np.maximum(deep - zeros[unsure], 0)) + (effort + number / 2) * index.margin
        limit = np.maximum(limit, np.minimum(zeros[unsure] + reach**2, 2**30).astype(np.int32))
        band = np.column_stack([done_up_to[unsure], far, limit])
        found = run_tasks(
            _search_span,
            store,
            (X[unsure], weights[unsure], band),
            depth,
            block_rows=512,
            cost_per_pair=weights.shape[1] // 4,
            run=run,
        )
        if is_repeat:  # The longer list has a new tail, so the old marks are cleared.
            earlier = np.where(keys[unsure] == EMPTY, EMPTY, keys[unsure] & ~1)
            found = np.sort(np.hstack([earlier, found]))[:, :depth]
        keys[unsure], done_up_to[unsure] = found, limit
        n_in_tail = np.count_nonzero(found & 1, axis=1)
        # Residuals count against a row even where they are parallel to the query's. If that would
        # put the query itself far down its list, the scores say little about what is near it.
        misplaced = own_scores[unsure] > near
        tail_is_clear = n_in_tail <= leniency * _TAIL_SHARES[is_repeat] * depth
        unsure = unsure[~tail_is_clear | misplaced | (found[:, -1] == EMPTY)]
        if not len(unsure):
            return keys[:, :count]
        run = Run(run.n_jobs, run.progress and "Searching further")
    keys[unsure, :count] = exact_search(store, X[unsure], count, run)
    return keys[:, :count]


def _search_span(
    store: Rows,
    span: range,
    count: int,
    X: np.ndarray,
    weights: np.ndarray,
    band: np.ndarray,
) -> np.ndarray:
    panels = tuple(map(read_only, codes_of_part(store, span.start // PART_ROWS)))
    aligned = aligned_empty(X.shape, X.dtype)
    aligned[:] = X
    queries = read_only(aligned), METRICS.index(store.metric), weights, band
    scratch = np.empty(PANEL, np.int32), np.empty((2, len(X), 2), np.int64)
    best = TopK(len(X), count, 256)
    for start, rows in store.read(span):
        while len(rows):
            block = read_only(rows), start, start % PART_ROWS
            top_k = best.keys, best.sizes, best.bounds
            n_done = rerank_band(panels, queries, block, top_k, scratch)
            start, rows = start + n_done, rows[n_done:]
            best.prune()
    return best.result()
