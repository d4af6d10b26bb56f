"""GIST of a batch of resized images: normalise the contrast, then pool each filter's response."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._utils import LANES, PRODUCT_ROWS, aligned_empty, kernel, multiply
from ._gist_dft import Dft, plan_dft, pooled_response, real_spectrum

PAD = 5  # The image is padded with this many mirrored pixels while it is blurred.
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

    work = _zeros(n_channels + 3, padded_side, padded_side)
    planes = tuple(_zeros(2, side // LANES, side, 2, LANES))
    scratch = _zeros(max(side, len(plan.dft.roots) // 2), 2, LANES)
    sums = _zeros(_round_up(len(plan.gains) * n_blocks, BLOCK), side)
    pooled = _zeros(len(sums), plan.cell_sums.shape[1])
    out = np.empty((n_images, n_channels, len(plan.gains), n_blocks, n_blocks), np.float32)
    _gist(pixels, plan, work, planes, scratch, sums, pooled, out)
    out *= plan.cell_scale
    return out.reshape(n_images, -1)


@lru_cache(maxsize=4)
def _plan(size: int, n_blocks: int, orientations: tuple[int, ...]) -> Plan:
    side = _round_up(size, LANES)
    low_pass = []
    for factor in low_pass_factors(size + 2 * PAD):
        height, width = _round_up(len(factor), BLOCK), factor.shape[1]
        low_pass.append((_padded(factor, height, width), _padded(factor.T, width, height)))
    dft, frequencies = plan_dft(size)
    filters = gabor_filters(size, orientations)[:, frequencies[:, None], frequencies]
    gains = _padded(filters, side, side)
    gains[gains < 1e-9] = 0  # Their products would be subnormal, and slow.
    strips = gains.reshape(len(gains), side, -1, LANES).swapaxes(1, 2)  # (filter, strip, row, lane)
    gains = _padded(strips, side, LANES)

    # A second forward DFT replaces the inverse. It puts pixel i at index -i, multiplied by size².
    columns = -np.arange(size) % size
    edges = np.arange(n_blocks + 1) * size // n_blocks
    widths = np.diff(edges)
    cell_sums = _zeros(side, _round_up(n_blocks, LANES))
    cell_sums[columns, np.repeat(np.arange(n_blocks), widths)] = 1
    cell_scale = (1 / (size**2 * np.outer(widths, widths))).astype(np.float32)
    mirrored = np.pad(np.arange(size, dtype=np.uintp), PAD, "symmetric")
    return Plan(mirrored, tuple(low_pass), dft, gains, (columns, edges), cell_sums, cell_scale)


def _round_up(n: int, step: int) -> int:
    return -(-n // step) * step


def _zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    zeros = aligned_empty(shape, np.dtype(np.float32))
    zeros[...] = 0
    return zeros


def _padded(values: np.ndarray, height: int, width: int) -> np.ndarray:
    padded = _zeros(*values.shape[:-2], height, width)
    padded[..., : values.shape[-2], : values.shape[-1]] = values
    return padded


@kernel()
def _gist(
    pixels: Any, plan: Any, work: Any, planes: Any, scratch: Any, sums: Any, pooled: Any, out: Any
) -> None:
    """Sum the modulus of each filter's response over each cell."""
    n_images, n_channels, n_filters, n_blocks, _ = out.shape
    dft, gains, cells = plan.dft, plan.gains, plan.cells
    for i in range(n_images):
        n_distinct = _prefilter(pixels[i], plan.mirrored, plan.low_pass, work)
        for channel in range(n_channels):
            if channel < n_distinct:
                real_spectrum(dft, scratch, work[channel, PAD:, PAD:], planes)
                for f in range(n_filters):
                    columns = sums[f * n_blocks : (f + 1) * n_blocks]
                    pooled_response(dft, scratch, planes, gains[f], cells, columns)
                multiply(sums, plan.cell_sums, pooled)
            for f in range(n_filters):
                for column in range(n_blocks):
                    for row in range(n_blocks):
                        out[i, channel, f, column, row] = pooled[f * n_blocks + column, row]


