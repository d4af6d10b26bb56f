"""A DFT of any length down the columns of a plane, generated for that length.

A plane is cut into strips of `LANES` columns, and stored as (strip, row, real or imaginary, lane),
with rows and columns padded by zeros to whole strips. One vector operation then advances `LANES`
columns' transforms, and a strip stays in the first-level cache while it is worked on. Two passes
that each end in a transposition make a 2-D DFT.

Transforms work in place, from pixels in natural order to a spectrum in digit-reversed order
(decimation in frequency) and back (decimation in time). The filters are stored in the same order,
so the spectrum never needs to be permuted.
"""

import cmath
import math
from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from scipy.fft import next_fast_len

from .._utils import LANES, Array, Index, Total, Vector, emitted, loop, transposed

MAX_RADIX = 8  # Larger butterflies no longer fit in the registers.
MAX_PRIME = 19  # A prime radix p costs p² operations, so larger ones use Bluestein's algorithm.
ROW = 2 * LANES  # Floats in one row of a strip.


class Dft(NamedTuple):
    """The precomputed tables for a DFT of one length."""

    # A tuple of r zeros stands for radix r. That puts the radices into the argument's *type*, so
    # numba compiles, and caches on disk, one version for each length.
    radices: tuple[tuple[int, ...], ...]
    roots: np.ndarray
    chirps: tuple[np.ndarray, np.ndarray] | None


def plan_dft(n: int) -> tuple[Dft, np.ndarray]:
    """Plan the DFT of ``n`` points. Also gives the frequency at each index of its spectrum."""
    length, chirps = n, None
    if max(_prime_factors(n)) > MAX_PRIME:
        # Bluestein: jk = (j² + k² - (k - j)²) / 2 turns the DFT into a convolution with a chirp,
        # which may be padded to a length with small factors.
        length = next_fast_len(2 * n - 1, real=True)
        chirp = np.zeros(length, complex)
        chirp[:n] = np.exp(-1j * np.pi * np.arange(n) ** 2 / n)
        response = chirp.conj()
        response[:-n:-1] = response[1:n]
        chirps = (
            _as_floats(chirp),
            _as_floats(np.fft.fft(response)[_digit_reversed(length)] / length),
        )
    roots = np.exp(-2j * np.pi * np.arange(length) / length)
    dft = Dft(tuple((0,) * radix for radix in _radices(length)), _as_floats(roots), chirps)
    return dft, np.arange(n) if chirps else _digit_reversed(n)


def _digit_reversed(n: int) -> np.ndarray:
    """0 to n - 1, each with its digits reversed in the mixed radix."""
    return np.arange(n).reshape(_radices(n)[::-1]).T.ravel()


def _as_floats(values: np.ndarray) -> np.ndarray:
    return values.astype(np.complex64).view(np.float32)


