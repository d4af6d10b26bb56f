"""The scan over int8 codes, fused with the exact distance of each row that passes.

A row's score is ``norm - q·c`` for its code c and the query's code q: an estimate of half their
squared distance, up to a constant. It is an integer, so the same rows pass on any machine.
"""

from typing import Any, NamedTuple

import numpy as np

from .._utils import (
    CODE_STEP,
    PANEL,
    QUAD,
    aligned_empty,
    at_most,
    count_bits,
    kernel,
    lowest_bit,
    prefetch,
    read_only,
    score_panel,
)
from ..pairwise import distance
from ._codes import Codes
from ._top_k import offer


class Panels(NamedTuple):
    """Codes as the scan reads them: plus 128, by panel, quad of components, row and component."""

    codes: np.ndarray
    norms: np.ndarray

    @classmethod
    def empty(cls, n_rows: int, width: int) -> "Panels":
        n_panels = -(-n_rows // PANEL)
        codes = aligned_empty((n_panels, width // QUAD, PANEL), np.dtype(np.uint32))
        codes[-1] = 0  # Its last rows may stay unused.
        return cls(codes, np.zeros((n_panels, PANEL), np.int32))

    @classmethod
    def of(cls, codes: Codes) -> "Panels":
        panels = cls.empty(*codes.values.shape)
        panels.put(0, codes)
        return panels

    def holds(self, n_rows: int, width: int) -> bool:
        """Whether the arrays are those of so many codes of this width."""
        n_panels = -(-n_rows // PANEL)
        shapes = (n_panels, width / QUAD, PANEL), (n_panels, PANEL)
        return width % CODE_STEP == 0 and all(
            array.shape == shape and array.itemsize == 4 and array.flags.c_contiguous
            for array, shape in zip(self, shapes, strict=True)
        )

    def put(self, start: int, codes: Codes) -> None:
        """Store codes from row ``start`` on."""
        quads = (codes.values.view(np.uint8) ^ 128).view(np.uint32)
        rows = start + np.arange(len(quads))
        self.codes[rows // PANEL, :, rows % PANEL] = quads
        self.norms.reshape(-1)[rows] = codes.norms

    def take(self, rows: np.ndarray) -> Codes:
        """The codes of some rows, as they were given."""
        quads = np.ascontiguousarray(self.codes[rows // PANEL, :, rows % PANEL])
        return Codes((quads.view(np.uint8) ^ 128).view(np.int8), self.norms.reshape(-1)[rows])

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """Every row's score, and then the padding's, for queries whose ``weights`` are -q."""
        out = np.empty((len(weights), self.norms.size), np.int32)
        _score_all(*map(read_only, self), weights, out)
        return out


def paired_scores(weights: np.ndarray, codes: Codes) -> np.ndarray:
    """The score of each code for its own row of ``weights``, or for the only one."""
    return codes.norms + np.einsum("...j,...j", weights, codes.values + np.int32(128))


def zero_scores(queries: Codes) -> np.ndarray:
    """For each query, the score that stands for a distance of zero."""
    return -queries.norms - 128 * queries.values.sum(axis=1, dtype=np.int32)


# _nrt=False drops numba's reference counting, whose atomic operations would stall these loops.
@kernel(_nrt=False)
def _score_all(codes: np.ndarray, norms: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for p in range(len(codes)):
        for query in range(len(weights)):
            score_panel(codes, norms, p, weights, query, out[query, p * PANEL :])


@kernel(_nrt=False)
def rerank_band(panels: Any, queries: Any, rows: Any, top_k: Any, scratch: Any) -> int:
    """Offer each query the rows that score in ``(band[query, 0], band[query, 2]]``.

    Those above ``band[query, 1]`` are marked as the shortlist's tail. The scan stops early when
    ``top_k`` needs pruning, and returns the number of rows done. A panel's rows are fetched from
    memory while the next panel is scored, and measured after that.

    The arguments are plain tuples, which numba receives much faster than named ones.
    """
    codes, norms = panels
    X, metric, weights, band = queries
    Y, start, first_code = rows  # Y[0] is row `start` of the store, and has code `first_code`.
    keys, sizes, bounds = top_k
    scores, hits = scratch  # Room for one query's scores, and for two panels' masks.
    row_bytes, last = Y.strides[0], (first_code + len(Y) - 1) // PANEL
    wanted = 0  # A bit for each row of a panel that some query needs.
    for p in range(first_code // PANEL, last + 2):
        top = p * PANEL - first_code  # The panel's first row in Y.
        waiting, wanted = wanted, 0
        unfetched, offset = waiting, 0
        lines_per_query = count_bits(waiting) * row_bytes // (64 * len(X)) + 1
        inside = (-1 << max(-top, 0)) & ~(-2 << (min(len(Y) - top, PANEL) - 1))
        for query in range(len(X) if p <= last else 0):
            for _ in range(lines_per_query if unfetched else 0):
                prefetch(Y, (top - PANEL + lowest_bit(unfetched)) * row_bytes + offset)
                offset += 64
                if offset >= row_bytes:
                    unfetched, offset = unfetched & (unfetched - 1), 0
            score_panel(codes, norms, p, weights, query, scores)
            mask = at_most(scores, band[query, 2]) & ~at_most(scores, band[query, 0]) & inside
            hits[p & 1, query, 0], hits[p & 1, query, 1] = mask, ~at_most(scores, band[query, 1])
            wanted |= mask
        full = False
        for query in range(len(X) if waiting else 0):
            mask, marks = hits[~p & 1, query, 0], hits[~p & 1, query, 1]
            while mask:
                lane = lowest_bit(mask)
                mask &= mask - 1
                j = top - PANEL + lane
                bits = np.float32(distance(metric, X, query, Y, j)).view(np.int32)
                offer(keys, sizes, bounds[query], query, bits, start + j, marks >> lane & 1 == 1)
                full |= sizes[query] > keys.shape[1] - PANEL
        if full:
            return min(top, len(Y))
    return len(Y)
