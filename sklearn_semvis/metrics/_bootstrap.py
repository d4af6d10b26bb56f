"""The cluster bootstrap of the pair metrics, which resamples whole classes.

Pairs that share a class are far from independent, so resampling pairs would give intervals many
times too narrow.
"""

import numpy as np
from scipy import sparse

from .._utils import row_blocks
from ._pairs import all_pairs, equal_error_accuracy, roc_area

# Distances are binned at this many quantiles of the positive pairs and of the negative pairs. The
# binned ROC curve is then within 0.001 of the exact one.
_N_QUANTILES = 128
_MIN_DENSITY = 0.1  # A histogram with a lower density is stored as a sparse matrix.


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
    edges = np.unique([np.quantile(np.sort(values[mask]), quantiles) for mask in (same, ~same)])
    bins = np.searchsorted(edges, values) + 1  # The empty bin 0 is the ROC curve's origin.

    def histogram(
        mask: np.ndarray, column: np.ndarray, n_columns: int
    ) -> np.ndarray | sparse.csr_array:
        """Count the mask pairs by distance bin and by column (a class, or a pair of them)."""
        shape = len(edges) + 2, n_columns
        counts = sparse.coo_array((np.ones(len(column), np.float32), (bins[mask], column)), shape)
        return counts.toarray() if _MIN_DENSITY * np.prod(shape) < len(column) else counts.tocsr()

    right, left = np.tril_indices(len(present), -1)
    low, high = np.minimum(first, second)[~same], np.maximum(first, second)[~same]
    positives = histogram(same, first[same], len(present))
    negatives = histogram(~same, high * (high - 1) // 2 + low, len(left))

    scores = np.full((len(multiplicities), 2), np.nan)
    for block in row_blocks(len(multiplicities), 32 * len(left), max_rows=100):
        drawn = np.ascontiguousarray(multiplicities[block, present].T, dtype=np.float32)
        tps = np.cumsum(positives @ drawn, axis=0, dtype=np.float64).T
        fps = np.cumsum(negatives @ (drawn[left] * drawn[right]), axis=0, dtype=np.float64).T
        for row, true, false in zip(scores[block], tps, fps, strict=True):
            if true[-1] and false[-1]:
                tpr, fpr = true / true[-1], false / false[-1]
                row[:] = roc_area(fpr, tpr), equal_error_accuracy(fpr, tpr)
    return scores
