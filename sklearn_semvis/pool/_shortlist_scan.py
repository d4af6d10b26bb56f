"""The scan over int8 codes, fused with the exact distance of each row that passes.

A row's score is ``‖c‖² - 2 q·c`` for its code c and the query's code q: their squared distance,
less a constant. It is an integer, so the rows that pass are the same on any machine, in any batch.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .._jit import kernel
from ..pairwise._pair import distance
from ._search_keys import offer

PANEL = 64  # Rows scored at once: one bit each in a mask.


class Panels(NamedTuple):
    """Codes in the order that the scan reads them: by panel, pair of components, row, component."""

    codes: np.ndarray
    norms: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray) -> "Panels":
        padded = np.pad(codes, [(0, -len(codes) % PANEL), (0, 0)])
        by_pair = padded.view(np.int16).reshape(-1, PANEL, codes.shape[1] // 2).swapaxes(1, 2)
        norms = np.einsum("ij,ij->i", padded, padded, dtype=np.int32)
        panels = by_pair.copy().view(np.int8).reshape(len(by_pair), -1)
        return cls(panels, norms.reshape(-1, PANEL))

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The codes of some rows, as they were given."""
        by_pair = self.codes.view(np.int16).reshape(len(self.codes), -1, PANEL)
        return np.ascontiguousarray(by_pair[rows // PANEL, :, rows % PANEL]).view(np.int8)


def weights_of(codes: np.ndarray) -> np.ndarray:
    """The queries' side of a score: -2 q."""
    return codes.astype(np.int16) * np.int16(-2)


@intrinsic
def _score_panel(
    _: Any, panel: Any, norms: Any, p: Any, weights: Any, query: Any, limit: Any, scores: Any
) -> Any:
    """Write the scores of ``panel`` (int16; its norms are ``norms[p]``) for ``weights[query]``.

    Returns the mask of those up to ``limit``. LLVM finds no such vectors in a plain loop. Given
    them, it cuts them to any machine's width, and uses its multiply-and-add-pairs instruction.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        i16, i32 = ir.IntType(16), ir.IntType(32)
        sums_type, pairs_type = ir.VectorType(i32, PANEL), ir.VectorType(i16, 2 * PANEL)
        panel, norms, weights, scores = (
            context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 1, 3, 6)
        )

        def element(array: Any, index: Any, kind: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [index])

        def lanes(vector: Any, order: Any) -> Any:
            mask = ir.Constant(ir.VectorType(i32, len(order)), list(order))
            return builder.shuffle_vector(vector, vector, mask)

        def broadcast(value: Any) -> Any:
            return lanes(builder.bitcast(value, ir.VectorType(i32, 1)), [0] * PANEL)

        def widened(pairs: Any) -> Any:
            return builder.sext(pairs, ir.VectorType(i32, 2 * PANEL))

        zero = args[4].type(0)
        n_pairs = builder.lshr(builder.extract_value(weights.shape, 1), args[4].type(1))
        first_pair = builder.mul(args[4], n_pairs)
        start = builder.load(element(norms, args[2], sums_type), align=4)
        sums = cgutils.alloca_once_value(builder, start)
        with cgutils.for_range(builder, n_pairs) as loop:
            codes = builder.load(element(panel, loop.index, pairs_type), align=2)
            pair = builder.load(element(weights, builder.add(first_pair, loop.index), i32), align=2)
            repeated = builder.bitcast(broadcast(pair), pairs_type)
            products = builder.mul(widened(codes), widened(repeated))
            even, odd = (lanes(products, range(n, 2 * PANEL, 2)) for n in (0, 1))
            builder.store(builder.add(builder.load(sums), builder.add(even, odd)), sums)
        builder.store(builder.load(sums), element(scores, zero, sums_type), align=4)
        passed = builder.icmp_signed("<=", builder.load(sums), broadcast(args[5]))
        return builder.bitcast(passed, ir.IntType(PANEL))

    return types.int64(panel, norms, types.intp, weights, types.intp, types.int32, scores), generate


@intrinsic
def _lowest_bit(_: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@kernel()
def _widen(codes: np.ndarray, p: int, panel: np.ndarray) -> None:
    for n in range(len(panel)):
        panel[n] = codes[p, n]


@kernel()
def score_all(
    codes: np.ndarray,
    norms: np.ndarray,
    weights: np.ndarray,
    panel: np.ndarray,
    scores: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write every score into ``out[query, row]``. ``panel`` and ``scores`` are scratch space."""
    for p in range(len(codes)):
        _widen(codes, p, panel)
        for query in range(len(weights)):
            _score_panel(panel, norms, p, weights, query, np.int32(0), scores)
            for lane in range(PANEL):
                out[query, np.uint64(p * PANEL + lane)] = scores[lane]


@kernel()
def rerank_band(
    codes: np.ndarray,
    norms: np.ndarray,
    weights: np.ndarray,
    panel: np.ndarray,
    scores: np.ndarray,
    band: np.ndarray,
    metric: int,
    X: np.ndarray,
    Y: np.ndarray,
    start: int,
    first_code: int,
    keys: np.ndarray,
    sizes: np.ndarray,
    bounds: np.ndarray,
) -> int:
    """Offer each query the rows of Y that score in ``(band[query, 0], band[query, 2]]``.

    Those above ``band[query, 1]`` are marked. ``Y[0]`` is row ``start`` of the pool, and has code
    number ``first_code``. Stops early when ``keys`` needs thinning; returns the rows done.
    """
    for p in range(first_code // PANEL, (first_code + len(Y) - 1) // PANEL + 1):
        _widen(codes, p, panel)
        full = False
        for query in range(len(X)):
            mask = _score_panel(panel, norms, p, weights, query, band[query, 2], scores)
            while mask:
                lane = _lowest_bit(mask)
                mask &= mask - 1
                j = p * PANEL + lane - first_code
                if 0 <= j < len(Y) and scores[lane] > band[query, 0]:
                    bits = np.float32(distance(metric, X, query, Y, j)).view(np.int32)
                    mark = scores[lane] > band[query, 1]
                    offer(keys, sizes, bounds[query], query, bits, start + j, mark)
                    full |= sizes[query] > keys.shape[1] - PANEL
        if full:
            return min((p + 1) * PANEL - first_code, len(Y))
    return len(Y)
