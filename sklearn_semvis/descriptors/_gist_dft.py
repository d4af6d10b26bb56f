"""A DFT of any length down the columns of a plane, generated for that length.

A plane is cut into strips of `LANES` columns, and stored as (strip, row, real or imaginary, lane),
with rows and columns padded by zeros to whole strips. One vector operation then advances `LANES`
columns' transforms, and a strip stays in the first-level cache while it is worked on. Two passes
that each end in a transposition make a 2-D DFT.
"""

import cmath
import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from scipy.fft import next_fast_len

from ._gist_simd import LANES, Array, Index, Total, Vector, emitted, loop, transposed

MAX_RADIX = 16  # Larger butterflies no longer fit in the registers.
MAX_PRIME = 19  # A prime's butterfly grows with its square. Past this, Bluestein's method is used.
ROW = 2 * LANES  # Floats in one row of a strip.


class Dft(NamedTuple):
    """The tables of one length."""

    # A tuple of r zeros stands for radix r. That puts the radices into the argument's *type*, so
    # numba compiles, and caches on disk, one version for each length.
    radices: tuple[tuple[int, ...], ...]
    roots: np.ndarray
    chirps: tuple[np.ndarray, np.ndarray] | None


def plan_dft(n: int) -> Dft:
    """Plan the DFT of ``n`` points."""
    length, chirps = n, None
    if max(_prime_factors(n)) > MAX_PRIME:
        # Bluestein: jk = (j² + k² - (k - j)²) / 2 turns the DFT into a convolution with a chirp,
        # which may be padded to a length with small factors.
        length = next_fast_len(2 * n - 1, real=True)
        chirp = np.zeros(length, complex)
        chirp[:n] = np.exp(-1j * np.pi * np.arange(n) ** 2 / n)
        response = chirp.conj()
        response[:-n:-1] = response[1:n]
        chirps = _as_floats(chirp), _as_floats(np.fft.fft(response) / length)
    roots = np.exp(-2j * np.pi * np.arange(length) / length)
    return Dft(tuple((0,) * radix for radix in _radices(length)), _as_floats(roots), chirps)


def _as_floats(values: np.ndarray) -> np.ndarray:
    return values.astype(np.complex64).view(np.float32)


