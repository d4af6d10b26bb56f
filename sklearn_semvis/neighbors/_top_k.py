"""Neighbours packed into integers, so that a plain sort ranks by distance and then by index.

A key holds a float32 distance in its high half (non-negative floats order like their bits), then
the row's index, then one bit that a search may use as a mark.
"""

import numpy as np

from .._utils import kernel

EMPTY = np.iinfo(np.int64).max  # No neighbour yet. It sorts last.


def pack(distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.abs(distances).view(np.int32).astype(np.int64) << 32 | indices << 1


def distances_of(keys: np.ndarray) -> np.ndarray:
    return (keys >> 32).astype(np.int32).view(np.float32)


def indices_of(keys: np.ndarray) -> np.ndarray:
    return (keys & 0xFFFFFFFF) >> 1


def smallest(keys: np.ndarray, count: int) -> np.ndarray:
    """Each row's ``count`` smallest keys, in no order. ``keys`` is reordered."""
    if keys.shape[1] > count:
        keys.partition(count - 1, axis=1)
    return keys[:, :count]


class TopK:
    """The ``count`` smallest keys seen for each query.

    Kernels append every key under a query's bound. Pruning a full row by partition and lowering
    its bound costs far less than keeping a heap in order. ``room`` keys fit between two prunings.
    """

    def __init__(self, n_queries: int, count: int, room: int) -> None:
        self.count = count
        self.keys = np.full((n_queries, 2 * count + room), EMPTY)
        self.sizes = np.zeros(n_queries, np.int64)
        self.bounds = np.full(n_queries, EMPTY)

    def prune(self) -> None:
        full = np.flatnonzero(self.sizes > 2 * self.count)
        if len(full):
            kept = smallest(self.keys[full, : self.sizes.max()], self.count)
            self.keys[full, : self.count] = kept
            self.keys[full, self.count :] = EMPTY
            self.sizes[full], self.bounds[full] = self.count, kept[:, -1]

    def add(self, distances: np.ndarray, n_rows: int, start: int) -> None:
        """Offer each query's distances to the ``n_rows`` rows from ``start`` on."""
        self.prune()
        _append(distances.view(np.int32), n_rows, start, self.keys, self.sizes, self.bounds)

    def result(self) -> np.ndarray:
        return smallest(self.keys[:, : max(self.count, self.sizes.max())], self.count).copy()


@kernel(_nrt=False)
def offer(
    keys: np.ndarray, sizes: np.ndarray, bound: int, query: int, bits: int, index: int, mark: bool
) -> None:
    """Append one neighbour, given its distance's ``bits``, if it is under ``bound``."""
    key = np.int64(bits & 0x7FFFFFFF) << 32 | index << 1 | mark
    if key < bound:
        keys[query, sizes[query]] = key
        sizes[query] += 1


@kernel(_nrt=False)
def _append(
    bits: np.ndarray,
    n_rows: int,
    start: int,
    keys: np.ndarray,
    sizes: np.ndarray,
    bounds: np.ndarray,
) -> None:
    for query in range(len(keys)):
        bound = bounds[query]
        for j in range(n_rows):
            if bits[query, j] <= bound >> 32:
                offer(keys, sizes, bound, query, bits[query, j], start + j, False)
