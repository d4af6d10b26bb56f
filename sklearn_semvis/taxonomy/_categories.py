"""The distances between more categories than a matrix could hold."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._utils import row_blocks
from ._taxonomy import Taxonomy

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass
class CategoryDistances:
    """The matrix ``D`` of ``scale`` times the distances between ``concepts``, made in blocks."""

    taxonomy: Taxonomy
    concepts: Sequence[Hashable]
    measure: str
    ic: object = "intrinsic"
    scale: float = 1.0

    def between(self, rows: np.ndarray | slice, columns: np.ndarray | slice) -> np.ndarray:
        """``D[rows][:, columns]``."""
        codes = np.arange(len(self.concepts))
        a, b = ([self.concepts[code] for code in codes[side].tolist()] for side in (rows, columns))
        return self.scale * self.taxonomy.distance(a, b, measure=self.measure, ic=self.ic)

    def towards(
        self, histograms: "np.ndarray | csr_array", columns: np.ndarray | slice
    ) -> np.ndarray:
        """``histograms @ D[:, columns]``. Sparse histograms cost only the rows that they use."""
        codes = np.arange(len(self.concepts))
        used = codes if isinstance(histograms, np.ndarray) else np.unique(histograms.indices)
        total = np.zeros((histograms.shape[0], len(codes[columns])))
        for block in row_blocks(len(used), 128 * total.shape[1], max_rows=2048):
            weights = histograms[:, used[block]].astype(np.float64)
            total += weights @ self.between(used[block], columns)
        return total

    def toarray(self) -> np.ndarray:
        return self.between(slice(None), slice(None)).astype(np.float32)
