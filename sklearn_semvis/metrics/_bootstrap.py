"""Pair metrics when the classes are resampled.

Pairs that share a class are far from independent, so resampling pairs would give intervals many
times too narrow.
"""

import numpy as np
from scipy import sparse

from .._parallel import row_blocks
from ._pairs import all_pairs, equal_error_accuracy, roc_area

_N_QUANTILES = 128  # Of each kind of pair. The binned curve is then within 0.001 of the exact one.


def resampled_scores(
    distances: np.ndarray, codes: np.ndarray, multiplicities: np.ndarray
) -> np.ndarray:
    """AUC and accuracy at equal error, for each row of ``multiplicities``.

    A row says how many times each class code was drawn. It gives NaN if the classes drawn have no
    positive or no negative pair.
    """
    same, values = all_pairs(distances, codes)
    first, second = (codes[side] for side in np.triu_indices(len(codes), 1))
    quantiles = np.linspace(0, 1, _N_QUANTILES)
    edges = np.unique([np.quantile(values[kind], quantiles) for kind in (same, ~same)])
    bins = np.searchsorted(edges, values) + 1  # Bin 0 stays empty: the curve's origin.

    def tally(kind: np.ndarray, column: np.ndarray, n_columns: int) -> sparse.csr_array:
        cells = (np.ones(len(column)), (bins[kind], column))
        return sparse.csr_array(cells, shape=(len(edges) + 2, n_columns))

    n_classes = multiplicities.shape[1]
    class_pairs, column = np.unique(first[~same] * n_classes + second[~same], return_inverse=True)
    left, right = np.divmod(class_pairs, n_classes)
    positives = tally(same, first[same], n_classes)
    negatives = tally(~same, column, len(class_pairs))

    scores = np.full((len(multiplicities), 2), np.nan)
    for block in row_blocks(len(multiplicities), 32 * len(class_pairs), max_rows=100):
        drawn = np.ascontiguousarray(multiplicities[block].T, dtype=np.float64)
        hits = np.cumsum(positives @ drawn, axis=0).T
        false_hits = np.cumsum(negatives @ (drawn[left] * drawn[right]), axis=0).T
        for row, true, false in zip(scores[block], hits, false_hits, strict=True):
            if true[-1] and false[-1]:
                tpr, fpr = true / true[-1], false / false[-1]
                row[:] = roc_area(fpr, tpr), equal_error_accuracy(fpr, tpr)
    return scores
