"""One query's search: near cells are scanned, and their best rows get their exact distance.

Both steps go on in the order of an estimate, and note how far the outcomes lie from the estimates.
Each stops when the next estimate is several standard deviations too far to give a neighbour. So a
query from another domain, or one that the codes serve badly, goes further by itself.
"""

import math
from typing import Any

import numpy as np

from ..._utils import (
    LINE,
    kernel,
    line_at_most,
    line_minimum,
    lowest_bit,
    moved_to,
    prefetch,
    score_nibbles,
)
from ...pairwise import distance
from .._top_k import EMPTY
from ._panels import nearest_cells, query_terms
from ._projection import power_of, project
from ._tournament import new_tree, pop, rank

_MIN_CELLS, _MIN_MEASURED = 8, 16  # Fewer would give too rough a standard deviation.
# Copies of one row agree in their errors, and so would understate both standard deviations. The
# rounding noise is a floor for that of the rows, and this many times it for that of the cells.
_SPREAD = 8
# Cells are scanned as if for this many neighbours at least. The very nearest may be a lone row in a
# far cell, which the standard deviation does not foresee.
_MIN_COUNT = 10
_FETCHED = 8  # Rows whose memory is asked for together.
GAVE_UP = -1  # In place of a query's first key, if exact search would be quicker.


