"""Dividing points into a given number of clusters."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform

from .._utils import (
    centre_scorer,
    class_means,
    group_sums,
    kmeans,
    leading_axes,
    nearest_centres,
    sample_rows,
    unit_rows,
)
from ..neighbors import ward_clusters

MAX_POINTS = 3000  # Ward's method takes quadratic time, so k-means first reduces more to so many.
_MAX_COMPONENTS, _WHITENING = 256, 0.6
_N_ROUNDS, _ROWS_PER_CENTRE = 12, 12


class Components:
    """The principal components of some points, partly whitened.

    The centres of k clusters span about the first k of them (Ding and He, 2004), and the rest is
    noise. Whitening keeps the broadest distinctions from drowning the finer ones.
    """

    def __init__(self, points: np.ndarray, metric: str) -> None:
        # Clusters go by direction. One more coordinate, a constant, turns a length into an angle.
        constant = 0 if metric == "cosine" else 2
        sample = points[sample_rows(len(points), 2 * MAX_POINTS)]
        sample = np.pad(sample, [(0, 0), (0, 1)], constant_values=constant if sample.any() else 1)
        values, axes = leading_axes(sample.T, _MAX_COMPONENTS)
        axes = (axes / (values / values[0]) ** (_WHITENING / 2)).astype(np.float32)
        self._axes, self._offset = axes[:-1], constant * axes[-1]

    def of(self, points: np.ndarray) -> np.ndarray:
        return points @ self._axes + self._offset


def find_centres(components: np.ndarray, count: int, n_jobs: int | None) -> np.ndarray:
    """The centres of ``count`` clusters, or of fewer if too few points differ."""
    n_centres = max(count, MAX_POINTS)
    sample = sample_rows(len(components), _ROWS_PER_CENTRE * n_centres)
    rows = unit_rows(components[sample, : _width(count)])
    if len(rows) > MAX_POINTS:
        rng = np.random.RandomState(0)
        rows = unit_rows(kmeans(rows, n_centres, max_iter=4, random_state=rng, n_jobs=n_jobs))
    if len(rows) <= count:
        return rows
    distances = np.sqrt(np.maximum(2 - 2 * squareform(rows @ rows.T, checks=False), 0))
    codes = _refined(rows, ward_clusters(distances, [count])[0])
    return unit_rows(class_means(rows, codes))


def find_uneven_centres(components: np.ndarray, count: int, n_jobs: int | None) -> np.ndarray:
    """The same from twice as many clusters, joined by average linkage, which ignores their sizes.

    Ward's method and k-means would rather divide a large class than part two small ones.
    """
    parts = find_centres(components, 2 * count + 1, n_jobs)
    rows, codes = unit_rows(components[:, : parts.shape[1]]), assign(components, parts)
    codes = np.unique(codes, return_inverse=True)[1]
    if codes.max() >= count:
        means = class_means(unit_rows(rows[:, : _width(count)]), codes)
        tree = linkage(np.maximum(1 - squareform(means @ means.T, checks=False), 0), "average")
        codes = cut_tree(tree, count)[codes, 0]
    return unit_rows(class_means(rows, codes))


def assign(components: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The number of each point's nearest centre."""
    return nearest_centres(components[:, : centres.shape[1]], centre_scorer(centres))


def _width(count: int) -> int:
    return count + count // 7 + 2


def _refined(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Hartigan's method on the sphere: a row moves to the cluster whose sum it lengthens most.

    Lloyd's method hardly moves a row of a small cluster, since that row draws the centre to itself.
    """
    rng, count = np.random.default_rng(0), codes.max() + 1
    for _ in range(_N_ROUNDS):
        sums, signs = group_sums(rows, codes, count), np.ones((len(rows), count), np.float32)
        signs[np.arange(len(rows)), codes] = -1  # It is taken from its own, and added to another.
        lengths = np.linalg.norm(sums, axis=1)
        changed = np.sqrt(np.maximum(lengths**2 + 2 * signs * (rows @ sums.T) + 1, 0))
        best = (signs * (changed - lengths)).argmax(axis=1)
        # If all moved at once, some would only swap places. No cluster may be left empty.
        stays = (best == codes) | (rng.random(len(rows)) < 0.5)
        codes = np.where(stays | (np.bincount(codes, stays)[codes] == 0), codes, best)
    return codes