def _prime_factors(n: int) -> list[int]:
    prime = next((p for p in range(2, n + 1) if n % p == 0), None)
    return [prime, *_prime_factors(n // prime)] if prime else []


def _radices(n: int) -> list[int]:
    """Factor n into as few and as equal radices as possible, each a prime or at most MAX_RADIX."""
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

    def rotated(self, part: int, whole: int) -> "Complex":
        """Multiply by ``exp(-2πi part / whole)``. Multiples of 90 degrees need no product."""
        if 4 * part % whole:
            return self * cmath.exp(-2j * math.pi * part / whole)
        return Complex(self.imag, -self.real).rotated(4 * part // whole - 1, 4) if part else self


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
            _butterfly([part[k].rotated(j * k, n) for j, part in enumerate(parts)])
            for k in range(n // p)
        ]
        return [merged[k % (n // p)][k // (n // p)] for k in range(n)]

    # Here n is an odd prime. Terms j and n - j share a cosine, and have opposite sines.
    half = range(1, n // 2 + 1)
    sums, differences = {j: x[j] + x[n - j] for j in half}, {j: x[j] - x[n - j] for j in half}
    y = [reduce(add, sums.values(), x[0])] * n
    for k in half:
        even = reduce(add, (sums[j] * math.cos(math.tau * j * k / n) for j in half), x[0])
        odd = reduce(add, (differences[j] * math.sin(math.tau * j * k / n) for j in half))
        y[k], y[n - k] = even + odd.rotated(1, 4), even - odd.rotated(1, 4)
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


def _stages(dft: Any, scratch: Array, load: Load, store: Store, *, to_spectrum: bool) -> None:
    """A mixed-radix DFT of one strip, from ``load`` through ``scratch`` to ``store``."""
    radices, roots = [len(radix) for radix in dft[0]], dft[1]
    order = range(len(radices))[:: 1 if to_spectrum else -1]
    load_scratch, store_scratch = _rows(scratch)
    for stage in order:
        groups, radix = math.prod(radices[:stage]), radices[stage]
        stride = math.prod(radices[stage + 1 :])
        with loop(scratch.builder, groups) as group, loop(scratch.builder, stride) as j:
            rows = [(group * radix + k) * stride + j for k in range(radix)]
            values = list(map(load if stage == order[0] else load_scratch, rows))
            if to_spectrum:
                values = _butterfly(values)
            if stride > 1:
                values[1:] = [values[k] * _entry(roots, j * (k * groups)) for k in range(1, radix)]
            if not to_spectrum:
                values = _butterfly(values)
            for row, value in zip(rows, values, strict=True):
                (store if stage == order[-1] else store_scratch)(row, value)


def _transform(
    dft: Any, scratch: Array, height: Index, load: Load, store: Store, *, to_spectrum: bool
) -> None:
    """Transform one strip: from pixels if ``to_spectrum``, or else from a spectrum."""
    if dft[2] is None:
        _stages(dft, scratch, load, store, to_spectrum=to_spectrum)
        return
    chirp, response = dft[2]  # The chirp is zero from n on, which pads the input and the output.
    load_scratch, store_scratch = _rows(scratch)
    _stages(
        dft,
        scratch,
        lambda j: load(j.minimum(height - 1)) * _entry(chirp, j),
        store_scratch,
        to_spectrum=True,
    )
    _stages(  # Between two conjugations, a DFT is its own inverse.
        dft,
        scratch,
        lambda j: (load_scratch(j) * _entry(response, j)).conjugate(),
        lambda k, value: store(k, value.conjugate() * _entry(chirp, k)),
        to_spectrum=False,
    )


def _transposing_pass(
    dft: Any,
    scratch: Array,
    load: Callable[[Index, Index], Complex],
    out: Array,
    *,
    to_spectrum: bool,
) -> None:
    """Transform the columns that ``load(strip, row)`` gives, and write them as rows of ``out``."""
    n_strips, height = out.shape[:2]
    with loop(out.builder, n_strips) as strip:
        _transform(
            dft, scratch, height, partial(load, strip), _rows(scratch)[1], to_spectrum=to_spectrum
        )
        with loop(out.builder, n_strips) as block, loop(out.builder, ROW, LANES) as part:
            square = [scratch[(block * LANES + i) * ROW + part] for i in range(LANES)]
            for i, vector in enumerate(transposed(square)):
                out[(block * height + strip * LANES + i) * ROW + part] = vector


@intrinsic
def real_spectrum(typing_context: Any, dft: Any, scratch: Any, image: Any, out: Any) -> Any:
    """Write the digit-reversed 2-D DFT of the top left of a real matrix into ``out[1]``.

    ``out[0]`` receives the result of the first pass. ``scratch`` is one strip, initially zero, with
    at least as many rows as the DFT's length and as the plane. The matrix is read as far as the
    padded plane reaches, and must be finite there.
    """

    def write(builder: Any, dft: Any, scratch: Array, image: Array, out: list[Array]) -> None:
        def pixel(strip: Index, row: Index) -> Complex:
            return Complex(image[row * image.row_step + strip * LANES], Total(builder).get())

        def intermediate(strip: Index, row: Index) -> Complex:
            return _rows(out[0], strip * out[0].shape[1])[0](row)

        _transposing_pass(dft, scratch, pixel, out[0], to_spectrum=True)
        _transposing_pass(dft, scratch, intermediate, out[1], to_spectrum=True)

    return emitted(write, dft, scratch, image, out)


@intrinsic
def pooled_response(
    typing_context: Any, dft: Any, scratch: Any, planes: Any, gain: Any, cells: Any, out: Any
) -> Any:
    """Transform the filtered spectrum ``planes[1] * gain``, and sum the moduli over column groups.

    ``planes[0]`` receives the result of the first pass. ``gain`` is real, of shape (strip, row,
    lane). ``cells`` holds the column indices ordered by group, and the offsets at which the groups
    start. ``out`` has the shape (group, padded row).
    """

    def write(
        builder: Any,
        dft: Any,
        scratch: Array,
        planes: list[Array],
        gain: Array,
        cells: Any,
        out: Array,
    ) -> None:
        (intermediate, spectrum), (columns, edges) = planes, cells
        n_strips, height = spectrum.shape[:2]

        def filtered(strip: Index, row: Index) -> Complex:
            return _rows(spectrum, strip * height)[0](row) * gain[(strip * height + row) * LANES]

        def store_modulus(row: Index, value: Complex) -> None:
            scratch[row * ROW] = (value.real * value.real + value.imag * value.imag).sqrt()

        _transposing_pass(dft, scratch, filtered, intermediate, to_spectrum=False)
        with loop(builder, n_strips) as strip:
            load, _ = _rows(intermediate, strip * height)
            _transform(dft, scratch, height, load, store_modulus, to_spectrum=False)
            with loop(builder, out.shape[0]) as cell:
                start, total = edges.integer(cell), Total(builder)
                with loop(builder, edges.integer(cell + 1) - start) as i:
                    total.add(scratch[columns.integer(start + i) * ROW])
                out[cell * out.shape[1] + strip * LANES] = total.get()

    return emitted(write, dft, scratch, planes, gain, cells, out)
