"""Explicit SIMD vectors for numba, for loops that it will not vectorise by itself.

The code here runs while numba compiles. It does no arithmetic: adding two `Vector` objects writes
an LLVM instruction, and a Python loop over them unrolls. The instructions are LLVM's portable
ones, so any `LANES` is right on any processor, and only speed depends on the choice.

Nothing checks bounds, so shapes are stated with each function. Arrays are C-ordered float32.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_FEATURES = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
PRODUCT_ROWS = 8  # Independent sums that it takes to keep the multiply-add units busy.

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT32 = ir.IntType(32)


class _Value:
    """A value of the compiled program, with Python's operators."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def _apply(self, instruction: str, other: Any, **options: Any) -> Any:
        operand = other.value if isinstance(other, _Value) else self.value.type(other)
        result = getattr(self.builder, instruction)(self.value, operand, **options)
        return type(self)(self.builder, result)


class Index(_Value):
    """An integer."""

    def __add__(self, other: "Index | int") -> "Index":
        return self._apply("add", other)

    def __sub__(self, other: "Index | int") -> "Index":
        return self._apply("sub", other)

    def __mul__(self, other: "Index | int") -> "Index":
        return self._apply("mul", other)

    def minimum(self, other: "Index") -> "Index":
        smaller = self.builder.icmp_signed("<", self.value, other.value)
        return Index(self.builder, self.builder.select(smaller, self.value, other.value))


class Vector(_Value):
    """`LANES` floats. A product and a sum may fuse, and nothing is reordered."""

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply("fadd", other, flags=["contract"])

    def __sub__(self, other: "Vector") -> "Vector":
        return self._apply("fsub", other, flags=["contract"])

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("fmul", other, flags=["contract"])

    def __truediv__(self, other: "Vector") -> "Vector":
        return self._apply("fdiv", other)

    def __neg__(self) -> "Vector":
        return Vector(self.builder, self.builder.fneg(self.value))

    def sqrt(self) -> "Vector":
        signature = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.sqrt.v{LANES}f32"
        )
        return Vector(self.builder, self.builder.call(root, [self.value]))

    def shuffle(self, other: "Vector", lanes: list[int]) -> "Vector":
        """The chosen lanes of this vector followed by ``other``."""
        mask = ir.VectorType(_INT32, LANES)([_INT32(lane) for lane in lanes])
        return Vector(self.builder, self.builder.shuffle_vector(self.value, other.value, mask))


class Array:
    """An array argument, addressed by the flat position of an item."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, array.data
        self.shape = [Index(builder, n) for n in cgutils.unpack_tuple(builder, array.shape)]
        row_bytes = builder.extract_value(array.strides, 0)
        self.row_step = Index(builder, builder.sdiv(row_bytes, array.itemsize))

    def _item(self, position: Index) -> Any:
        return self.builder.gep(self.data, [position.value], inbounds=True)

    def _vector(self, position: Index) -> Any:
        return self.builder.bitcast(self._item(position), _VECTOR.as_pointer())

    def __getitem__(self, position: Index) -> Vector:
        return Vector(self.builder, self.builder.load(self._vector(position), align=4))

    def __setitem__(self, position: Index, vector: Vector) -> None:
        self.builder.store(vector.value, self._vector(position), align=4)

    def integer(self, position: Index) -> Index:
        return Index(self.builder, self.builder.load(self._item(position)))

    def broadcast(self, position: Index) -> Vector:
        """One float in every lane."""
        scalar = self.builder.load(self._item(position))
        first = Vector(self.builder, self.builder.insert_element(_VECTOR(None), scalar, _INT32(0)))
        return first.shuffle(first, [0] * LANES)


class Total:
    """A running sum, which stays in a register through a loop."""

    def __init__(self, builder: Any) -> None:
        self.builder, self.slot = builder, cgutils.alloca_once_value(builder, _VECTOR(None))

    def get(self) -> Vector:
        return Vector(self.builder, self.builder.load(self.slot))

    def add(self, vector: Vector) -> None:
        self.builder.store((self.get() + vector).value, self.slot)


@contextmanager
def loop(builder: Any, stop: Index | int, step: int = 1) -> Iterator[Index]:
    """A loop of the compiled program, as ``for index in range(0, stop, step)``."""
    end = stop.value if isinstance(stop, Index) else cgutils.intp_t(stop)
    with cgutils.for_range_slice(builder, end.type(0), end, end.type(step)) as (index, _):
        yield Index(builder, index)


def emitted(write: Callable[..., None], *kinds: Any) -> tuple[Any, Callable[..., Any]]:
    """What an ``@intrinsic`` returns, given a function that writes its body.

    ``write`` gets the builder and each argument: an `Array`, None, or a list for a tuple.
    """

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def wrap(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return list(map(wrap, kind, cgutils.unpack_tuple(builder, value)))
            return Array(context, builder, kind, value) if isinstance(kind, types.Array) else None

        write(builder, *map(wrap, signature.args, values))
        return context.get_dummy_value()

    return types.none(*kinds), codegen


def transposed(rows: list[Vector]) -> list[Vector]:
    """Transpose a square of vectors, by swapping off-diagonal blocks of halving size."""
    rows = list(rows)
    for block in (LANES >> shift for shift in range(1, LANES.bit_length())):
        upper = [i + LANES - block if i & block else i for i in range(LANES)]
        lower = [i + block for i in upper]
        for i in (i for i in range(LANES) if not i & block):
            a, b = rows[i], rows[i + block]
            rows[i], rows[i + block] = a.shuffle(b, upper), a.shuffle(b, lower)
    return rows


@intrinsic
def multiply(typing_context: Any, left: Any, right: Any, out: Any) -> Any:
    """``out = left @ right``, into the top left of ``out``, over the shorter inner dimension.

    The rows of ``left`` are a multiple of `PRODUCT_ROWS`, and the columns of ``right`` of `LANES`.
    These products are too small for BLAS, whose own threads would also defy ``n_jobs``.
    """

    def write(builder: Any, left: Array, right: Array, out: Array) -> None:
        (height, left_width), (depth, width) = left.shape, right.shape
        with loop(builder, height, PRODUCT_ROWS) as top, loop(builder, width, LANES) as column:
            totals = [Total(builder) for _ in range(PRODUCT_ROWS)]
            with loop(builder, depth.minimum(left_width)) as k:
                vector = right[k * width + column]
                for i, total in enumerate(totals):
                    total.add(left.broadcast((top + i) * left_width + k) * vector)
            for i, total in enumerate(totals):
                out[(top + i) * out.shape[1] + column] = total.get()

    return emitted(write, left, right, out)
