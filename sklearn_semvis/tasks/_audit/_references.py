"""A fitted model with some images of every class, which other images are compared with.

A similarity here is one minus a distance over the mean distance. So for any model it is 1 between
equal images, and about 0 between unrelated ones.
"""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from ..._utils import sample_for_pairs, sample_rows
from ...distances import embed, fit_model
from ...model_selection import ClassLabels

_MAX_TRAINING = 1500


def fit_clone(
    model: Any, X: Any, rows: np.ndarray, codes: np.ndarray, n_jobs: int | None, *, labelled: bool
) -> Any:
    """A clone of the model, fitted on a bounded sample of these rows."""
    rows = np.sort(rows)
    rows = rows[sample_for_pairs(codes[rows], _MAX_TRAINING)]
    labels = ClassLabels(codes[rows]) if labelled else None
    return fit_model(model, _safe_indexing(X, rows), labels, n_jobs, as_fold=True).model


class References:
    """The positions ``members`` of each class, embedded by a fitted model, class after class."""

    def __init__(self, model: Any, X: Any, members: list[np.ndarray], n_jobs: int | None) -> None:
        self._embed = lambda rows: embed(model, _safe_indexing(X, rows), n_jobs)
        self.positions = np.concatenate(members)
        self.sizes = np.array([len(rows) for rows in members])
        self.starts = self.sizes.cumsum() - self.sizes
        self._rows = self._embed(self.positions)
        some = self._rows[sample_rows(len(self.positions), 1000)].pairwise()
        # Not every distance is zero from an image to itself.
        self._zero = float(np.diagonal(some).mean())
        self._unit = float(some.sum() - some.trace()) / (some.size - len(some)) - self._zero or 1.0

    def similarities(self, rows: np.ndarray) -> np.ndarray:
        """From the images at these positions to every reference."""
        return self._similarities(self._embed(rows), self._rows)

    def within(self) -> list[np.ndarray]:
        """The similarities among each class's references."""
        return [
            self._similarities(self._rows[start : start + size]) if size else np.zeros((0, 0))
            for start, size in zip(self.starts, self.sizes, strict=True)
        ]

    def class_sums(self, matrix: np.ndarray) -> np.ndarray:
        """From a column for each reference to a column for each class."""
        sums, present = np.zeros((len(matrix), len(self.sizes)), np.float32), self.sizes > 0
        sums[:, present] = np.add.reduceat(matrix, self.starts[present], axis=1, dtype=np.float32)
        return sums

    def _similarities(self, first: Any, second: Any = None) -> np.ndarray:
        distances = np.asarray(first.pairwise(second), np.float32)
        return 1 - (distances - self._zero) / self._unit
