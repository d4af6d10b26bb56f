"""The few vector operations of the shortlist scan, written as LLVM code.

LLVM finds no such vectors in a plain loop. Given them, it cuts them to any machine's width.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

PANEL = 64  # Rows scored at once: one bit each in a mask.
QUAD = 4  # Components of a row that share a 32-bit lane.
CODE_STEP = 2 * QUAD  # A code's length is a multiple of this.

_I16, _I32 = ir.IntType(16), ir.IntType(32)
_LANES = ir.VectorType(_I32, PANEL)


def _pick(builder: Any, order: Any, first: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(order)), list(order))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def _broadcast(builder: Any, value: Any) -> Any:
    return _pick(builder, [0] * PANEL, builder.bitcast(value, ir.VectorType(_I32, 1)))


def _dot_portably(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    """Add to each lane the products of its four unsigned codes with the four signed weights.

    In 16-bit halves, for which every machine has a multiply-and-add-pairs instruction.
    """
    halves, wide = ir.VectorType(_I16, 2 * PANEL), ir.VectorType(_I32, 2 * PANEL)
    pair = ir.VectorType(_I16, 2)
    codes, weights = builder.bitcast(codes, halves), builder.bitcast(weights, pair)
    for code, weight in (
        (builder.and_(codes, halves([255] * 2 * PANEL)), builder.shl(weights, pair([8, 8]))),
        (builder.lshr(codes, halves([8] * 2 * PANEL)), weights),
    ):
        signed = builder.bitcast(builder.ashr(weight, pair([8, 8])), _I32)
        repeated = builder.bitcast(_broadcast(builder, signed), halves)
        products = builder.mul(builder.sext(code, wide), builder.sext(repeated, wide))
        even, odd = (_pick(builder, range(n, 2 * PANEL, 2), products) for n in (0, 1))
        sums = builder.add(sums, builder.add(even, odd))
    return sums


def _dot_by_vnni(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    """The same integers from AVX-512's instruction for just this, which LLVM would not choose."""
    register = ir.VectorType(_I32, 16)
    dot = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(register, [register] * 3), "llvm.x86.avx512.vpdpbusd.512"
    )
    operands = sums, codes, _broadcast(builder, weights)
    a, b, c, d = (
        builder.call(dot, [_pick(builder, range(n, n + 16), operand) for operand in operands])
        for n in range(0, PANEL, 16)
    )
    return _pick(
        builder, range(64), _pick(builder, range(32), a, b), _pick(builder, range(32), c, d)
    )


@intrinsic
def score_panel(
    _: Any, codes: Any, norms: Any, p: Any, weights: Any, query: Any, scores: Any
) -> Any:
    """Write panel p's scores for ``weights[query]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        codes, norms, weights, scores = (
            context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 1, 3, 5)
        )
        p, query, index = args[2], args[4], args[2].type

        def element(array: Any, kind: Any, *offsets: Any) -> Any:
            start = builder.bitcast(array.data, kind.as_pointer())
            return builder.gep(start, [reduce(builder.add, offsets, index(0))])

        n_quads = builder.udiv(builder.extract_value(weights.shape, 1), index(QUAD))
        first_code, first_weight = builder.mul(p, n_quads), builder.mul(query, n_quads)
        starts = [builder.load(element(norms, _LANES, p), align=4)]
        dot = _dot_portably
        if "+avx512vnni" in context.codegen().magic_tuple()[2]:
            # One panel fills too few of these registers to hide their latency: keep two sums.
            dot, starts = _dot_by_vnni, [*starts, _LANES(None)]
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range_slice(builder, index(0), n_quads, index(len(sums))) as (n, _):
            for k, running in enumerate(sums):
                code = builder.load(element(codes, _LANES, first_code, n, index(k)), align=1)
                weight = builder.load(element(weights, _I32, first_weight, n, index(k)), align=1)
                builder.store(dot(builder, builder.load(running), code, weight), running)
        total = reduce(builder.add, map(builder.load, sums))
        builder.store(total, element(scores, _LANES), align=4)

    return types.void(codes, norms, types.intp, weights, types.intp, scores), generate


@intrinsic
def at_most(_: Any, scores: Any, limit: Any) -> Any:
    """The mask of a panel's scores that are up to ``limit``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        lanes = builder.load(builder.bitcast(data, _LANES.as_pointer()), align=4)
        passed = builder.icmp_signed("<=", lanes, _broadcast(builder, args[1]))
        return builder.bitcast(passed, ir.IntType(PANEL))

    return types.int64(scores, types.int32), generate


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    """The number of set bits."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(*args)


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line ``offset`` bytes into ``array``. Past its end, nothing happens."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _I32(0), _I32(2), _I32(1)])  # Read, into L2, as data.

    return types.void(array, types.intp), generate
