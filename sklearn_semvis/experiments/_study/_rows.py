"""The rows that a study's findings rest on: those of the best descriptor at hand."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import StandardScaler

from ..._utils import check_choice, class_means, unit_rows
from ...descriptors import EmbeddingTransformer, as_rows
from ...distances import ImageNetClassifier
from ...networks import local_files
from ...taxonomy import Taxonomy
from .._hierarchy import Data
from ._data import Sample, class_cap, sample_evenly, shuffled_by_class
from ._descriptors import make_descriptors

DESCRIPTORS = ("auto", "deep", "gist", "color", "bovw")
DESCRIPTOR_WORDS = {
    "deep": "DINOv2",
    "gist": "GIST",
    "color": "colour",
    "bovw": "visual words",
    "custom": "your descriptor",
    "features": "the features",
}
# A network is slow beside the rest of a study, so it sees a sample of a large data set.
_MAX_NETWORK_IMAGES = 1200
_MIN_NETWORK_IMAGES_PER_CLASS = 6
_IMAGES_PER_MEAN = 5


def choose_descriptor(
    descriptor: str | BaseEstimator, n_images: int, seed: int, device: str | None, **options: Any
) -> tuple[str, BaseEstimator]:
    """The descriptor's name, and an unfitted transformer. "auto" never downloads."""
    if hasattr(descriptor, "fit_transform"):
        return "custom", clone(descriptor)
    check_choice(descriptor, "descriptor, unless it is a transformer,", DESCRIPTORS)
    network = EmbeddingTransformer(device=device, **options)
    if descriptor == "deep" or (descriptor == "auto" and local_files(network.model)):
        return "deep", network
    name = "gist" if descriptor == "auto" else descriptor
    return name, make_descriptors(name, n_images, seed, **options)[name]


def places_in_class(codes: np.ndarray, seed: int) -> tuple[np.ndarray, np.random.Generator]:
    """Each image's place in a random order of its class, and the generator that drew it."""
    order = shuffled_by_class(codes, rng := np.random.default_rng([seed, 1]))
    return np.argsort(order) - np.searchsorted(codes[order], codes), rng


def sample_for_network(sample: Sample, seed: int) -> Sample:
    """The first images of each class, in the order that also splits them for the test of H2."""
    cap = class_cap(np.bincount(sample.codes), _MAX_NETWORK_IMAGES)
    return sample[places_in_class(sample.codes, seed)[0] < max(cap, _MIN_NETWORK_IMAGES_PER_CLASS)]


def describe(transformer: BaseEstimator, sample: Sample) -> np.ndarray:
    images = sample.items()
    return images if sample.features else as_rows(transformer.fit_transform(images), len(sample))


def comparable(rows: np.ndarray) -> np.ndarray:
    """Centred rows of length 1. Histograms and energies are first made about Gaussian."""
    rows = StandardScaler().fit_transform(np.sqrt(rows)) if rows.min() >= 0 else unit_rows(rows)
    return unit_rows(rows - rows.mean(axis=0))


def mean_similarity(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The cosine between the classes' centred means.

    A mean over pairs of images would make a class of dull images resemble every other.
    """
    means = class_means(rows, codes).astype(np.float64)  # So that all of the diagonal ties at 1.
    directions = unit_rows(means - means.mean(axis=0))
    return directions @ directions.T


def class_embeddings(
    X: Data,
    y: ArrayLike,
    *,
    descriptor: str | BaseEstimator = "auto",
    device: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> np.ndarray:
    """The mean row of a few images of each class, for :meth:`Taxonomy.suggest`'s ``visual``.

    Parameters
    ----------
    X, y, descriptor, device, n_jobs, verbose
        Images and their classes, as in :func:`study`. Here ``descriptor`` may also be an
        :class:`ImageNetClassifier`, whose probabilities are then the rows. ``"auto"`` prefers that
        if it has been downloaded.

    Returns
    -------
    ndarray of shape (n_classes, n_features)
        The classes are in sorted order.
    """
    return _embeddings(Sample.of(X, y), descriptor, device, n_jobs=n_jobs, verbose=verbose)[1]


def suggest_synsets(
    X: Data,
    y: ArrayLike | None,
    taxonomy: Taxonomy,
    mapping: Mapping[Any, Any] | None,
    **options: Any,
) -> tuple[str, str]:
    """:meth:`Taxonomy.synsets_csv` with the help of the images, and a sentence on what it used."""
    data, used, visual = Sample.of(X, y), "the names alone", None
    names, mapping = data.classes.tolist(), mapping or {}
    if any(len(taxonomy.senses(mapping.get(name, name))) != 1 for name in names):
        words, visual = _embeddings(data, **options)
        used = f"the names, and from the images as seen by {words}"
    return taxonomy.synsets_csv(names, mapping, visual=visual), f"They are guessed from {used}."


def _embeddings(
    data: Sample, descriptor: str | BaseEstimator, device: str | None, **options: Any
) -> tuple[str, np.ndarray]:
    """What described the images, in words, and each class's mean row."""
    rng, classifier = np.random.default_rng(0), ImageNetClassifier(device=device, **options)
    sample = data[sample_evenly(data.codes, _IMAGES_PER_MEAN * len(data.classes), rng)]
    if descriptor == "auto" and not data.features and classifier.is_downloaded():
        descriptor = classifier
    if isinstance(descriptor, ImageNetClassifier):
        words, rows = "the ImageNet classifier", descriptor.predict_proba(sample.items())
    else:
        name, transformer = choose_descriptor(descriptor, len(sample), 0, device, **options)
        words = DESCRIPTOR_WORDS["features" if data.features else name]
        rows = comparable(describe(transformer, sample))
    return words, class_means(rows, sample.codes).astype(np.float64)
