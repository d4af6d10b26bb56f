"""The few vector operations of the scans over codes, written as LLVM code.

LLVM finds no such vectors in a plain loop. Given them, it cuts them to any machine's width.
"""

from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LINE = 16  # The 32-bit lanes of a cache line, and so the rows of a panel.

_I8, _I16, _I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_INTS, _FLOATS = ir.VectorType(_I32, LINE), ir.VectorType(ir.FloatType(), LINE)
_TO_LINE = _INTS.as_pointer()


def _pick(builder: Any, order: Any, first: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(order)), list(order))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def _broadcast(builder: Any, value: Any, n_lanes: int) -> Any:
    return _pick(builder, [0] * n_lanes, builder.bitcast(value, ir.VectorType(value.type, 1)))


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _pair_sums(builder: Any, vector: Any) -> Any:
    return builder.add(*(_pick(builder, range(n, vector.type.count, 2), vector) for n in (0, 1)))


def _pair_dots(builder: Any, features: str, codes: Any, weights: Any) -> Any:
    """The sums of two neighbouring products of unsigned and signed bytes, in 16 bits."""
    both = [builder.bitcast(line, ir.VectorType(_I8, 64)) for line in (codes, weights)]
    if "+avx2" in features:
        name, result = "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(_I16, 16)
        halves = ([_pick(builder, range(n, n + 32), line) for line in both] for n in (0, 32))
        return _pick(builder, range(32), *(_call(builder, name, result, *half) for half in halves))
    wide = ir.VectorType(_I16, 64)
    products = builder.mul(builder.zext(both[0], wide), builder.sext(both[1], wide))
    return _pair_sums(builder, products)


def _dots(builder: Any, features: str, terms: list[tuple[Any, Any]], sums: list[Any]) -> None:
    """Add to each lane the products of its four codes, all under 16, with four signed weights.

    ``terms`` holds four such lines and weights. Every way gives the same integers. Those for x86
    use instructions for just this, which LLVM would not choose.
    """
    if "+avx512vnni" in features:
        name = "llvm.x86.avx512.vpdpbusd.512"
        for term, running in zip(terms, sums, strict=True):
            builder.store(_call(builder, name, _INTS, builder.load(running), *term), running)
    else:  # Eight products still fit in 16 bits.
        total = reduce(builder.add, [_pair_dots(builder, features, *term) for term in terms])
        total = _pair_sums(builder, builder.sext(total, ir.VectorType(_I32, 32)))
        builder.store(builder.add(builder.load(sums[0]), total), sums[0])


def _element(builder: Any, array: Any, kind: Any, *offsets: Any) -> Any:
    """The address of an item of this ``kind``, at the sum of ``offsets`` in the array."""
    start = builder.bitcast(array.data, kind.as_pointer())
    return builder.gep(start, [reduce(builder.add, offsets, cgutils.intp_t(0))])