def _prime_factors(n: int) -> list[int]:
    prime = next((p for p in range(2, n + 1) if n % p == 0), None)
    return [prime, *_prime_factors(n // prime)] if prime else []


def _radices(n: int) -> list[int]:
    """As few factors as fit in the registers, and as even as possible."""
    primes = _prime_factors(n)
    for count in range(1, len(primes)):
        radices = [1] * count
        for prime in reversed(primes):
            radices[radices.index(min(radices))] *= prime
        if all(radix <= MAX_RADIX or radix in primes for radix in radices):
            return sorted(radices)
    return primes


class Complex:
    """`LANES` complex numbers."""

    def __init__(self, real: Vector, imag: Vector) -> None:
        self.real, self.imag = real, imag

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Complex | complex | Vector | float") -> "Complex":
        if not isinstance(other, Complex | complex):
            return Complex(self.real * other, self.imag * other)
        return Complex(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def turned(self, part: int, whole: int) -> "Complex":
        """Times ``exp(-2πi part / whole)``. Quarter turns are free."""
        if 4 * part % whole:
            return self * cmath.exp(-2j * math.pi * part / whole)
        return Complex(self.imag, -self.real).turned(4 * part // whole - 1, 4) if part else self


def _butterfly(x: list[Complex]) -> list[Complex]:
    """The DFT of a few values, as straight-line code."""
    n = len(x)
    if n == 2:
        return [x[0] + x[1], x[0] - x[1]]
    primes = _prime_factors(n)
    if len(primes) > 1:  # Cooley and Tukey, by decimation in time.
        p = 4 if n % 4 == 0 and n > 4 else primes[0]
        parts = [_butterfly(x[j::p]) for j in range(p)]
        merged = [
            _butterfly([part[k].turned(j * k, n) for j, part in enumerate(parts)])
            for k in range(n // p)
        ]
        return [merged[k % (n // p)][k // (n // p)] for k in range(n)]

    # An odd prime. Terms j and n - j share a cosine, and have opposite sines.
    half = range(1, n // 2 + 1)
    sums, differences = {j: x[j] + x[n - j] for j in half}, {j: x[j] - x[n - j] for j in half}
    y = [reduce(add, sums.values(), x[0])] * n
    for k in half:
        even = reduce(add, (sums[j] * math.cos(math.tau * j * k / n) for j in half), x[0])
        odd = reduce(add, (differences[j] * math.sin(math.tau * j * k / n) for j in half))
        y[k], y[n - k] = even + odd.turned(1, 4), even - odd.turned(1, 4)
    return y


Load = Callable[[Index], Complex]
Store = Callable[[Index, Complex], None]


def _rows(array: Array, first: Index | int = 0) -> tuple[Load, Store]:
    """Access to the rows of a strip that starts at row ``first`` of the array."""

    def load(row: Index) -> Complex:
        return Complex(array[(row + first) * ROW], array[(row + first) * ROW + LANES])

    def store(row: Index, value: Complex) -> None:
        array[(row + first) * ROW], array[(row + first) * ROW + LANES] = value.real, value.imag

    return load, store


def _entry(table: Array, index: Index) -> Complex:
    return Complex(table.broadcast(index * 2), table.broadcast(index * 2 + 1))


def _stockham(builder: Any, dft: Any, scratch: Array, side: int, load: Load) -> tuple[Load, int]:
    """Transform one strip, in Stockham's order, which needs no reordering at the end.

    The stages write to the two halves of ``scratch`` in turn, from ``side`` on. Returns access to
    the result, and the half that is then free.
    """
    radices, roots, _ = dft
    done, left = 1, math.prod(map(len, radices))
    for radix in map(len, radices):
        # Each of `done` transforms of `left * radix` points becomes `radix` of `left` points.
        left //= radix
        load_next, store = _rows(scratch, scratch.shape[1] * side)
        with loop(builder, done) as part, loop(builder, left) as j:
            inputs = [load((part * radix + a) * left + j) for a in range(radix)]
            for k, value in enumerate(_butterfly(inputs)):
                twiddled = value * _entry(roots, j * (k * done)) if k and left > 1 else value
                store((part + done * k) * left + j, twiddled)
        load, side, done = load_next, 1 - side, done * radix
    return load, side


def _transform(builder: Any, dft: Any, scratch: Array, height: Index, load: Load) -> Load:
    """Transform one strip. The result has zeros in its rows of padding."""
    if dft[2] is None:
        return _stockham(builder, dft, scratch, 0, load)[0]
    chirp, response = dft[2]  # The chirp is zero from n on, which does the padding.
    spectrum, side = _stockham(
        builder, dft, scratch, 0, lambda j: load(j.minimum(height - 1)) * _entry(chirp, j)
    )
    result, _ = _stockham(
        builder, dft, scratch, side, lambda j: (spectrum(j) * _entry(response, j)).conjugate()
    )
    return lambda k: result(k).conjugate() * _entry(chirp, k)


@intrinsic
def dft_transposed(
    typing_context: Any, dft: Any, scratch: Any, plane: Any, gain: Any, out: Any
) -> Any:
    """Transform the columns of ``plane * gain``, and write them as the rows of ``out``.

    ``gain`` is real, of shape (strip, row, lane), or None. ``scratch`` is zeros at first, of shape
    (2, rows, 2, lane), with rows enough for the roots and for the plane.
    """

    def write(builder: Any, dft: Any, scratch: Array, plane: Array, gain: Any, out: Array) -> None:
        n_strips, height = plane.shape[:2]
        with loop(builder, n_strips) as strip:
            row, _ = _rows(plane, strip * height)

            def load(j: Index) -> Complex:
                return row(j) * gain[(strip * height + j) * LANES] if gain else row(j)

            result = _transform(builder, dft, scratch, height, load)
            with loop(builder, n_strips) as block:
                corner = (block * height + strip * LANES) * ROW
                for part, offset in ("real", 0), ("imag", LANES):
                    square = [getattr(result(block * LANES + i), part) for i in range(LANES)]
                    for i, vector in enumerate(transposed(square)):
                        out[corner + (i * ROW + offset)] = vector

    return emitted(write, dft, scratch, plane, gain, out)


@intrinsic
def dft_pooled(
    typing_context: Any, dft: Any, scratch: Any, plane: Any, cells: Any, out: Any
) -> Any:
    """Transform the columns of ``plane``, and sum the moduli over groups of rows.

    ``cells`` is two arrays: the rows, group after group, and where each group starts and ends among
    them. ``out`` is (group, padded column).
    """

    def write(builder: Any, dft: Any, scratch: Array, plane: Array, cells: Any, out: Array) -> None:
        (n_strips, height), (rows, edges) = plane.shape[:2], cells
        with loop(builder, n_strips) as strip:
            result = _transform(builder, dft, scratch, height, _rows(plane, strip * height)[0])
            with loop(builder, out.shape[0]) as cell:
                start, total = edges.integer(cell), Total(builder)
                with loop(builder, edges.integer(cell + 1) - start) as i:
                    value = result(rows.integer(start + i))
                    total.add((value.real * value.real + value.imag * value.imag).sqrt())
                out[cell * out.shape[1] + strip * LANES] = total.get()

    return emitted(write, dft, scratch, plane, cells, out)
