"""Laying one picture on another, by an affine map that maximises their correlation."""

import numpy as np

from .._utils import kernel
from ._filters import blurred, interpolated, moved

_MAX_STEPS = 10
_MAX_ZOOM = 24  # Beyond what any two pictures of the sizes that are read can need.


def align(
    first: np.ndarray, second: np.ndarray, guesses: np.ndarray, stride: int, least: float
) -> tuple[np.ndarray, float]:
    """The map from the pixels of ``first`` to those of ``second``, and the correlation under it.

    The best of the ``guesses`` is refined on every ``stride``-th pixel, if it reaches ``least``, by
    Gauss-Newton steps in the inverse compositional form (Baker and Matthews, 2004).
    """
    zoom = min(max(zoom_of(guesses[0]), 1 / _MAX_ZOOM), _MAX_ZOOM)
    fixed, moving = _details(first, 1.0), _details(second, zoom)
    scores = [_correlation(_products(fixed, moving, guess, stride, 6)) for guess in guesses]
    warp = best_warp = guesses[np.argmax(scores)]
    best = -1.0
    for _ in range(_MAX_STEPS if max(scores) >= least else 0):
        products = _products(fixed, moving, warp, stride, 0)
        if (gain := _correlation(products) - best) > 0:
            best, best_warp = best + gain, warp
        if best <= 0 or gain < 0.03 * (1 - best) + 1e-4:
            break
        # The last term is regressed on the others, which gives the step times the contrast.
        *step, contrast = np.linalg.solve(products[:7, :7] + 1e-3 * np.eye(7), products[:7, 7])
        change = np.reshape([*step, 0, 0, 0], (3, 3)) / max(contrast, 1e-3)
        warp = warp @ np.linalg.inv(np.eye(3) + change)
    return best_warp, best


def zoom_of(warp: np.ndarray) -> float:
    """The factor by which a map changes lengths."""
    return float(abs(warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0]) ** 0.5)


def distortion(warp: np.ndarray, stretch: float) -> float:
    """By what share a map changes shapes, either as it is or beyond a known widening."""

    def anisotropy(linear: np.ndarray) -> float:
        most, least = np.linalg.svd(linear, compute_uv=False)
        return float(most / max(least, 1e-9) - 1)

    return min(anisotropy(warp[:2, :2]), anisotropy(warp[:2, :2] / [[stretch], [1]]))


def _details(picture: np.ndarray, sigma: float) -> np.ndarray:
    """A band of frequencies, with its peaks damped so that no one edge decides the alignment."""
    band = blurred(picture, sigma)
    band -= blurred(band, 2 * sigma)
    size = np.abs(band)
    return band / (size + np.float32(2 * size.sum() / size.size + 1e-6))


@kernel(fastmath=True)
def _products(
    fixed: np.ndarray, moving: np.ndarray, warp: np.ndarray, stride: int, start: int
) -> np.ndarray:
    """The inner products of eight terms over the overlap, from the term ``start`` on.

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
    return products


def _correlation(products: np.ndarray) -> float:
    return products[6, 7] / (products[6, 6] * products[7, 7] + 1e-12) ** 0.5
