"""Histograms of a network's likeliest ImageNet categories, as rows of a fixed, small width.

A row holds k probabilities, then their categories' positions, and last the amount that a zero
diagonal takes from each of the image's distances.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from .._utils import row_blocks
from ..networks import class_logits
from ..taxonomy import CategoryDistances, Taxonomy, imagenet_categories


def imagenet_distances(measure: str) -> CategoryDistances:
    return CategoryDistances(Taxonomy.wordnet(), imagenet_categories(), measure)


def likeliest_categories(
    X: np.ndarray, descriptor: Any, k: int, own_measure: str | None
) -> np.ndarray:
    """These rows from a classifier's layers. The last column is 0 without an ``own_measure``."""
    rows, files = np.zeros((len(X), 2 * k + 1), np.float32), descriptor._files()
    for block in row_blocks(len(X), 1, max_rows=128):
        logits = class_logits(files, X[block])
        columns = np.sort(np.argpartition(logits, -k, axis=1)[:, -k:], axis=1)
        rows[block, :k] = softmax(np.take_along_axis(logits, columns, 1), axis=1)
        rows[block, k:-1] = columns
    if own_measure is not None:
        matrix = imagenet_distances(own_measure)
        for row in rows:
            own = row[k:-1].astype(int)
            row[-1] = row[:k] @ matrix.between(own, own) @ row[:k] / 2
    return rows


def as_histograms(rows: np.ndarray, spare: int = 0) -> sparse.csr_array:
    """The histograms in these rows, with a column for every category and ``spare`` empty ones."""
    k = rows.shape[1] // 2
    starts = np.arange(0, k * len(rows) + 1, k, dtype=np.int32)
    parts = rows[:, :k].ravel(), rows[:, k:-1].astype(np.int32).ravel(), starts
    return sparse.csr_array(parts, shape=(len(rows), len(imagenet_categories()) + spare))


def hellinger(X: sparse.csr_array, Y: sparse.csr_array, paired: bool) -> np.ndarray:
    """The squared Hellinger distance ``1 - Σ √(x y)``, of rows that sum to one."""
    X, Y = X.sqrt(), Y.sqrt()
    if paired:
        return np.maximum(1 - (X * Y).sum(axis=1), 0)
    # With one side dense, the product runs in vector instructions.
    shared = [Y @ X[block].T.toarray(order="C") for block in row_blocks(X.shape[0], 1, max_rows=64)]
    return np.maximum(1 - np.hstack(shared).T, 0)