@kernel()
def search_cells(
    X: np.ndarray,
    count: int,
    margin: float,
    metric: int,
    projection: Any,
    cells: Any,
    shards: np.ndarray,
    like: np.ndarray,
) -> np.ndarray:
    """The sorted keys of each query's nearest rows. ``margin`` is in standard deviations.

    ``shards`` holds each shard's first row and its address, and then the row at which they end.
    Their items have the type of those of ``like``.
    """
    centres, _, panels = cells
    vectors, steps = project(metric, X, projection)
    keys = np.full((len(X), count), EMPTY)
    cell_tree, tree = new_tree(len(centres)), new_tree(len(panels))
    scanned, best = np.empty(len(panels), np.int32), np.empty(max(count, _MIN_COUNT), np.float32)
    waiting = np.empty((_FETCHED, 2), np.int64), np.empty(_FETCHED)
    limits = margin, projection[3][2]
    # Like queries go in turn, so that each finds more of its cells in the processor's cache.
    for i in np.argsort(nearest_cells(vectors, steps, centres[: min(8, len(X) // LINE)])):
        n_lines, noise = _scan(vectors[i], steps[i], limits, cells, cell_tree, tree, scanned, best)
        candidates = tree, n_lines, scanned, panels, noise
        _measure(metric, X, i, limits, candidates, shards, like, waiting, keys[i])
    return keys


@kernel(_nrt=False)
def _scan(
    vector: np.ndarray,
    step: np.float32,
    limits: tuple[float, float],
    cells: Any,
    cell_tree: Any,
    tree: Any,
    scanned: np.ndarray,
    best: np.ndarray,
) -> tuple[int, float]:
    """Score the panels of the near cells into ``tree``, and list them.

    Return their number, and the standard deviation that rounding gives a near row's score.
    """
    (centres, starts, panels), scores, (margin, error) = cells, tree[0], limits
    zero, own = query_terms(vector, step)
    for p in range(len(centres)):
        score_nibbles(centres, p, vector, (own, step, zero), cell_tree[0], p)
    rank(cell_tree, len(centres))
    best[:] = np.inf
    n_lines, n_cells, total, squares = 0, 0, 0.0, 0.0
    step_squares = noise = 0.0
    following = pop(cell_tree, len(centres))
    while following[0] < np.inf:
        centre, cell = following
        if n_cells >= _MIN_CELLS:  # The outcome is how much nearer a cell's best row is.
            mean = total / n_cells
            deviation = math.sqrt(max(squares / n_cells - mean * mean, (_SPREAD * noise) ** 2))
            if centre + mean - margin * deviation > best[-1] * (1 + margin * error / 2):
                break
        following, least = pop(cell_tree, len(centres)), np.float32(np.inf)
        ahead = starts[following[1]] * panels.strides[0]
        end = starts[following[1] + 1] * panels.strides[0]
        for p in range(starts[cell], starts[cell + 1]):
            for offset in range(ahead, min(ahead + panels.strides[0], end), 64):
                prefetch(panels, offset)
            ahead += panels.strides[0]
            score_nibbles(panels, p, vector, (centre, step, zero), scores, n_lines)
            least = min(least, line_minimum(scores, n_lines))
            mask = line_at_most(scores, n_lines, best[-1])
            while mask:
                _insert(best, scores[n_lines, lowest_bit(mask)])
                mask &= mask - 1
            step_squares += np.float64(np.uint32(panels[p, -3, 0]).view(np.float32)) ** 2
            scanned[n_lines] = p
            n_lines += 1
        squared_distance = 2 * max(min(best[-1], 1e30), 0)  # It is infinite until `best` is full.
        noise = math.sqrt(squared_distance * step_squares / max(n_lines, 1) / 12)
        n_cells += 1
        total += least - centre
        squares += np.float64(least - centre) ** 2
    rank(tree, n_lines)
    return n_lines, noise


@kernel(_nrt=False)
def _measure(
    metric: int,
    X: np.ndarray,
    i: int,
    limits: tuple[float, float],
    candidates: Any,
    shards: np.ndarray,
    like: np.ndarray,
    waiting: Any,
    keys: np.ndarray,
) -> None:
    """Fill ``keys`` from the exact distances of the best candidates for ``X[i]``."""
    (tree, n_lines, scanned, panels, noise), (found, estimates) = candidates, waiting
    row_bytes, n_rows = X.shape[1] * like.itemsize, shards[-1, 0] - shards[0, 0]
    power, (margin, error) = power_of(metric), limits
    n_measured, ee, et, tt = 0, 0.0, 0.0, 0.0  # Sums of products of estimates and true values.
    while n_measured < 8 * len(keys) + 256 + n_rows // 32:
        limit = np.inf
        if n_measured >= max(len(keys), _MIN_MEASURED) and et > 0:
            slope = et / ee
            deviation = math.sqrt(max(tt - slope * et, 0.0) / (n_measured - 1))
            last = np.float64(np.int32(keys[-1] >> 32).view(np.float32)) ** power
            limit = (last * 1.0001 + margin * max(deviation, error * last, slope * noise)) / slope
        n_found = 0
        while n_found < _FETCHED:
            estimate, place = pop(tree, n_lines)
            if estimate == np.inf or estimate > limit:
                break
            row = shards[0, 0] + min(
                np.int64(panels[scanned[place >> 4], -1, place & 15]), n_rows - 1
            )
            shard = np.searchsorted(shards[:, 0], row, side="right") - 1
            address = shards[shard, 1] + (row - shards[shard, 0]) * row_bytes
            for offset in range(0, row_bytes, 64):
                prefetch(moved_to(like, address), offset)
            found[n_found, 0], found[n_found, 1], estimates[n_found] = row, address, estimate
            n_found += 1
        for n in range(n_found):
            exact = np.float32(distance(metric, X, i, moved_to(like, found[n, 1]), 0))
            _insert(keys, np.int64(exact.view(np.int32) & 0x7FFFFFFF) << 32 | found[n, 0] << 1)
            true = np.float64(exact) ** power
            ee, et, tt = ee + estimates[n] ** 2, et + estimates[n] * true, tt + true * true
        n_measured += n_found
        if n_found < _FETCHED:
            if n_measured < min(len(keys), n_rows):
                break
            return
    keys[0] = GAVE_UP


@kernel(_nrt=False)
def _insert(ranked: np.ndarray, value: Any) -> None:
    """Put a value into a sorted array, if it is less than the last, which then drops out."""
    place = len(ranked) - 1
    if value < ranked[place]:
        while place and value < ranked[place - 1]:
            ranked[place] = ranked[place - 1]
            place -= 1
        ranked[place] = value
