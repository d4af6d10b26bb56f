"""What a search needs of the rows that it searches."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from .._utils import Arrays


class Rows(Protocol):
    """Rows that never change, under one metric. They are float32, or under cosine int8 or int16."""

    @property
    def metric(self) -> str: ...

    @property
    def n_features(self) -> int: ...

    @property
    def root(self) -> Path | None:
        """Their folder, if they have one. Then they pickle cheaply, and may go to a cluster."""

    def __len__(self) -> int: ...

    def read(self, span: range) -> Iterator[tuple[int, np.ndarray]]:
        """The rows of ``span`` in runs, with no copy, each after its first row's index."""

    def take(self, indices: np.ndarray) -> np.ndarray:
        """A float32 copy of these rows."""

    def release(self, span: range) -> None:
        """Free the memory that reading these rows has mapped."""

    def cached(self, name: str, span: range, compute: Callable[[], Arrays]) -> Arrays:
        """The result of ``compute()``, which depends only on the rows of ``span``."""


class MatrixRows:
    """A matrix in memory, as `Rows`. Its index lasts as long as this object."""

    root = None

    def __init__(self, X: np.ndarray, metric: str) -> None:
        is_kept = metric == "cosine" and X.dtype in (np.int8, np.int16)
        self.X, self.metric = np.ascontiguousarray(X, None if is_kept else np.float32), metric
        self.n_features: int = self.X.shape[1]

    def __len__(self) -> int:
        return len(self.X)

    def read(self, span: range) -> Iterator[tuple[int, np.ndarray]]:
        yield span.start, self.X[span.start : span.stop]

    def take(self, indices: np.ndarray) -> np.ndarray:
        return self.X[indices].astype(np.float32, copy=False)

    def release(self, span: range) -> None:
        pass

    def cached(self, name: str, span: range, compute: Callable[[], Arrays]) -> Arrays:
        return compute()