@kernel()
def _prefilter(pixels: Any, mirrored: Any, low_pass: Any, work: Any) -> int:
    """Take logarithms, remove the local mean, and divide by the local contrast.

    The padded channels go to the first planes of ``work``. Returns their number: 1 if it is grey.
    """
    size, _, n_channels = pixels.shape
    intermediate, blurred, power = n_channels, n_channels + 1, n_channels + 2
    flat = work.reshape(len(work), -1)
    count = 1
    for y in range(size):
        for x in range(size):
            if not pixels[y, x, 0] == pixels[y, x, n_channels // 2] == pixels[y, x, n_channels - 1]:
                count = n_channels
        if count > 1:
            break

    for channel in range(count):
        # The high-pass filter removes any constant. Subtracting one makes a blank image exactly 0.
        offset = LOGARITHMS[pixels[0, 0, channel]]
        for y in range(len(mirrored)):
            row = pixels[mirrored[y], :, channel]
            for x in range(len(mirrored)):
                work[channel, y, x] = LOGARITHMS[row[mirrored[x]]] - offset
        _blur(work[channel], low_pass, work[intermediate], work[blurred])
        for p in range(flat.shape[1]):
            flat[channel, p] -= flat[blurred, p]

    for p in range(flat.shape[1]):
        total = flat[0, p] + flat[count // 2, p] + flat[count - 1, p]
        flat[power, p] = total * total * np.float32(1 / 9)
    _blur(work[power], low_pass, work[intermediate], work[blurred])
    for p in range(flat.shape[1]):
        flat[power, p] = np.float32(1) / (np.float32(0.2) + np.sqrt(abs(flat[blurred, p])))
    for channel in range(count):
        for p in range(flat.shape[1]):
            flat[channel, p] *= flat[power, p]
    return count


@kernel(inline="always")
def _blur(image: Any, low_pass: Any, intermediate: Any, out: Any) -> None:
    for left, right in low_pass:
        multiply(left, image, intermediate)
        multiply(intermediate[: len(left)], right, out)
        image = out[:]


def filter_layout(orientations: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each filter: its scale, its peak in cycles per pixel, and the direction of that peak.

    The direction is that of the wave, in radians anticlockwise from the right as the image is
    seen. The filter responds to edges at right angles to it.
    """
    scales = np.repeat(np.arange(len(orientations)), orientations)
    angles = np.concatenate([np.pi * np.arange(count) / count for count in orientations])
    return scales, 0.3 / 1.85**scales, angles


def gabor_filters(size: int, orientations: Sequence[int]) -> np.ndarray:
    """The gain of each filter over (fy, fx), in the order of ``fft2``."""
    frequencies = np.fft.fftfreq(size)
    radius = np.hypot(frequencies[:, None], frequencies)
    direction = np.arctan2(frequencies[:, None], frequencies)
    filters = np.empty((sum(orientations), size, size), np.float32)
    for gain, scale, peak, angle in zip(filters, *filter_layout(orientations), strict=True):
        deviation = (direction + angle + np.pi) % (2 * np.pi) - np.pi
        sharpness = 2 * np.pi * orientations[scale] ** 2 / 64
        gain[:] = np.exp(-3.5 * (radius / peak - 1) ** 2 - sharpness * deviation**2)
    return filters


def low_pass_factors(size: int) -> list[np.ndarray]:
    """Matrices that, applied one after another, blur along one axis of a padded image.

    The gain is ``exp(-f² ln 2 / 16)`` at ``f`` cycles per image. On a large image few frequencies
    pass, and two thin matrices (a truncated Hartley transform) are cheaper than one square one.
    """
    cycles = np.fft.fftfreq(size, 1 / size)
    gain = np.exp(-(cycles**2) * np.log(2) / 16)
    passed = gain > 1e-7
    phase = 2 * np.pi * np.outer(cycles[passed], np.arange(size)) / size
    hartley = (np.cos(phase) + np.sin(phase)) * np.sqrt(gain[passed, None] / size)
    return [hartley, hartley.T] if 2 * len(hartley) < size else [hartley.T @ hartley]
