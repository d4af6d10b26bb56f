"""Labelled features, read in batches from an array or from a pool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..._utils import check_labels
from ...images import ImageLike, are_images
from ...pairwise import check_features
from ...pool import BackgroundPool

_BATCH_ROWS = 4096

Data: TypeAlias = ArrayLike | Sequence[ImageLike] | BackgroundPool


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Features with each row's position in the sorted ``classes``. An array keeps its precision."""

    source: Any
    n_features: int
    classes: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, X: Data, y: ArrayLike | None) -> "LabelledRows":
        if isinstance(X, BackgroundPool):
            if y is not None:
                raise ValueError("A pool has its own labels. Leave y out, or use mapping.")
            return cls(X, X.n_features, np.asarray(X.classes), np.asarray(X.codes))
        if are_images(X):
            raise ValueError("X must be features or a BackgroundPool. For images, use study().")
        features = check_features(X, "l2")
        return cls(features, features.shape[1], *encode_labels(y, features.shape[0]))

    @property
    def is_pool(self) -> bool:
        return isinstance(self.source, BackgroundPool)

    def batches(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each batch's first index, its features, and its class codes."""
        parts = (shard.read() for shard in self.source.shards) if self.is_pool else [self.source]
        start = 0
        for part in parts:
            for first in range(0, part.shape[0], _BATCH_ROWS):
                rows = _dense(part[first : first + _BATCH_ROWS])
                yield start, rows, self.codes[start : start + len(rows)]
                start += len(rows)

    def take(self, indices: np.ndarray) -> np.ndarray:
        return self.source.take(indices) if self.is_pool else _dense(self.source[indices])


def encode_labels(y: ArrayLike | None, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position in them."""
    labels = check_labels(y, n_rows)
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():  # A CSV file loads integers as floats.
        labels = labels.astype(np.int64)
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, codes.astype(np.int32)


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else rows
