"""Scores over all pairs of some images: the AUC in bounded memory, and a cluster bootstrap."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from .._utils import row_blocks
from ._pairs import all_pairs, equal_error_accuracy, require_both_kinds

_MAX_BLOCK_PAIRS = 2**22
_MAX_LEVELS = 2**19

WeightedPairs = tuple[np.ndarray, np.ndarray | None]  # Distances, and their weights if any.
Pairwise = Callable[[Any, Any], np.ndarray]  # Takes two parts of anything that can be indexed.

# Distances are binned at this many quantiles of the positive pairs and of the negative pairs. The
# binned ROC curve is then within 0.001 of the exact one.
_N_QUANTILES = 128
_MIN_DENSITY = 0.1  # A histogram with a lower density is stored as a sparse matrix.


def all_pairs_auc(
    pairwise: Pairwise,
    rows: Any,
    y: np.ndarray,
    sample_weight: ArrayLike | None = None,
    *,
    without: np.ndarray,
) -> float:
    """The AUC of ``pairwise(rows, rows)``. A pair weighs the product of its images' weights."""
    codes = np.unique(y, return_inverse=True)[1]
    order, weights = np.argsort(codes, kind="stable"), None
    order = order[~without[order]]
    if sample_weight is not None:
        weights = column_or_1d(check_array(sample_weight, ensure_2d=False, dtype=np.float64))
        check_consistent_length(codes, weights)
        if (weights < 0).any():
            raise ValueError("sample_weight has negative values.")
        order = order[weights[order] > 0]
        weights = weights[order]
    rows, codes = rows[order], codes[order]
    sizes = np.bincount(codes)
    n_positive = int(sizes @ (sizes - 1)) // 2
    require_both_kinds(n_positive, len(codes) * (len(codes) - 1) // 2 - n_positive)
    blocks = partial(_pairs_by_block, pairwise, rows, codes, weights)
    # Both kinds are counted at and between the distances of the positive pairs, which is exact. If
    # those are too many, a sample of them serves, and the AUC is right to about 1e-6.
    step = -(-n_positive // _MAX_LEVELS)
    sample = [(d[::step].copy(), w if step == 1 else None) for d, w in blocks(same=True)]
    levels = np.unique(np.concatenate([found for found, _ in sample]))
    positives = _histogram(levels, sample if step == 1 else blocks(same=True))
    negatives = _histogram(levels, blocks(same=False))
    wins = negatives @ (np.cumsum(positives) - positives / 2)  # A tie counts as a half.
    return float(wins / positives.sum() / negatives.sum())


def pair_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Blocks of the rows of a distance matrix, each small enough to rank or count at once."""
    return row_blocks(n_rows, 60 * n_columns, max_rows=max(1, _MAX_BLOCK_PAIRS // n_columns))


def _histogram(levels: np.ndarray, blocks: Iterable[WeightedPairs]) -> np.ndarray:
    """The weight of the pairs below the first level, at it, below the second, and so on."""
    totals = np.zeros(2 * len(levels) + 1)
    for distances, weights in blocks:
        if weights is None:
            distances = np.sort(distances)  # Sorted keys make the searches faster.
        else:
            distances, weights = distances[order := np.argsort(distances)], weights[order]
        below = np.searchsorted(levels, distances)
        is_tied = levels.take(below, mode="clip") == distances
        totals += np.bincount(2 * below + is_tied, weights, len(totals))
    return totals


def _pairs_by_block(
    pairwise: Pairwise, rows: Any, codes: np.ndarray, weights: np.ndarray | None, *, same: bool
) -> Iterator[WeightedPairs]:
    """The positive or the negative pairs of rows sorted by class, a block at a time."""
    n_rows = len(codes)
    class_end = np.searchsorted(codes, codes, side="right")
    for block in pair_blocks(n_rows, n_rows):
        ends = class_end[block, None]
        span = slice(block.start, ends[-1, 0]) if same else slice(ends[0, 0], n_rows)
        columns = np.arange(span.start, span.stop)
        if not len(columns):
            continue
        later = columns > np.arange(block.start, block.stop)[:, None]
        kept = later & (columns < ends) if same else columns >= ends
        yield (
            pairwise(rows[block], rows[span])[kept],
            None if weights is None else np.outer(weights[block], weights[span])[kept],
        )


def resampled_scores(
    distances: np.ndarray, codes: np.ndarray, multiplicities: np.ndarray
) -> np.ndarray:
    """AUC and accuracy at equal error, for each row of ``multiplicities``.

    A row says how many times each class code was drawn. It gives NaN if the classes drawn have no
    positive or no negative pair. Whole classes are resampled, since pairs that share a class are
    far from independent: resampling pairs would give intervals many times too narrow.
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
                row[:] = np.trapezoid(tpr, fpr), equal_error_accuracy(fpr, tpr)
    return scores
