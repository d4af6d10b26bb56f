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
        return {("features", "full"): analyze_rows(analyze, features, data, rows)}
    analyses = {}
    for name, descriptor in descriptors.items():
        measure = partial(analyze, metric=_metric_for(descriptor))
        # ``features`` already holds the default GIST of these images.
        described = (
            features
            if _is_default_gist(descriptor)
            else descriptor.fit_transform(data.images_at(rows))
        )
        analyses[name, "full"] = analyze_rows(measure, described, data, rows)
        if crops:
            described = descriptor.transform(list(crops.values()))
            analyses[name, "box"] = analyze_rows(measure, described, data, np.array(list(crops)))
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


def analyze_rows(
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
    analysis: HierarchyAnalysis | None, data: StudyData, *, classes_only: bool = False
) -> dict[str, list[dict[str, Any]]]:
    """The best and the worst prototypes, with their pictures."""
    if analysis is None:
        return {"best": [], "worst": []}

    def records(table: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
        return [
            {key: table[key].item(i) for key in ("name", "q", "n_images", "n_classes")}
            | {"index": row, "file": data.file_at(row)}
            | {"image": None if data.images is None else thumbnail(data, row)}
            for i, row in enumerate(table["prototype"].tolist())
        ]

    tables = [analysis.best_prototypes, analysis.worst_prototypes]
    if classes_only:  # Otherwise the worst are always the broadest concepts.
        table = analysis.categories
        rows = np.flatnonzero((table["n_classes"] == 1) & (table["n_images"] > 1))
        # A class shares its prototype with the ancestors that have no other class.
        rows = rows[np.argsort(-table["depth"][rows], kind="stable")]
        rows = rows[np.unique(table["prototype"][rows], return_index=True)[1]]
        rows, n = rows[np.argsort(table["q"][rows], kind="stable")], len(tables[0]["q"])
        tables = [{k: v[ends[:n]] for k, v in table.items()} for ends in (rows, rows[::-1])]
    best, worst = map(records, tables)
    # With few categories the two lists overlap, so each is cut to half of the categories.
    concepts = {*tables[0]["concept"], *tables[1]["concept"]}
    return {"best": best[: -(-len(concepts) // 2)], "worst": worst[: len(concepts) // 2]}


def typical_rows(features: np.ndarray, data: StudyData, rows: np.ndarray) -> dict[Any, list[int]]:
    """Each class's images that lie nearest to its mean. ``features`` describe ``rows``."""
    if data.images is None:
        return {}
    codes, found = data.codes[rows], {}
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        distances = np.linalg.norm(features[members] - features[members].mean(axis=0), axis=1)
        typical = rows[members[np.argsort(distances, kind="stable")[:N_EXAMPLES]]]
        found[data.classes.item(code)] = typical.tolist()
    return found


def thumbnail(data: StudyData, row: int) -> np.ndarray:
    assert data.images is not None
    return read_image(data.images[row], max_side=THUMBNAIL_SIDE).copy()