@intrinsic
def score_panel(
    _: Any, panels: Any, p: Any, weights: Any, base: Any, terms: Any, out: Any, at: Any
) -> Any:
    """Write the scores of the rows of ``panels[p]`` from ``out[at]`` on, and return the least.

    Each line of the panel holds eight 4-bit codes a row: the low halves of its four bytes, then the
    high ones. The two lines after the codes hold float32 steps and norms. With ``terms`` as (_,
    scale, zero), a score is ``|base + norm - scale * step * (codes · weights - zero)|``.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        panels, weights, terms, out = (
            context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 2, 4, 5)
        )
        index, element = args[1].type, partial(_element, builder)
        n_lines = builder.udiv(builder.extract_value(weights.shape, 0), index(8))
        first = builder.mul(args[1], builder.extract_value(panels.shape, 1))

        def line(kind: Any, *offsets: Any) -> Any:
            return builder.load(element(panels, kind, first, *offsets), align=4)

        # Four sums hide each other's latency.
        sums = [cgutils.alloca_once_value(builder, _INTS(None)) for _ in range(4)]
        with cgutils.for_range_slice(builder, index(0), n_lines, index(2)) as (n, _):
            lines = []
            for k in range(4):
                codes = builder.lshr(line(_INTS, n, index(k // 2)), _INTS([4 * (k % 2)] * LINE))
                codes = builder.and_(codes, _INTS([0x0F0F0F0F] * LINE))
                weight = builder.load(element(weights, _I32, n, n, index(k)), align=1)
                lines.append((codes, _broadcast(builder, weight, LINE)))
            _dots(builder, context.codegen().magic_tuple()[2], lines, sums)
        dots = builder.sitofp(reduce(builder.add, map(builder.load, sums)), _FLOATS)
        steps, norms = line(_FLOATS, n_lines), line(_FLOATS, n_lines, index(1))
        scale, zero = (builder.load(builder.gep(terms.data, [index(k)])) for k in (1, 2))
        base, scale, zero = (_broadcast(builder, term, LINE) for term in (args[3], scale, zero))
        products = builder.fmul(builder.fmul(scale, steps), builder.fsub(dots, zero))
        scores = builder.fadd(base, builder.fsub(norms, products))
        bits = builder.and_(builder.bitcast(scores, _INTS), _INTS([0x7FFFFFFF] * LINE))
        builder.store(bits, builder.bitcast(element(out, _I32, args[6]), _TO_LINE), align=4)
        least = _call(builder, f"llvm.vector.reduce.smin.v{LINE}i32", _I32, bits)
        return builder.bitcast(least, ir.FloatType())

    index = types.intp
    return types.float32(panels, index, weights, types.float32, terms, out, index), generate


@intrinsic
def compress(_: Any, given: Any, at: Any, tag_at: Any, limit: Any, out: Any, n: Any) -> Any:
    """Of the ``LINE`` scores from ``at`` on, append those up to ``limit`` to the n in ``out``.

    ``given`` and ``out`` each hold an array of scores and one of 32-bit tags, which go along. It
    returns the new n, and may overwrite a line from the old one on.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def item(pair: int, side: int, at: int) -> Any:
            value = builder.extract_value(args[pair], side)
            array = context.make_array(signature.args[pair][side])(context, builder, value)
            return _element(builder, array, _I32, args[at])

        moves = [(item(0, side, 1 + side), item(4, side, 5)) for side in (0, 1)]
        lines = [builder.load(builder.bitcast(source, _TO_LINE), align=4) for source, _ in moves]
        bounds = _broadcast(builder, args[3], LINE)
        passed = builder.fcmp_ordered("<=", builder.bitcast(lines[0], _FLOATS), bounds)
        mask = builder.zext(builder.bitcast(passed, ir.IntType(LINE)), args[5].type)
        if "+avx512f" in context.codegen().magic_tuple()[2]:
            name = "llvm.x86.avx512.mask.compress.v16i32"
            for line, (_, target) in zip(lines, moves, strict=True):
                kept = _call(builder, name, _INTS, line, line, passed)
                builder.store(kept, builder.bitcast(target, _TO_LINE), align=4)
        else:
            left = cgutils.alloca_once_value(builder, mask)
            with cgutils.for_range(builder, builder.ctpop(mask)) as loop:
                lane = builder.cttz(bits := builder.load(left), ir.IntType(1)(0))
                builder.store(builder.and_(bits, builder.sub(bits, bits.type(1))), left)
                for source, target in moves:
                    value = builder.load(builder.gep(source, [lane]))
                    builder.store(value, builder.gep(target, [loop.index]))
        return builder.add(args[5], builder.ctpop(mask))

    index = types.intp
    return index(given, index, index, types.float32, out, index), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for the cache line at ``address``. If there is none, nothing happens."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line = builder.inttoptr(args[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [line.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [line.type], kind)
        builder.call(function, [line, _I32(0), _I32(3), _I32(1)])  # Read, into L1, as data.

    return types.void(types.int64), generate


@intrinsic
def moved_to(_: Any, array: Any, address: Any) -> Any:
    """An array of the same type and shape whose items start at ``address``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        moved = context.make_array(array)(context, builder, args[0])
        moved.data = builder.inttoptr(args[1], moved.data.type)
        moved.meminfo = moved.meminfo.type(None)
        return moved._getvalue()

    return array(array, types.int64), generate
