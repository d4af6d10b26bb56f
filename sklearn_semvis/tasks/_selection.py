"""Which images to label: a typical one from each part of the collection that lacks a label."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from .._utils import are_unlabelled, check_number, counted, group_sums, sample_rows
from ..copies import near_duplicate_groups, repeated_rows
from ..images import ImageArray, Samples, validate_inner_input
from ._graph import ImageSpace
from ._partition import MAX_POINTS, Components, assign, find_centres

_MAX_CANDIDATES = 10_000
_MARGIN, _DOUBT_WEIGHT = 0.1, 0.3


def select_images(
    X: Samples,
    n: int,
    *,
    labelled: ArrayLike | None = None,
    model: BaseEstimator | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> np.ndarray:
    """Choose the images that are most worth labelling next.

    The images are divided into clusters, and the largest that have no label yet each give their
    most typical image (Hacohen et al., 2022). If ``labelled`` names two classes or more, it prefers
    the clusters and images that those leave in doubt. It never chooses a near duplicate of a chosen
    or a labelled image. Of a large collection it reads a random 10,000, or ten for each to choose.

    Parameters
    ----------
    X : sequence of images, or array-like of shape (n_images, n_features)
    n : int
        How many to choose. If too few distinct images are left, it warns and gives those.
    labelled : array-like or None, default=None
        The labels so far, with ``""``, None or -1 for each image that has none. It may also be a
        boolean mask of the labelled images, or their positions.
    model, device, n_jobs, verbose
        As in :class:`ImageClustering`.

    Returns
    -------
    ndarray of int, of shape (n,)
        Positions in ``X``, the most useful first.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_semvis import select_images
    >>> X, y = load_digits(return_X_y=True)
    >>> len(set(y[select_images(X, 20)]))
    10
    """
    check_number(n, "n", 0)
    checked = validate_inner_input(BaseEstimator(), X, reset=True)
    classes = _known_classes(labelled, len(checked))
    known, free = np.flatnonzero(classes >= 0), np.flatnonzero(classes < 0)
    free = free[sample_rows(len(free), max(_MAX_CANDIDATES, 10 * n))]
    rows = np.r_[known, free]  # Of several copies, the first is kept.
    images = _safe_indexing(checked, rows)

    space = ImageSpace(model, images, device, n_jobs, verbose)
    points = space.points
    if isinstance(images, ImageArray):
        groups = near_duplicate_groups(images, n_jobs=n_jobs, verbose=verbose)
        is_kept = np.isin(np.arange(len(rows)), np.unique(groups, return_index=True)[1])
    else:
        is_kept = ~repeated_rows(points, np.zeros(len(rows), int))
    is_kept[: len(known)] = True
    rows, points = rows[is_kept], points[is_kept]

    components = Components(points, space.metric).of(points)
    count = max(1, n + min(len(known), MAX_POINTS // 2))
    clusters = assign(components, find_centres(components, count, n_jobs))
    ranked = rows[_ranked(points, clusters, classes[rows], _doubts(space, points, classes[rows]))]
    if len(ranked) < n:
        warnings.warn(
            f"Chose {counted(len(ranked), 'image')} and not {n:,}, since all the others are "
            "labelled or near duplicates.",
            stacklevel=2,
        )
    return ranked[:n]


def _known_classes(labelled: ArrayLike | None, n_images: int) -> np.ndarray:
    """A number for each image's class, or -1. If the classes are not given, they are all 0."""
    given, codes = np.array([] if labelled is None else labelled, object), np.full(n_images, -1)
    kinds = {np.asarray(value).dtype.kind for value in given.flat}
    if given.shape == (n_images,) and kinds == {"b"}:
        codes[given.astype(bool)] = 0
    elif given.shape == (n_images,):
        known = ~are_unlabelled(given)
        codes[known] = np.unique(given[known].astype(str), return_inverse=True)[1]
    elif given.ndim == 1 and kinds <= {"i", "u"} and all(0 <= row < n_images for row in given):
        codes[given.astype(int)] = 0
    else:
        raise ValueError(
            f"labelled must hold a label, or True or False, for each of the {n_images:,} images. "
            f"Or else it holds the positions of the labelled ones, from 0 to {n_images - 1:,}."
        )
    return codes


def _ranked(
    points: np.ndarray, clusters: np.ndarray, classes: np.ndarray, doubts: np.ndarray
) -> np.ndarray:
    """The unlabelled points: the best of each cluster, then the second best, and so on."""
    is_free, totals = classes < 0, np.bincount(clusters, doubts)
    means = group_sums(points * doubts[:, None], clusters, len(totals))
    means = means[clusters] / totals.clip(1e-30)[clusters, None]
    merits = _DOUBT_WEIGHT * doubts - np.sum((points - means) ** 2, axis=1) / 2
    # Where there is no doubt to go by, a labelled image takes its cluster's first place.
    merits[~is_free] = -np.inf if classes.max() > 0 else np.inf
    order = np.lexsort([-merits, clusters])
    places = np.arange(len(order)) - np.searchsorted(clusters[order], clusters[order])
    order = order[np.lexsort([-totals[clusters[order]], places])]
    return order[is_free[order]]


def _doubts(space: ImageSpace, points: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """1 between two classes' means, and less the further ahead the nearest is."""
    if classes.max() < 1:
        return np.ones(len(points), np.float32)
    means = space.centres(points[classes >= 0], classes[classes >= 0])
    second, best = np.sort(points @ means.T - np.sum(means**2, axis=1) / 2, axis=1)[:, -2:].T
    return np.exp((second - best) / _MARGIN) * (classes < 0)
