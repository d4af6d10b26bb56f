"""The few vector operations of the scans over codes, written as LLVM code.

LLVM finds no such vectors in a plain loop. Given them, it cuts them to any machine's width.
"""

from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

PANEL = 64  # Rows scored at once: one bit each in a mask.
QUAD = 4  # Components of a row that share a 32-bit lane.
CODE_STEP = 2 * QUAD  # A code's length is a multiple of this.
LINE = 16  # The 32-bit lanes of a cache line.

_I16, _I32 = ir.IntType(16), ir.IntType(32)
_LANES = ir.VectorType(_I32, PANEL)
_INTS, _FLOATS = ir.VectorType(_I32, LINE), ir.VectorType(ir.FloatType(), LINE)


def _pick(builder: Any, order: Any, first: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(order)), list(order))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def _broadcast(builder: Any, value: Any, n_lanes: int) -> Any:
    return _pick(builder, [0] * n_lanes, builder.bitcast(value, ir.VectorType(value.type, 1)))


def _dot_portably(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    """Add to each lane the products of its four unsigned codes with the four signed weights.

    In 16-bit halves, for which every machine has a multiply-and-add-pairs instruction.
    """
    n_halves = 2 * sums.type.count
    halves, wide = ir.VectorType(_I16, n_halves), ir.VectorType(_I32, n_halves)
    pair = ir.VectorType(_I16, 2)
    codes, weights = builder.bitcast(codes, halves), builder.bitcast(weights, pair)
    for code, weight in (
        (builder.and_(codes, halves([255] * n_halves)), builder.shl(weights, pair([8, 8]))),
        (builder.lshr(codes, halves([8] * n_halves)), weights),
    ):
        signed = builder.bitcast(builder.ashr(weight, pair([8, 8])), _I32)
        repeated = builder.bitcast(_broadcast(builder, signed, sums.type.count), halves)
        products = builder.mul(builder.sext(code, wide), builder.sext(repeated, wide))
        even, odd = (_pick(builder, range(n, n_halves, 2), products) for n in (0, 1))
        sums = builder.add(sums, builder.add(even, odd))
    return sums


def _dot_by_vnni(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    """The same integers from AVX-512's instruction for just this, which LLVM would not choose."""
    dot = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_INTS, [_INTS] * 3), "llvm.x86.avx512.vpdpbusd.512"
    )
    operands = sums, codes, _broadcast(builder, weights, sums.type.count)
    parts = [
        builder.call(dot, [_pick(builder, range(n, n + LINE), operand) for operand in operands])
        for n in range(0, sums.type.count, LINE)
    ]
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [_pick(builder, both, *parts[n : n + 2]) for n in range(0, len(parts), 2)]
    return parts[0]


def _has_vnni(context: Any) -> bool:
    return "+avx512vnni" in context.codegen().magic_tuple()[2]


