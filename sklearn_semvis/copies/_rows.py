"""Copies among feature rows, for when there are no pixels to compare.

A row is a copy of another if it is much nearer to it than to the neighbour nine places on, and also
than the rows of its class are to each other. The second test keeps small, tight classes from
counting. It finds rescaled and recompressed pictures, and misses most other edits.
"""

import numpy as np

from .._utils import standardised
from ..pairwise import pairwise_distances

MAX_COPIES = 32
_LOOK_AHEAD = 9
COPY_DEPTH = MAX_COPIES + _LOOK_AHEAD

# How much nearer than other images a copy is. On GIST under χ², copies lie below 0.3 of the tenth
# neighbour's distance and most other images above 0.45. Where a false alarm costs more than a vote,
# the ratio is lower. A projection rounds differently in each batch, so even an identical row is not
# at exactly zero.
LIKELY, CLEAR, CERTAIN, IDENTICAL = 0.3, 0.2, 0.07, 1e-3
_MAX_GROUP = 1024
# The smallest spread of a class, relative to the usual one. Tighter ones may be all copies.
_TIGHTEST = 0.3


def leading_copies(
    distances: np.ndarray, spreads: np.ndarray, usual: float, ratio: float
) -> np.ndarray:
    """How many of each query's leading neighbours are its copies, from their sorted distances.

    ``spreads`` has the distance within the class of each of the first ``MAX_COPIES`` neighbours,
    and ``usual`` is that of a typical class.
    """
    ranks = np.arange(spreads.shape[1])
    further = distances[:, np.minimum(ranks + _LOOK_AHEAD, distances.shape[1] - 1)]
    is_copy = distances[:, ranks] <= ratio * _scale(further, spreads, usual)
    return np.max(is_copy * (ranks + 1), axis=1)


def repeated_rows(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Which rows are copies of an earlier one in their class."""
    repeated, original = np.zeros(len(X), bool), X
    X = standardised(X)  # So that no feature's unit or offset matters.
    if X.shape[1] < 4:  # Equal rows are no coincidence only if they hold several values.
        return repeated
    # A large class is cut along a direction, which keeps a row and its copies in one group.
    direction = np.random.default_rng(0).standard_normal((X.shape[1],), np.float32)
    order = np.lexsort([X @ direction, codes])
    classes = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    groups = [g for rows in classes for g in np.array_split(rows, len(rows) // _MAX_GROUP + 1)]
    found = []
    for rows in (np.sort(group) for group in groups if len(group) > 1):
        matrix = pairwise_distances(X[rows], metric="l2") ** 2
        ranked = np.sort(matrix, axis=1)
        further = ranked[:, _LOOK_AHEAD + 1] if len(rows) > _LOOK_AHEAD + 1 else np.inf
        to_earlier = np.where(np.tri(len(rows), k=-1, dtype=bool), matrix, np.inf).min(axis=1)
        # The upper quartile, since many of a class's pairs may be copies.
        spread = np.median(ranked[:, -(-3 * (len(rows) - 1) // 4)])
        found.append((rows, to_earlier, further, spread))
    usual = np.median([spread for *_, spread in found]) if found else 0.0
    ratio = beyond_chance(CERTAIN, X.shape[1])
    for rows, to_earlier, further, spread in found:
        repeated[rows] = to_earlier <= ratio * _scale(further, spread, usual)
    for row in np.flatnonzero(repeated):
        repeated[row] = len(np.unique(original[row])) > 2  # Not a blank or a one-hot row.
    return repeated


def beyond_chance(ratio: float, n_features: int) -> float:
    """With few features, a neighbour is often that near by chance, so the ratio must be lower."""
    return min(ratio, 1e-5 ** (2 / n_features))


def _scale(further: np.ndarray | float, spread: np.ndarray, usual: float) -> np.ndarray:
    """The distance at which images that are no copies begin."""
    return np.minimum(further, np.clip(spread, _TIGHTEST * usual, usual))
