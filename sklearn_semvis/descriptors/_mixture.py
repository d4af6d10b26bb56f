"""A Gaussian mixture that is symmetric under a horizontal flip, and Fisher vectors under it.

A flip either keeps or negates each axis, and the second half of the Gaussians is the mirror image
of the first. Flipping an image then only swaps the halves of its Fisher vector, so the sum of the
halves is flip-invariant, and the image need not be described twice.
"""

from typing import NamedTuple

import numpy as np

from .._utils import kmeans, signed_root, unit_rows
from ._vocabulary import principal_axes

EM_ITERATIONS = 10
VARIANCE_FLOOR = 0.02  # This is added to each variance. The PCA components' mean variance is 1.
TEMPERATURE = 3  # Softened posteriors are more stable under small changes to the image.
_MIN_LOG_ODDS = -30  # Lower values would lead to subnormal numbers, which are slow.


def symmetric_axes(
    X: np.ndarray, mirror: np.ndarray, n_dimensions: int, whitening: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """PCA of the rows and their mirror images: the mean, scaled axes, and their mirror signs."""
    even, odd = (X + X[:, mirror]) / 2, (X - X[:, mirror]) / 2
    halves = principal_axes(even, n_dimensions), principal_axes(odd, n_dimensions)
    variances, axes = map(np.hstack, zip(*halves, strict=True))
    kept = np.argsort(-variances, kind="stable")[:n_dimensions]
    signs, variances = np.where(kept < n_dimensions, 1, -1), variances[kept] + 1e-6
    # Make each axis exactly even or odd, which PCA does not guarantee for repeated eigenvalues.
    axes = (axes[:, kept] + signs * axes[mirror][:, kept]) / 2
    scale = variances ** (-whitening / 2) / np.sqrt(np.mean(variances ** (1 - whitening)))
    return even.mean(axis=0), (axes * scale).astype(np.float32), signs.astype(np.float32)


class Mixture(NamedTuple):
    """Diagonal Gaussians, one to a row."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(
        cls, X: np.ndarray, signs: np.ndarray, n_pairs: int, random_state: np.random.RandomState
    ) -> "Mixture":
        """Fit by EM, initialised by k-means on the points after flipping them all to the left."""
        one_side = np.where(X[:, -2:-1] > 0, X * signs, X)
        centres = kmeans(one_side, n_pairs, max_iter=EM_ITERATIONS, random_state=random_state)
        centres = np.resize(centres, (n_pairs, X.shape[1]))
        means, powers = np.vstack([centres, centres * signs]), with_squares(X.T)
        mixture = cls(np.ones_like(means[:, :1]), means, np.ones_like(means))
        moment_signs = np.concatenate([signs, np.ones(len(signs) + 1, np.float32)])
        for _ in range(EM_ITERATIONS):
            scorer, blocks = mixture.scorer(1), np.array_split(powers, len(X) // 1024 + 1, axis=1)
            sums = np.sum([moments(scorer, block, 1) for block in blocks], axis=0)
            tied = sums[:n_pairs] + sums[n_pairs:] * moment_signs
            first, second, counts = _split_moments(np.vstack([tied, tied * moment_signs]))
            counts = counts + 1e-3
            variances = np.maximum(second / counts - (first / counts) ** 2, 0) + VARIANCE_FLOOR
            mixture = cls(counts / counts.sum(), first / counts, variances)
        return mixture

    def scorer(self, temperature: float = TEMPERATURE) -> np.ndarray:
        """The matrix that takes ``[x, x², 1]`` to each Gaussian's log weight and density."""
        weights, means, variances = self
        constant = np.sum(means**2 / variances + np.log(variances), axis=1, keepdims=True)
        terms = means / variances, -0.5 / variances, np.log(weights) - constant / 2
        return np.hstack(terms) / np.float32(temperature)

    def fisher_vectors(self, sums: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The symmetric and the antisymmetric part of the Fisher vectors, from ``moments``."""
        _, means, variances = self
        first, second, counts = _split_moments(sums)
        # Sánchez et al. (2013), eq. 17 and 18. The weights cancel as each Gaussian is normalised.
        by_mean = (first - means * counts) / np.sqrt(variances)
        by_variance = (second - 2 * means * first + (means**2 - variances) * counts) / variances
        n_pairs = len(means) // 2
        by_mean[:, n_pairs:] *= signs
        gradients = np.concatenate([by_mean, by_variance * np.float32(0.5**0.5)], axis=2)
        gradients = unit_rows(signed_root(gradients)) / np.float32(2 * n_pairs**0.5)
        left, right = gradients.reshape(len(sums), 2, -1).transpose(1, 0, 2)
        return left + right, left - right


def with_squares(points: np.ndarray) -> np.ndarray:
    """``[x, x², 1]`` for each column."""
    return np.vstack([points, points**2, np.ones_like(points[:1])])


def moments(scorer: np.ndarray, powers: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
    """The sufficient statistics: ``powers`` summed by weight times each Gaussian's posterior."""
    odds = scorer @ powers
    odds -= odds.max(axis=0)
    np.exp(np.maximum(odds, _MIN_LOG_ODDS, out=odds), out=odds)
    return odds @ (powers * (weights / odds.sum(axis=0))).T


def _split_moments(sums: np.ndarray) -> list[np.ndarray]:
    """The first-order, second-order and zeroth-order statistics."""
    return np.split(sums, [sums.shape[-1] // 2, -1], axis=-1)
