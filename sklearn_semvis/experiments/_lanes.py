"""A vector of float32 for numba kernels, with +, -, * and /.

numba vectorises only innermost loops, and through memory. A value of this type stays in registers
across an outer loop. LLVM splits it into the vectors that the processor has, whatever their width.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 32

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, to: Any = _VECTOR) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), to.as_pointer())


def _as_vector(builder: Any, value: Any) -> Any:
    """A vector as it is, or a number in every lane."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """``number`` in every lane."""
    return _LANES(types.float32), lambda _, builder, __, values: _as_vector(builder, values[0])


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """``array.flat[offset : offset + LANES]`` of a C-ordered float32 array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LANES(array, types.intp), generate


@intrinsic
def spread(_: Any, array: Any, offset: Any) -> Any:
    """``array.flat[offset]`` in every lane, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.FloatType())
        return _as_vector(builder, builder.load(address))

    return _LANES(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write ``value`` where :func:`load` would read it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _LANES), generate


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            vectors = [_as_vector(builder, value) for value in values]
            return getattr(builder, instruction)(*vectors, flags=["contract"])

        return _LANES(*(kind if kind == _LANES else types.float32 for kind in (a, b))), generate

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
