"""Eq. 5: the summed semantic distance between two images' neighbours."""

from collections.abc import Hashable, Mapping
from copy import copy

import numpy as np

from ...pool import BackgroundPool
from ...taxonomy import CategoryDistances, Taxonomy
from .._plain import Comparison, Step, step

_MAX_ENERGY_CATEGORIES = 5000


class SemanticSum(CategoryDistances):
    """The matrix ``D`` of the bilinear form ``hᵢᵀ D hⱼ`` on category histograms.

    It is made in blocks, for the categories that the histograms use: whole, it would add a
    gigabyte to a model at the paper's 14,791 categories.

    Less half of each image's sum with itself, the form is the energy distance: the squared
    Euclidean distance along ``axes``, whose exponential kernel is positive definite. That takes a
    measure of negative type, as on a tree. Any other is replaced by the nearest one that is.
    """

    def __init__(
        self,
        pool: BackgroundPool,
        measure: str,
        taxonomy: Taxonomy,
        mapping: Mapping[Hashable, Hashable] | None,
        zero_diagonal: bool,
    ) -> None:
        concepts = taxonomy.resolve(pool.classes.tolist(), mapping=mapping)
        counts = dict.fromkeys(concepts, 0)  # For eq. 3.
        for concept, count in zip(concepts, pool.class_counts.tolist(), strict=True):
            counts[concept] += count
        super().__init__(taxonomy, concepts, measure, counts)
        self.axes = self._energy_axes() if zero_diagonal else None

    def steps(self, total: float) -> list[Step]:
        """From histograms that sum to ``total`` to the rows of `comparison`."""
        if self.axes is not None:
            return [step("project", axes=self.axes)]
        with_remainder = step("join", branches=[[], [step("remainder")]])  # A search needs that.
        return [step("multiply", values=1 / total), with_remainder]

    def comparison(self, total: float) -> Comparison:
        if self.axes is not None:
            return {"metric": "squared l2", "dtype": "float32"}  # So that equal distances tie.
        matrix = copy(self)
        matrix.scale = total**2
        return {"metric": "bilinear", "matrix": matrix}

    def _energy_axes(self) -> np.ndarray:
        if len(self.concepts) > _MAX_ENERGY_CATEGORIES:
            raise ValueError(
                f"zero_diagonal takes at most {_MAX_ENERGY_CATEGORIES:,} categories, and the pool "
                f"has {len(self.concepts):,}. Use fewer, or method='histogram'."
            )
        between = self.toarray()
        between = between - between.mean(axis=0, dtype=np.float64)
        values, vectors = np.linalg.eigh(between.mean(axis=1, keepdims=True) - between)
        return (vectors * np.sqrt(values.clip(0) / 2)).T
