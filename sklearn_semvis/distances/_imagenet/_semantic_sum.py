"""Eq. 5: the summed semantic distance between two images' neighbours."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from ..._utils import row_blocks
from ...pairwise import pairwise_distances
from ...pool import BackgroundPool
from ...taxonomy import Taxonomy
from .._plain import PlainDistance, step

_MAX_BLOCK = 2048


class SemanticSum:
    """The bilinear form ``hᵢᵀ D hⱼ`` on category histograms.

    ``D`` is made in blocks, for the categories that the histograms use: whole, it would add a
    gigabyte to a model at the paper's 14,791 categories.
    """

    def __init__(
        self,
        pool: BackgroundPool,
        measure: str,
        taxonomy: Taxonomy,
        mapping: Mapping[Any, Any] | None,
    ) -> None:
        self.measure = measure
        self.taxonomy = taxonomy
        self.concepts = taxonomy.resolve(pool.classes.tolist(), mapping=mapping)
        self.counts: dict[Any, int] = dict.fromkeys(self.concepts, 0)  # For eq. 3.
        for concept, count in zip(self.concepts, pool.class_counts.tolist(), strict=True):
            self.counts[concept] += count

    def pairwise(self, first: Any, second: Any) -> np.ndarray:
        others = first if second is None else second
        used = used_categories(others)
        distances = np.empty((first.shape[0], others.shape[0]), np.float32)
        for block in row_blocks(first.shape[0], 16 * sum(others.shape), max_rows=_MAX_BLOCK):
            distances[block] = self.towards(first[block], used) @ others[:, used].T
        # The two orders round differently, and clustering refuses a matrix that is not symmetric.
        return np.minimum(distances, distances.T) if second is None else distances

    def paired(self, first: Any, second: Any) -> np.ndarray:
        distances = np.empty(first.shape[0], np.float32)
        for block in row_blocks(first.shape[0], 16 * first.shape[1], max_rows=_MAX_BLOCK):
            used = used_categories(second[block])
            distances[block] = (second[block][:, used] * self.towards(first[block], used)).sum(1)
        return distances

    def towards(self, histograms: Any, categories: np.ndarray) -> np.ndarray:
        """The summed distance from each histogram's neighbours to each of ``categories``."""
        used = used_categories(histograms)
        targets = [self.concepts[code] for code in categories]
        total = np.zeros((histograms.shape[0], len(targets)))
        for block in row_blocks(len(used), 16 * len(targets), max_rows=_MAX_BLOCK):
            sources = [self.concepts[code] for code in used[block]]
            between = self.taxonomy.distance(sources, targets, measure=self.measure, ic=self.counts)
            total += histograms[:, used[block]].astype(np.float64) @ between
        return total

    def plain(self, total: float) -> PlainDistance:
        """The plain form, for histograms that sum to ``total``."""
        matrix = self.taxonomy.distance(self.concepts, measure=self.measure, ic=self.counts)
        steps = [
            step("multiply", values=1 / total),
            step("join", branches=[[], [step("remainder")]]),
        ]
        comparison = {"metric": "bilinear", "matrix": (matrix * total**2).astype(np.float32)}
        return PlainDistance(steps, comparison, len(matrix) + 1)


class SemanticEnergy(SemanticSum):
    """Eq. 5 less half of each image's sum with itself, which is the energy distance.

    It is a squared Euclidean distance, so its exponential kernel is positive definite. That takes
    a measure of negative type, as on a tree. Any other is replaced by the nearest one that is.
    """

    MAX_CATEGORIES = 5000

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if len(self.concepts) > self.MAX_CATEGORIES:
            raise ValueError(
                f"zero_diagonal takes at most {self.MAX_CATEGORIES:,} categories, and the pool has "
                f"{len(self.concepts):,}. Use fewer, or method='histogram'."
            )
        between = self.taxonomy.distance(self.concepts, measure=self.measure, ic=self.counts)
        between = between - between.mean(axis=0, dtype=np.float64)
        values, vectors = np.linalg.eigh(between.mean(axis=1, keepdims=True) - between)
        self.factor = vectors * np.sqrt(values.clip(0) / 2)

    def pairwise(self, first: Any, second: Any) -> np.ndarray:
        others = None if second is None else second @ self.factor
        return np.square(pairwise_distances(first @ self.factor, others, metric="l2"), dtype="f4")

    def paired(self, first: Any, second: Any) -> np.ndarray:
        return np.square((first - second) @ self.factor).sum(axis=1).astype(np.float32)

    def plain(self, total: float) -> PlainDistance:
        steps = [step("project", axes=self.factor.T)]
        return PlainDistance(steps, {"metric": "squared l2"}, len(self.factor))


def used_categories(histograms: Any) -> np.ndarray:
    """The columns of sparse counts that are not all zero, or all those of dense probabilities."""
    is_sparse = sparse.issparse(histograms)
    return np.unique(histograms.indices) if is_sparse else np.arange(histograms.shape[1])
