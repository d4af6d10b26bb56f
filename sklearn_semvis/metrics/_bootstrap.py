"""Pair metrics when the classes are resampled.

Pairs that share a class are far from independent, so resampling pairs would give intervals many
times too narrow.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._utils import row_blocks
from ._pairs import all_pairs, equal_error_accuracy, roc_area

_N_QUANTILES = 128  # Of each kind of pair. The binned curve is then within 0.001 of the exact one.
_MIN_DENSITY = 0.1


def resampled_scores(
    distances: np.ndarray, codes: np.ndarray, multiplicities: np.ndarray
) -> np.ndarray:
    """AUC and accuracy at equal error, for each row of ``multiplicities``.

    A row says how many times each class code was drawn. It gives NaN if the classes drawn have no
    positive or no negative pair.
    """
    same, values = all_pairs(distances, codes)
    present, codes = np.unique(codes, return_inverse=True)
    first, second = (codes[side] for side in np.triu_indices(len(codes), 1))
    quantiles = np.linspace(0, 1, _N_QUANTILES)
    edges = np.unique([np.quantile(np.sort(values[kind]), quantiles) for kind in (same, ~same)])
    bins = np.searchsorted(edges, values) + 1  # Bin 0 stays empty: the curve's origin.

    def tally(kind: np.ndarray, column: np.ndarray, n_columns: int) -> Any:
        """The number of pairs in each bin and column: dense, for BLAS, unless nearly empty."""
        shape = len(edges) + 2, n_columns
        counts = sparse.coo_array((np.ones(len(column), np.float32), (bins[kind], column)), shape)
        return counts.toarray() if _MIN_DENSITY * np.prod(shape) < len(column) else counts.tocsr()

    right, left = np.tril_indices(len(present), -1)
    low, high = np.minimum(first, second)[~same], np.maximum(first, second)[~same]
    positives = tally(same, first[same], len(present))
    negatives = tally(~same, high * (high - 1) // 2 + low, len(left))

    scores = np.full((len(multiplicities), 2), np.nan)
    for block in row_blocks(len(multiplicities), 32 * len(left), max_rows=100):
        drawn = np.ascontiguousarray(multiplicities[block, present].T, dtype=np.float32)
        hits = np.cumsum(positives @ drawn, axis=0, dtype=np.float64).T
        false_hits = np.cumsum(negatives @ (drawn[left] * drawn[right]), axis=0, dtype=np.float64).T
        for row, true, false in zip(scores[block], hits, false_hits, strict=True):
            if true[-1] and false[-1]:
                tpr, fpr = true / true[-1], false / false[-1]
                row[:] = roc_area(fpr, tpr), equal_error_accuracy(fpr, tpr)
    return scores
