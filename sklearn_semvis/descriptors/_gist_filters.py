"""GIST's filters, in the frequency domain."""

from collections.abc import Sequence

import numpy as np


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
