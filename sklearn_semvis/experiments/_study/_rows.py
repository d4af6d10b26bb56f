"""The rows that a study's findings rest on: those of the best descriptor at hand."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from ..._utils import check_choice, group_sums, unit_rows
from ...descriptors import EmbeddingTransformer, as_rows, local_files
from ._data import StudyData, check_data, class_cap, sample_evenly
from ._descriptors import make_descriptors
from ._separate import SeparateImages, shuffle_classes

DESCRIPTORS = ("auto", "deep", "gist", "color", "bovw")
# A network is slow beside the rest of a study, so it sees a sample of a large data set.
_MAX_NETWORK_IMAGES = 1200
_MIN_NETWORK_IMAGES_PER_CLASS = 6
_IMAGES_PER_MEAN = 5


def choose_descriptor(descriptor: Any, n_images: int, seed: int, **options: Any) -> tuple[str, Any]:
    """The descriptor's name, and an unfitted transformer. "auto" never downloads."""
    if hasattr(descriptor, "fit_transform"):
        return "custom", clone(descriptor)
    check_choice(descriptor, "descriptor, unless it is a transformer,", DESCRIPTORS)
    network = EmbeddingTransformer(**options)
    if descriptor == "deep" or (descriptor == "auto" and local_files(network.model)):
        return "deep", network
    name = "gist" if descriptor == "auto" else descriptor
    return name, make_descriptors(name, n_images, seed, **options)[name]


def sample_for_network(codes: np.ndarray, seed: int) -> np.ndarray:
    """The first images of each class, in the order that also splits them for the test of H2."""
    sizes = np.bincount(codes)
    cap = max(class_cap(sizes, _MAX_NETWORK_IMAGES), _MIN_NETWORK_IMAGES_PER_CLASS)
    return np.flatnonzero(shuffle_classes(codes, seed)[0] < cap)


def describe(transformer: Any, data: StudyData, rows: np.ndarray) -> np.ndarray:
    return as_rows(transformer.fit_transform(data.images_at(rows)), len(rows))


def comparable(rows: np.ndarray) -> np.ndarray:
    """Centred rows of length 1. Histograms and energies are first made about Gaussian."""
    rows = StandardScaler().fit_transform(np.sqrt(rows)) if rows.min() >= 0 else unit_rows(rows)
    return unit_rows(rows - rows.mean(axis=0))


def mean_rows(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    sizes = np.bincount(codes)
    return group_sums(rows, codes, len(sizes)) / sizes[:, None]


def mean_similarity(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The cosine between the classes' centred means.

    A mean over pairs of images would make a class of dull images resemble every other.
    """
    means = mean_rows(rows, codes)
    directions = unit_rows(means - means.mean(axis=0))
    return directions @ directions.T


def separate_matrices(
    separate: SeparateImages, rows: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The two matrices for the test of H2. ``rows`` describe the images at ``positions``."""
    if not len(separate.rows):
        return separate.confusion, separate.confusion
    _, compared, described = np.intersect1d(separate.rows, positions, return_indices=True)
    return separate.confusion, mean_similarity(rows[described], separate.codes[compared])


def class_embeddings(
    X: Any, y: Any, *, descriptor: Any = "auto", n_jobs: int | None = None, verbose: bool = False
) -> np.ndarray:
    """The mean row of a few images of each class, for :meth:`Taxonomy.suggest`'s ``visual``.

    Parameters
    ----------
    X, y, descriptor, n_jobs, verbose
        Images and their classes, as in :func:`study`.

    Returns
    -------
    ndarray of shape (n_classes, n_features)
        The classes are in sorted order.
    """
    data = check_data(X, y)
    rows = sample_evenly(data.codes, _IMAGES_PER_MEAN * len(data.classes), np.random.default_rng(0))
    if data.images is None:
        described = data.features_at(rows)
    else:
        _, transformer = choose_descriptor(descriptor, len(rows), 0, n_jobs=n_jobs, verbose=verbose)
        described = describe(transformer, data, rows)
    return mean_rows(comparable(described), data.codes[rows])
