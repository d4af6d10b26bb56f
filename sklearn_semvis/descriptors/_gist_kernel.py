"""GIST of a batch of resized images: even out the contrast, then pool each filter's response."""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._jit import kernel
from ._gist_dft import Dft, dft_pooled, dft_transposed, plan_dft
from ._gist_filters import gabor_filters, low_pass_factors
from ._gist_simd import LANES, PRODUCT_ROWS, multiply

PAD = 5  # Mirrored pixels round the image while it is blurred.
BLOCK = max(LANES, PRODUCT_ROWS)  # Matrices are padded to whole blocks for `multiply`.
LOGARITHMS = np.log1p(np.arange(256)).astype(np.float32)


class Plan(NamedTuple):
    """Everything that depends on the parameters alone."""

    mirrored: np.ndarray
    low_pass: tuple[tuple[np.ndarray, np.ndarray], ...]
    dft: Dft
    gains: np.ndarray
    cells: tuple[np.ndarray, np.ndarray]
    cell_sums: np.ndarray
    cell_scale: np.ndarray


def gist(pixels: np.ndarray, n_blocks: int, orientations: tuple[int, ...]) -> np.ndarray:
    """The descriptors of uint8 images of shape (image, size, size, channel)."""
    n_images, size, _, n_channels = pixels.shape
    plan = _plan(size, n_blocks, orientations)
    side, padded_side = _round_up(size, LANES), _round_up(size + 2 * PAD, BLOCK)

    images = _zeros(n_images, n_channels, side, side)
    distinct = np.empty(n_images, np.intp)
    work = _zeros(n_channels + 3, padded_side, padded_side)
    _even_out(pixels, plan.mirrored, plan.low_pass, work, images, distinct)

    n_sums = len(plan.gains) * n_blocks
    sums = _zeros(_round_up(n_sums, BLOCK), side)
    pooled = _zeros(n_channels, len(sums), plan.cell_sums.shape[1])
    planes = _zeros(3, side // LANES, side, 2, LANES)
    planes[0, :, :, 0] = 1
    scratch = _zeros(2, max(side, len(plan.dft.roots) // 2), 2, LANES)
    out = np.empty((n_images, n_channels, len(plan.gains), n_blocks, n_blocks), np.float32)
    tables = tuple(plan.dft), plan.gains, plan.cells, plan.cell_sums
    _pool_responses(_strips(images), distinct, *tables, scratch, planes, sums, pooled[0], out)
    out *= plan.cell_scale
    return out.reshape(n_images, -1)


@lru_cache(maxsize=4)
def _plan(size: int, n_blocks: int, orientations: tuple[int, ...]) -> Plan:
    side = _round_up(size, LANES)
    low_pass = tuple(
        (
            _padded(factor, _round_up(len(factor), BLOCK), factor.shape[1]),
            _padded(factor.T, factor.shape[1], _round_up(len(factor), BLOCK)),
        )
        for factor in low_pass_factors(size + 2 * PAD)
    )
    gains = _padded(gabor_filters(size, orientations), side, side)
    gains[gains < 1e-9] = 0  # Their products would be subnormal, and slow.

    # A second forward DFT stands in for the inverse. It leaves pixel i at -i, times size².
    places = -np.arange(size) % size
    edges = np.arange(n_blocks + 1) * size // n_blocks
    widths = np.diff(edges)
    cell_sums = _zeros(side, _round_up(n_blocks, LANES))
    cell_sums[places, np.repeat(np.arange(n_blocks), widths)] = 1
    cell_scale = (1 / (size**2 * np.outer(widths, widths))).astype(np.float32)
    mirrored = np.pad(np.arange(size, dtype=np.uintp), PAD, "symmetric")
    dft = plan_dft(size)
    return Plan(mirrored, low_pass, dft, _strips(gains), (places, edges), cell_sums, cell_scale)


def _round_up(n: int, step: int) -> int:
    return -(-n // step) * step


def _zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    count = prod(shape)
    buffer = np.zeros(count + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + count].reshape(shape)


def _padded(values: np.ndarray, height: int, width: int) -> np.ndarray:
    padded = _zeros(*values.shape[:-2], height, width)
    padded[..., : values.shape[-2], : values.shape[-1]] = values
    return padded


def _strips(planes: np.ndarray) -> np.ndarray:
    """From (..., row, column) to (..., strip, row, lane)."""
    view = planes.reshape(*planes.shape[:-1], -1, LANES).swapaxes(-2, -3)
    strips = _zeros(*view.shape)
    strips[...] = view
    return strips


@kernel(inline="always")
def _blur(image: Any, low_pass: Any, half_done: Any, out: Any) -> None:
    for left, right in low_pass:
        multiply(left, image, half_done)
        multiply(half_done[: len(left)], right, out)
        image = out[:]


@kernel()
def _even_out(
    pixels: Any, mirrored: Any, low_pass: Any, work: Any, out: Any, distinct: Any
) -> None:
    """Take logarithms, remove the local mean, and divide by the local contrast.

    ``distinct`` gets the number of channels written for each image, which is 1 for a grey one.
    """
    n_images, size, _, n_channels = pixels.shape
    side = work.shape[1]
    half_done, blurred, power = work[n_channels], work[n_channels + 1], work[n_channels + 2]
    for i in range(n_images):
        count = 1
        for y in range(size):
            for x in range(size):
                for channel in range(1, n_channels):
                    if pixels[i, y, x, channel] != pixels[i, y, x, 0]:
                        count = n_channels
            if count > 1:
                break
        distinct[i] = count

        for channel in range(count):
            # An offset cancels out. Removing one first makes a blank image exactly zero.
            offset = LOGARITHMS[pixels[i, 0, 0, channel]]
            for y in range(len(mirrored)):
                for x in range(len(mirrored)):
                    value = pixels[i, mirrored[y], mirrored[x], channel]
                    work[channel, y, x] = LOGARITHMS[value] - offset
            _blur(work[channel], low_pass, half_done, blurred)
            for y in range(side):
                for x in range(side):
                    work[channel, y, x] -= blurred[y, x]

        for y in range(side):
            for x in range(side):
                total = work[0, y, x] + work[count // 2, y, x] + work[count - 1, y, x]
                power[y, x] = total * total * np.float32(1 / 9)
        _blur(power, low_pass, half_done, blurred)
        for channel in range(count):
            for y in range(size):
                for x in range(size):
                    contrast = np.float32(0.2) + np.sqrt(abs(blurred[y + PAD, x + PAD]))
                    out[i, channel, y, x] = work[channel, y + PAD, x + PAD] / contrast


@kernel()
def _pool_responses(
    images: Any,
    distinct: Any,
    dft: Any,
    gains: Any,
    cells: Any,
    cell_sums: Any,
    scratch: Any,
    planes: Any,
    sums: Any,
    pooled: Any,
    out: Any,
) -> None:
    """Sum the modulus of each filter's response over each cell."""
    n_images, n_channels, n_filters, n_blocks, _ = out.shape
    ones, spectrum, half_done = planes[0], planes[1], planes[2]
    for i in range(n_images):
        for channel in range(n_channels):
            if channel < distinct[i]:
                # As the gain on a plane of ones, the real image becomes a complex one.
                dft_transposed(dft, scratch, ones, images[i, channel], half_done)
                dft_transposed(dft, scratch, half_done, None, spectrum)
                for f in range(n_filters):
                    dft_transposed(dft, scratch, spectrum, gains[f], half_done)
                    dft_pooled(dft, scratch, half_done, cells, sums[f * n_blocks :][:n_blocks])
                multiply(sums, cell_sums, pooled)
            for f in range(n_filters):
                for column in range(n_blocks):
                    for row in range(n_blocks):
                        out[i, channel, f, column, row] = pooled[f * n_blocks + column, row]
