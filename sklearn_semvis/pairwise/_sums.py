"""Sums over two rows' features, vectorised by hand so that their order is fixed.

A loop that LLVM may reorder rounds differently from one compilation to the next, and near ties
between neighbours would then fall differently in two processes. These give the same bits on any
machine.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 16
_I32 = ir.IntType(32)
_FUSED = ("contract",)


def _row_sums(terms: Callable[[Any, Any, Any], list[Any]], count: int = 1) -> Any:
    """Make ``sums(X, i, Y, j)``, which adds up the ``count`` terms of each feature."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        X, Y = (context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 2))
        real, width = (
            context.get_value_type(signature.args[0].dtype),
            builder.extract_value(X.shape, 1),
        )
        rows = [
            builder.gep(A.data, [builder.mul(n, width)]) for A, n in ((X, args[1]), (Y, args[3]))
        ]

        def load(row: Any, f: Any, n_lanes: int) -> Any:
            stored = ir.VectorType(row.type.pointee, n_lanes)
            values = builder.load(
                builder.bitcast(builder.gep(row, [f]), stored.as_pointer()), align=1
            )
            is_real = stored.element == real
            return values if is_real else builder.sitofp(values, ir.VectorType(real, n_lanes))

        def partial_sums(start: Any, stop: Any, n_lanes: int) -> list[Any]:
            vector = ir.VectorType(real, n_lanes)
            zeros = [term.type(None) for term in terms(builder, vector(None), vector(None))]
            sums = [cgutils.alloca_once_value(builder, zero) for zero in zeros]
            with cgutils.for_range_slice(builder, start, stop, width.type(n_lanes)) as (f, _):
                x, y = (load(row, f, n_lanes) for row in rows)
                for running, term in zip(sums, terms(builder, x, y), strict=True):
                    builder.store(builder.fadd(builder.load(running), term, flags=_FUSED), running)
            return [_sum_lanes(builder, builder.load(running)) for running in sums]

        whole = builder.and_(width, width.type(-_LANES))
        parts = partial_sums(width.type(0), whole, _LANES), partial_sums(whole, width, 1)
        return context.make_tuple(builder, signature.return_type, list(map(builder.fadd, *parts)))

    @intrinsic
    def sums(_: Any, X: Any, i: Any, Y: Any, j: Any) -> Any:
        if X.layout == Y.layout == "C" and Y.dtype in (X.dtype, types.int8, types.int16):
            return types.UniTuple(types.float64, count)(X, types.intp, Y, types.intp), generate
        return None

    return sums


def _sum_lanes(builder: Any, vector: Any) -> Any:
    """Sum a vector's lanes by repeatedly adding its two halves, and return a float64."""
    while (half := vector.type.count // 2) > 0:
        masks = (ir.VectorType(_I32, half)(list(range(n, n + half))) for n in (0, half))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, mask) for mask in masks))
    return builder.extract_element(_double(builder, vector), _I32(0))


def _double(builder: Any, vector: Any) -> Any:
    """Convert to float64, in which the square of a float32 cannot overflow."""
    return builder.fpext(vector, ir.VectorType(ir.DoubleType(), vector.type.count))


def _product(builder: Any, x: Any, y: Any) -> Any:
    """A product of two float32 is exact in float64, so a fused multiply-add changes no bit."""
    flags = _FUSED if x.type.element == ir.FloatType() else ()
    return builder.fmul(_double(builder, x), _double(builder, y), flags=flags)


def _chi2(builder: Any, x: Any, y: Any) -> list[Any]:
    difference, total = builder.fsub(x, y), builder.fadd(x, y)
    positive = builder.fcmp_ordered(">", total, x.type(None))
    return [
        builder.select(positive, builder.fmul(difference, builder.fdiv(difference, total)), total)
    ]


def _absolute_difference(builder: Any, x: Any, y: Any) -> list[Any]:
    name = f"llvm.fabs.v{x.type.count}{x.type.element.intrinsic_name}"
    fabs = cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), name)
    return [builder.call(fabs, [builder.fsub(x, y)])]


def _squared_difference(builder: Any, x: Any, y: Any) -> list[Any]:
    difference = builder.fsub(x, y)
    return [_product(builder, difference, difference)]


def _products(builder: Any, x: Any, y: Any) -> list[Any]:
    return [_product(builder, a, b) for a, b in ((x, x), (y, y), (x, y))]


chi2_sum = _row_sums(_chi2)
absolute_difference_sum = _row_sums(_absolute_difference)
squared_difference_sum = _row_sums(_squared_difference)
dot_products = _row_sums(_products, 3)
