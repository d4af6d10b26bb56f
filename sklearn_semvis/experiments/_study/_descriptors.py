"""Deselaers and Ferrari's analyses as a study runs them: for each descriptor, and for crops."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._utils import check_choice
from ...descriptors import BoVWTransformer, ColorHistTransformer, GISTTransformer
from ...images import Crop, read_image
from .._hierarchy import HierarchyAnalysis
from ._data import StudyData

THUMBNAIL_SIDE = 96
N_EXAMPLES = 4


def make_descriptors(descriptors: Any, n_images: int, seed: int, **options: Any) -> dict[str, Any]:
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
    analyze: Callable[..., HierarchyAnalysis],
    descriptors: Mapping[str, Any],
    data: StudyData,
    rows: np.ndarray,
    features: np.ndarray,
    crops: Mapping[int, Crop] | None,
) -> dict[tuple[str, str], HierarchyAnalysis]:
    """An analysis for each descriptor and view. ``features`` are GIST or the user's own."""
    if not descriptors:
        return {}
    if data.pool is not None:
        return {("features", "full"): analyze(data.pool)}
    if data.images is None:
        return {("features", "full"): _analyze_rows(analyze, features, data, rows)}
    analyses = {}
    for name, descriptor in descriptors.items():
        measure = partial(analyze, metric=_metric_for(descriptor))
        # ``features`` already holds the default GIST of these images.
        described = (
            features
            if _is_default_gist(descriptor)
            else descriptor.fit_transform(data.images_at(rows))
        )
        analyses[name, "full"] = _analyze_rows(measure, described, data, rows)
        if crops:
            described = descriptor.transform(list(crops.values()))
            analyses[name, "box"] = _analyze_rows(measure, described, data, np.array(list(crops)))
    return analyses


def _is_default_gist(descriptor: Any) -> bool:
    plain = GISTTransformer().get_params()
    return type(descriptor) is GISTTransformer and all(
        np.array_equal(value, plain[name])
        for name, value in descriptor.get_params().items()
        if name not in ("n_jobs", "verbose")
    )


def _metric_for(descriptor: Any) -> str:
    """The paper's choice: χ² for histograms, and otherwise squared Euclidean distance."""
    words = isinstance(descriptor, BoVWTransformer) and descriptor.encoding == "histogram"
    return "chi2" if words or isinstance(descriptor, ColorHistTransformer) else "sqeuclidean"


def _analyze_rows(
    analyze: Callable[..., HierarchyAnalysis],
    features: np.ndarray,
    data: StudyData,
    rows: np.ndarray,
) -> HierarchyAnalysis:
    """Analyse the features of some rows of the data, with prototypes numbered as the data is."""
    analysis = analyze(features, data.classes[data.codes[rows]])
    tables = {
        name: getattr(analysis, name) | {"prototype": rows[getattr(analysis, name)["prototype"]]}
        for name in ("categories", "best_prototypes", "worst_prototypes")
    }
    return replace(analysis, **tables)


def prototypes(
    hierarchy: Mapping[Any, HierarchyAnalysis], data: StudyData
) -> dict[str, list[dict[str, Any]]]:
    """The first analysis's best and worst prototypes, with their pictures."""
    if not hierarchy:
        return {"best": [], "worst": []}

    def records(table: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
        columns = [table[column].tolist() for column in ("name", "q", "n_images", "prototype")]
        return [
            {"name": name, "q": q, "n_images": n, "index": row, "image": _thumbnail(data, row)}
            for name, q, n, row in zip(*columns, strict=True)
        ]

    first = next(iter(hierarchy.values()))
    best, worst = records(first.best_prototypes), records(first.worst_prototypes)
    # With few categories the two lists overlap, so each is cut to half of the categories.
    concepts = {*first.best_prototypes["concept"], *first.worst_prototypes["concept"]}
    return {"best": best[: -(-len(concepts) // 2)], "worst": worst[: len(concepts) // 2]}


def examples(features: np.ndarray, data: StudyData, rows: np.ndarray) -> dict[Any, list[Any]]:
    """Each class's images that lie nearest to its mean. ``features`` describe ``rows``."""
    if data.images is None:
        return {}
    codes, found = data.codes[rows], {}
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        distances = np.linalg.norm(features[members] - features[members].mean(axis=0), axis=1)
        typical = rows[members[np.argsort(distances, kind="stable")[:N_EXAMPLES]]]
        found[data.classes.item(code)] = [_thumbnail(data, row) for row in typical]
    return found


def _thumbnail(data: StudyData, row: int) -> np.ndarray | None:
    if data.images is None:
        return None
    return read_image(data.images[row], max_side=THUMBNAIL_SIDE).copy()
