"""Eq. 5: the summed semantic distance between two images' neighbours."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from ..._utils import row_blocks
from ...pool import BackgroundPool
from ...taxonomy import Taxonomy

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

    def pairwise(self, first: sparse.csr_array, second: sparse.csr_array | None) -> np.ndarray:
        others = first if second is None else second
        used = np.unique(others.indices)
        distances = np.empty((first.shape[0], others.shape[0]), np.float32)
        for block in row_blocks(first.shape[0], 16 * sum(others.shape), max_rows=_MAX_BLOCK):
            distances[block] = self.towards(first[block], used) @ others[:, used].T
        # The two orders round differently, and clustering refuses a matrix that is not symmetric.
        return np.minimum(distances, distances.T) if second is None else distances

    def paired(self, first: sparse.csr_array, second: sparse.csr_array) -> np.ndarray:
        distances = np.empty(first.shape[0], np.float32)
        for block in row_blocks(first.shape[0], 16 * first.shape[1], max_rows=_MAX_BLOCK):
            used = np.unique(second[block].indices)
            distances[block] = (second[block][:, used] * self.towards(first[block], used)).sum(1)
        return distances

    def towards(self, histograms: sparse.csr_array, categories: np.ndarray) -> np.ndarray:
        """The summed distance from each histogram's neighbours to each of ``categories``."""
        used = np.unique(histograms.indices)
        targets = [self.concepts[code] for code in categories]
        total = np.zeros((histograms.shape[0], len(targets)))
        for block in row_blocks(len(used), 16 * len(targets), max_rows=_MAX_BLOCK):
            sources = [self.concepts[code] for code in used[block]]
            between = self.taxonomy.distance(sources, targets, measure=self.measure, ic=self.counts)
            total += histograms[:, used[block]].astype(np.float64) @ between
        return total
