"""Labelled features, read in batches from an array or from a pool."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..._utils import check_labels
from ...images import are_images
from ...pairwise import check_features
from ...pool import BackgroundPool

_BATCH_ROWS = 4096


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Features with each row's position in the sorted ``classes``. An array keeps its precision."""

    source: Any
    n_features: int
    classes: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, X: Any, y: Any) -> "LabelledRows":
        if isinstance(X, BackgroundPool):
            if y is not None:
                raise ValueError("A pool has its own labels. Leave y out, or use mapping.")
            return cls(X, X.n_features, np.asarray(X.classes), np.asarray(X.codes))
        if are_images(X):
            raise ValueError("X must be features or a BackgroundPool. For images, use study().")
        features = check_features(X, "l2")
        return cls(features, features.shape[1], *encode_labels(y, features.shape[0]))

    def batches(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each batch's first index, its features, and its class codes."""
        pooled = isinstance(self.source, BackgroundPool)
        parts = (shard.read() for shard in self.source.shards) if pooled else [self.source]
        start = 0
        for part in parts:
            for first in range(0, part.shape[0], _BATCH_ROWS):
                rows = _dense(part[first : first + _BATCH_ROWS])
                yield start, rows, self.codes[start : start + len(rows)]
                start += len(rows)

    def take(self, indices: np.ndarray) -> np.ndarray:
        pooled = isinstance(self.source, BackgroundPool)
        return self.source.take(indices) if pooled else _dense(self.source[indices])


def encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position in them."""
    labels = check_labels(y, n_rows)
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():  # A CSV file loads integers as floats.
        labels = labels.astype(np.int64)
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, codes.astype(np.int32)


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else rows
