"""A study's descriptors: those for the hierarchy's analyses, and the one behind its findings."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import StandardScaler

from ..._utils import check_choice, class_means, content_key, unit_rows
from ...descriptors import (
    BoVWTransformer,
    ColorHistTransformer,
    EmbeddingTransformer,
    GISTTransformer,
    as_rows,
)
from ...distances import ImageNetClassifier
from ...networks import local_files
from ...taxonomy import Taxonomy
from .._hierarchy import HierarchyAnalysis, ranked_prototypes, records
from .._sample import Data, Sample, class_cap, data_to_study, sample_evenly, shuffled_by_class

N_EXAMPLES = 4

Descriptors = Mapping[str, BaseEstimator]
Analyze = Callable[..., HierarchyAnalysis]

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


def make_descriptors(
    descriptors: Sequence[str] | Descriptors, n_images: int, seed: int, **options: Any
) -> Descriptors:
    """Unfitted transformers by name, from names or from a user's own."""
    if isinstance(descriptors, Mapping):
        return {name: clone(transformer) for name, transformer in descriptors.items()}
    # k-means gets 100 local descriptors from each image, as it does by default from 1,000 images.
    n_descriptors = 100 * min(n_images, 1000)
    built_in = {
        "gist": GISTTransformer(**options),
        "color": ColorHistTransformer(**options),
        "bovw": BoVWTransformer(max_descriptors=n_descriptors, random_state=seed, **options),
    }
    names = [descriptors] if isinstance(descriptors, str) else list(descriptors or ())
    for name in names:
        check_choice(name, "Each of descriptors, unless they are a dict of transformers,", built_in)
    return {name: built_in[name] for name in names}


def analyze_all(
    analyze: Analyze,
    descriptors: Descriptors,
    sample: Sample,
    features: np.ndarray,
    crops: Sample | None,
) -> dict[tuple[str, str], HierarchyAnalysis]:
    """An analysis for each descriptor and view. ``features`` are GIST or the user's own."""
    if descriptors and not sample.has_images:
        only = analyze(sample.source) if sample.is_pool else analyze_rows(analyze, features, sample)
        return {("features", "full"): only}
    analyses = {}
    for name, descriptor in descriptors.items():
        measure = partial(analyze, metric=_metric_for(descriptor))
        is_at_hand = content_key(descriptor) == content_key(GISTTransformer())
        described = features if is_at_hand else descriptor.fit_transform(sample.items())
        analyses[name, "full"] = analyze_rows(measure, described, sample)
        if crops:
            described = descriptor.transform(crops.items())
            analyses[name, "box"] = analyze_rows(measure, described, crops)
    return analyses


def _metric_for(descriptor: BaseEstimator) -> str:
    """The paper's choice: χ² for histograms, and otherwise squared Euclidean distance."""
    words = isinstance(descriptor, BoVWTransformer) and descriptor.encoding == "histogram"
    return "chi2" if words or isinstance(descriptor, ColorHistTransformer) else "sqeuclidean"


def analyze_rows(analyze: Analyze, features: np.ndarray, sample: Sample) -> HierarchyAnalysis:
    """Analyse a sample's features, with prototypes numbered as the data is."""
    analysis = analyze(features, sample.classes[sample.codes])
    for table in analysis.categories, analysis.best_prototypes, analysis.worst_prototypes:
        table["prototype"] = sample.rows[table["prototype"]]
    return analysis


def prototypes(
    analysis: HierarchyAnalysis | None, sample: Sample, *, classes_only: bool = False
) -> dict[str, list[dict[str, Any]]]:
    """The best and the worst prototypes, with their pictures."""
    if analysis is None:
        return {"best": [], "worst": []}
    table = analysis.categories
    if classes_only:  # Otherwise the worst are always the broadest concepts.
        rows = ranked_prototypes(table, (table["n_classes"] == 1) & (table["n_images"] > 1))
    else:
        rows = ranked_prototypes(table, table["n_images"] >= analysis.min_images)
    n = len(analysis.best_prototypes["q"])
    # With few categories the two lists would overlap, so each has at most half of them.
    ends = {"best": rows[: -(-len(rows) // 2)][:n], "worst": rows[::-1][: len(rows) // 2][:n]}
    shown = {key: table[key] for key in ("name", "q", "n_images", "n_classes")}
    shown["index"] = table["prototype"]
    found = {kind: records(shown, end) for kind, end in ends.items()}
    for record in found["best"] + found["worst"]:
        record["file"] = sample.file_at(record["index"])
        record["image"] = sample.thumbnail_at(record["index"]) if sample.has_images else None
    return found


def typical_rows(features: np.ndarray, sample: Sample) -> dict[Any, list[int]]:
    """Each class's images that lie nearest to its mean."""
    found = {}
    for code, label in enumerate(sample.classes.tolist() if sample.has_images else ()):
        own = features[is_member := sample.codes == code]
        nearest = np.argsort(np.linalg.norm(own - own.mean(axis=0), axis=1), kind="stable")
        found[label] = sample.rows[is_member][nearest[:N_EXAMPLES]].tolist()
    return found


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
    items = sample.items()
    return as_rows(transformer.fit_transform(items), len(sample)) if sample.has_images else items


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
    return _embeddings(data_to_study(X, y), descriptor, device, n_jobs=n_jobs, verbose=verbose)[1]


def suggest_synsets(
    X: Data,
    y: ArrayLike | None,
    taxonomy: Taxonomy,
    mapping: Mapping[Any, Any] | None,
    **options: Any,
) -> tuple[str, str]:
    """:meth:`Taxonomy.synsets_csv` with the help of the images, and a sentence on what it used."""
    data, used, visual = data_to_study(X, y), "the names alone", None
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
    if descriptor == "auto" and data.has_images and classifier.is_downloaded():
        descriptor = classifier
    if isinstance(descriptor, ImageNetClassifier):
        words, rows = "the ImageNet classifier", descriptor.predict_proba(sample.items())
    else:
        name, transformer = choose_descriptor(descriptor, len(sample), 0, device, **options)
        words = DESCRIPTOR_WORDS[name if data.has_images else "features"]
        rows = comparable(describe(transformer, sample))
    return words, class_means(rows, sample.codes).astype(np.float64)