def _element(builder: Any, array: Any, kind: Any, *offsets: Any) -> Any:
    """The address of an item of this ``kind``, at the sum of ``offsets`` in the array."""
    start = builder.bitcast(array.data, kind.as_pointer())
    return builder.gep(start, [reduce(builder.add, offsets, cgutils.intp_t(0))])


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
        element = partial(_element, builder)
        n_quads = builder.udiv(builder.extract_value(weights.shape, 1), index(QUAD))
        first_code, first_weight = builder.mul(p, n_quads), builder.mul(query, n_quads)
        starts = [builder.load(element(norms, _LANES, p), align=4)]
        dot = _dot_portably
        if _has_vnni(context):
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
def score_nibbles(_: Any, panels: Any, p: Any, weights: Any, terms: Any, out: Any, i: Any) -> Any:
    """Write the scores of the ``LINE`` rows of ``panels[p]`` into ``out[i]``.

    Each line of the panel holds eight 4-bit codes a row: the low halves of its four bytes, then the
    high ones. The two lines after the codes hold float32 steps and norms. With ``terms`` as (base,
    scale, zero), a score is ``base + norm - scale * step * (codes · weights - zero)``.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        panels, weights, out = (
            context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 2, 4)
        )
        index, element = args[1].type, partial(_element, builder)
        n_lines = builder.udiv(builder.extract_value(weights.shape, 0), index(2 * QUAD))
        first = builder.mul(args[1], builder.extract_value(panels.shape, 1))
        dot = _dot_by_vnni if _has_vnni(context) else _dot_portably
        # Four sums hide the latency. The high halves are summed in place, and shifted at the end.
        sums = [cgutils.alloca_once_value(builder, _INTS(None)) for _ in range(4)]
        with cgutils.for_range_slice(builder, index(0), n_lines, index(2)) as (n, _):
            for k, running in enumerate(sums):
                line = builder.load(element(panels, _INTS, first, n, index(k // 2)), align=4)
                codes = builder.and_(line, _INTS([0x0F0F0F0F << 4 * (k % 2)] * LINE))
                weight = builder.load(element(weights, _I32, n, n, index(k)), align=1)
                builder.store(dot(builder, builder.load(running), codes, weight), running)
        low, high = (builder.add(*map(builder.load, sums[k::2])) for k in (0, 1))
        dots = builder.sitofp(builder.add(low, builder.ashr(high, _INTS([4] * LINE))), _FLOATS)
        steps, norms = (
            builder.load(element(panels, _FLOATS, first, n_lines, index(k)), align=4)
            for k in (0, 1)
        )
        base, scale, zero = (
            _broadcast(builder, term, LINE) for term in cgutils.unpack_tuple(builder, args[3])
        )
        products = builder.fmul(builder.fmul(scale, steps), builder.fsub(dots, zero))
        scores = builder.fadd(base, builder.fsub(norms, products))
        builder.store(scores, element(out, _FLOATS, args[5]), align=4)

    three = types.UniTuple(types.float32, 3)
    return types.void(panels, types.intp, weights, three, out, types.intp), generate


def _line(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    lines = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.load(_element(builder, lines, _FLOATS, args[1]), align=4)


@intrinsic
def line_minimum(_: Any, lines: Any, i: Any) -> Any:
    """The least of the ``LINE`` floats of ``lines[i]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _line(context, builder, signature, args)
        while half := vector.type.count // 2:
            a, b = (_pick(builder, range(n, n + half), vector) for n in (0, half))
            vector = builder.select(builder.fcmp_ordered("<", a, b), a, b)
        return builder.extract_element(vector, _I32(0))

    return types.float32(lines, types.intp), generate


@intrinsic
def line_at_most(_: Any, lines: Any, i: Any, limit: Any) -> Any:
    """The mask of the floats of ``lines[i]`` that are not above ``limit``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, limits = (
            _line(context, builder, signature, args),
            _broadcast(builder, args[2], LINE),
        )
        passed = builder.bitcast(builder.fcmp_unordered("<=", vector, limits), ir.IntType(LINE))
        return builder.zext(passed, ir.IntType(64))

    return types.int64(lines, types.intp, types.float32), generate


@intrinsic
def at_most(_: Any, scores: Any, limit: Any) -> Any:
    """The mask of a panel's scores that are up to ``limit``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        lanes = builder.load(builder.bitcast(data, _LANES.as_pointer()), align=4)
        passed = builder.icmp_signed("<=", lanes, _broadcast(builder, args[1], PANEL))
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


@intrinsic
def moved_to(_: Any, array: Any, address: Any) -> Any:
    """An array of the same type and shape whose items start at ``address``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        moved = context.make_array(array)(context, builder, args[0])
        moved.data, moved.meminfo = (
            builder.inttoptr(args[1], moved.data.type),
            moved.meminfo.type(None),
        )
        return moved._getvalue()

    return array(array, types.int64), generate
