"""Laying one picture on another, by an affine map that maximises their correlation."""

from math import hypot

import numpy as np

from .._utils import kernel
from ._filters import blurred, interpolated, moved

_MAX_STEPS = 10
_MAX_ZOOM = 24  # Beyond what any two pictures of the sizes that are read can need.


def bands(first: np.ndarray, second: np.ndarray, warp: np.ndarray) -> list[np.ndarray]:
    """One band of the frequencies of both, damped so that no one edge decides an alignment."""
    found = []
    for picture, sigma in (first, 1.0), (second, min(max(zoom_of(warp), 1 / _MAX_ZOOM), _MAX_ZOOM)):
        band = blurred(picture, sigma)
        band -= blurred(band, 2 * sigma)
        size = np.abs(band)
        found.append(band / (size + np.float32(2 * size.sum() / size.size + 1e-6)))
    return found


@kernel(fastmath=True)
def align(
    fixed: np.ndarray, moving: np.ndarray, guesses: np.ndarray, stride: int, least: float
) -> tuple[np.ndarray, float]:
    """The map from the pixels of one of two `bands` to the other's, and the correlation under it.

    The best of the ``guesses`` is refined on every ``stride``-th pixel, if it reaches ``least``, by
    Gauss-Newton steps in the inverse compositional form (Baker and Matthews, 2004).
    """
    scores = np.empty(len(guesses))
    for index, guess in enumerate(guesses):
        _, scores[index] = _products(fixed, moving, guess, stride, np.int64(6))
    warp = guesses[scores.argmax()].copy()
    best_warp, best = warp.copy(), -1.0
    for _ in range(_MAX_STEPS if scores[scores.argmax()] >= least else 0):
        products, score = _products(fixed, moving, warp, stride, np.int64(0))
        gain = score - best
        if gain > 0:
            best, best_warp = score, warp.copy()
        if best <= 0 or gain < 0.03 * (1 - best) + 1e-4:
            break
        # Elimination regresses the last term on the others, which gives the step times a contrast.
        for i in range(7):
            products[i, i] += 1e-3
            for j in range(7):
                factor = (products[j, i] - (i == j)) / products[i, i]
                for k in range(8):
                    products[j, k] -= factor * products[i, k]
        step, contrast = products[:, 7], max(products[6, 7], 1e-3)
        for row in warp[:2]:  # The inverse of the step, to the first order.
            across, down = row[0] / contrast, row[1] / contrast
            for k in range(3):
                row[k] -= across * step[k] + down * step[3 + k]
    return best_warp, best


def zoom_of(warp: np.ndarray) -> float:
    """The factor by which a map changes lengths."""
    return float(abs(warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0]) ** 0.5)


def distortion(warp: np.ndarray, stretch: float) -> float:
    """By what share a map changes shapes, either as it is or beyond a known widening."""
    (a, b), (c, d) = warp[:2, :2].tolist()
    # The sum and the difference of the singular values, in either order.
    parts = [(hypot(a / s + d, b / s - c), hypot(a / s - d, b / s + c)) for s in (1, stretch)]
    return min(2 * min(p, q) / (abs(p - q) + 1e-9) for p, q in parts)


@kernel(fastmath=True)
def _products(
    fixed: np.ndarray, moving: np.ndarray, warp: np.ndarray, stride: int, start: int
) -> tuple[np.ndarray, float]:
    """The inner products of eight terms over the overlap, from ``start`` on, and the correlation.

    The terms are the change of ``fixed`` with each parameter of the map, ``fixed`` and ``moving``.
    """
    height, width = fixed.shape
    terms, count = np.empty((8, (height // stride + 1) * (width // stride + 1)), np.float32), 0
    for y in range(1, height - 1, stride):
        for x in range(1, width - 1, stride):
            u, v = moved(warp, x, y)
            if min(u, v, moving.shape[1] - 1 - u, moving.shape[0] - 1 - v) < 1:
                continue
            terms[6, count], terms[7, count] = fixed[y, x], interpolated(moving, u, v)
            if start < 6:
                dx = (fixed[y, x + 1] - fixed[y, x - 1]) / 2
                dy = (fixed[y + 1, x] - fixed[y - 1, x]) / 2
                terms[0, count], terms[1, count], terms[2, count] = dx * x, dx * y, dx
                terms[3, count], terms[4, count], terms[5, count] = dy * x, dy * y, dy
            count += 1
    products = np.zeros((8, 8))
    if count > terms.shape[1] // 4:  # A small overlap correlates by chance.
        for i in range(start, 8):
            for j in range(i, 8):
                total = np.float32(0)
                for sample in range(count):
                    total += terms[i, sample] * terms[j, sample]
                products[i, j] = products[j, i] = total
    return products, products[6, 7] / (products[6, 6] * products[7, 7] + 1e-12) ** 0.5
