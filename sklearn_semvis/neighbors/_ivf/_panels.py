"""Vectors as 4-bit codes, in panels of 16 that are scored at once.

A row is coded as its offset from its cell's centre, and a centre as its offset from zero. Its score
estimates half its squared distance from a query, less half the query's squared length. A row's
record is its codes, then its step, its norm and its number, in 32-bit words.
"""

from typing import Any

import numpy as np

from ..._utils import (
    LINE,
    aligned_empty,
    kernel,
    line_at_most,
    line_minimum,
    lowest_bit,
    score_nibbles,
)
from ._projection import largest_magnitude

_MIDDLE = 7.5  # The code that would stand for zero.
EXTRA_WORDS = 3


@kernel(fastmath={"reassoc", "contract", "nsz"})
def encode(
    vectors: np.ndarray, steps: np.ndarray, centres: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """The record of each vector, about the centre of its cell. The rows' numbers are left unset."""
    width, single = vectors.shape[1], np.float32
    records = np.zeros((len(vectors), width // 8 + EXTRA_WORDS), np.uint32)
    floats, offset, codes = records.view(single), np.empty(width, single), np.empty(width, np.int32)
    for i in range(len(vectors)):
        centre, norm = centres[cells[i]], single(0)
        for j in range(width):
            offset[j] = single(vectors[i, j]) * steps[i] - centre[j]
        step = largest_magnitude(offset) / single(_MIDDLE)
        for j in range(width):
            code = np.rint(offset[j] / step + single(_MIDDLE))
            decoded = (code - single(_MIDDLE)) * step
            norm += decoded * (centre[j] + decoded * single(0.5))
            codes[j] = code
        for j in range(width):
            records[i, j >> 3] |= (codes[j] & 15) << (8 * (j & 3) + (j & 4))
        floats[i, -3], floats[i, -2] = step, norm
    return records


def decode(records: np.ndarray) -> np.ndarray:
    """The offsets that these records stand for."""
    shifts = np.array([0, 8, 16, 24, 4, 12, 20, 28], np.uint32)
    codes = (records[:, :-EXTRA_WORDS, None] >> shifts & 15).reshape(len(records), -1)
    return (codes.astype(np.float32) - _MIDDLE) * records[:, -3, None].view(np.float32)


def empty_panels(n_panels: int, n_words: int) -> np.ndarray:
    """Panels of unused places, whose scores are infinite."""
    panels = aligned_empty((n_panels, n_words, LINE), np.dtype(np.uint32))
    panels[:] = 0
    panels[:, -2] = np.float32(np.inf).view(np.uint32)
    return panels


def put(panels: np.ndarray, places: np.ndarray, records: np.ndarray) -> None:
    panels[places // LINE, :, places % LINE] = records


@kernel(_nrt=False)
def query_terms(vector: np.ndarray, step: np.float32) -> tuple[np.float32, np.float32]:
    """The sum of products that zero would give, and half the query's squared length."""
    total = squares = np.int32(0)
    for j in range(len(vector)):
        total = np.int32(total + vector[j])
        squares = np.int32(squares + vector[j] * vector[j])
    return np.float32(_MIDDLE * total), np.float32(0.5 * squares * step * step)


@kernel()
def nearest_cells(vectors: np.ndarray, steps: np.ndarray, centres: Any) -> np.ndarray:
    """The position of the centre nearest to each vector. ``centres`` holds panels."""
    cells, scores = np.zeros(len(vectors), np.int32), np.empty((1, LINE), np.float32)
    for i in range(len(vectors)):
        vector, least = vectors[i], np.float32(np.inf)
        terms = np.float32(0), steps[i], query_terms(vector, steps[i])[0]
        for p in range(len(centres)):
            score_nibbles(centres, p, vector, terms, scores, 0)
            if line_at_most(scores, 0, least):
                least = line_minimum(scores, 0)
                cells[i] = p * LINE + lowest_bit(line_at_most(scores, 0, least))
    return cells
