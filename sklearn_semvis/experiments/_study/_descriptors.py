"""Deselaers and Ferrari's analyses as a study runs them: for each descriptor, and for crops."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from ..._utils import check_choice, content_key
from ...descriptors import BoVWTransformer, ColorHistTransformer, GISTTransformer
from .._hierarchy import HierarchyAnalysis, ranked_prototypes, records
from ._data import Sample

N_EXAMPLES = 4

Descriptors = Mapping[str, BaseEstimator]
Analyze = Callable[..., HierarchyAnalysis]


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
    if descriptors and sample.features:
        if sample.features.is_pool:
            return {("features", "full"): analyze(sample.features.source)}
        return {("features", "full"): analyze_rows(analyze, features, sample)}
    analyses = {}
    for name, descriptor in descriptors.items():
        measure = partial(analyze, metric=_metric_for(descriptor))
        is_at_hand = content_key(descriptor) == content_key(GISTTransformer())
        described = features if is_at_hand else descriptor.fit_transform(sample.items())
        analyses[name, "full"] = analyze_rows(measure, described, sample)
        if crops:
            analyses[name, "box"] = analyze_rows(
                measure, descriptor.transform(crops.items()), crops
            )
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
    found = {
        kind: records(shown | {"index": table["prototype"]}, end) for kind, end in ends.items()
    }
    for record in found["best"] + found["worst"]:
        record["file"] = sample.file_at(record["index"])
        record["image"] = None if sample.features else sample.thumbnail_at(record["index"])
    return found


def typical_rows(features: np.ndarray, sample: Sample) -> dict[Any, list[int]]:
    """Each class's images that lie nearest to its mean."""
    found = {}
    for code, label in enumerate(() if sample.features else sample.classes.tolist()):
        own = features[is_member := sample.codes == code]
        nearest = np.argsort(np.linalg.norm(own - own.mean(axis=0), axis=1), kind="stable")
        found[label] = sample.rows[is_member][nearest[:N_EXAMPLES]].tolist()
    return found
