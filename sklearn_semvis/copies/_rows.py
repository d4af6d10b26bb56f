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
_POSSIBLE = 0.5  # On a network's rows, nearly all edited and marked photos lie within this.
_MAX_GROUP, _MIN_DISTINCT = 1024, 50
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
    is_copy = distances[:, ranks] <= ratio * np.minimum(further, _bounded(spreads, usual))
    return np.max(is_copy * (ranks + 1), axis=1)


def repeated_rows(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Which rows are copies of an earlier one in their class."""
    scaled = standardised(X)  # So that no feature's unit or offset matters.
    if scaled.shape[1] < 4:  # Equal rows are no coincidence only if they hold several values.
        return np.zeros(len(X), bool)
    to_earlier, _, further, spreads = _within_classes(scaled, codes)
    repeated = to_earlier <= beyond_chance(CERTAIN, scaled.shape[1]) * np.minimum(further, spreads)
    for row in np.flatnonzero(repeated):
        repeated[row] = len(np.unique(X[row])) > 2  # Not a blank or a one-hot row.
    return repeated


def copies_among_neighbors(
    similarities: np.ndarray, neighbors: np.ndarray, n_features: int
) -> np.ndarray:
    """Which rows of a graph are far nearer to an earlier row than to their last neighbour.

    None are if few rows would be left, since those are rather small, tight classes.
    """
    distances = np.maximum(1 - similarities, 0)
    is_copy = distances < beyond_chance(LIKELY, n_features) * distances[:, -1:]
    found = (is_copy & (neighbors < np.arange(len(neighbors))[:, None])).any(axis=1)
    return found & (np.sum(~found) >= _MIN_DISTINCT)


def close_rows(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The rows that lie near enough to another of their class for a copy to flatter a model."""
    _, to_nearest, _, spreads = _within_classes(X, codes)
    return np.flatnonzero(to_nearest <= _POSSIBLE * spreads)


def beyond_chance(ratio: float, n_features: int) -> float:
    """With few features, a neighbour is often that near by chance, so the ratio must be lower."""
    return min(ratio, 1e-5 ** (2 / n_features))


def _within_classes(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Squared distances in a class: to an earlier row, the nearest, the tenth, and as a rule."""
    # A large class is cut along a direction, which keeps a row and its copies in one group.
    direction = np.random.default_rng(0).standard_normal((X.shape[1],), np.float32)
    order = np.lexsort([X @ direction, codes])
    classes = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    groups = [g for rows in classes for g in np.array_split(rows, len(rows) // _MAX_GROUP + 1)]
    found, spreads = np.tile([[np.inf], [np.inf], [np.inf], [0]], len(X)), []
    for rows in (np.sort(group) for group in groups if len(group) > 1):
        matrix = pairwise_distances(X[rows], metric="l2") ** 2
        ranked = np.sort(matrix, axis=1)
        found[0, rows] = np.where(np.tri(len(rows), k=-1, dtype=bool), matrix, np.inf).min(axis=1)
        found[1, rows] = ranked[:, 1]
        found[2, rows] = ranked[:, _LOOK_AHEAD + 1] if len(rows) > _LOOK_AHEAD + 1 else np.inf
        # The upper quartile, since many of a class's pairs may be copies.
        spreads.append(np.median(ranked[:, -(-3 * (len(rows) - 1) // 4)]))
        found[3, rows] = spreads[-1]
    found[3] = _bounded(found[3], np.median(spreads or [0]))
    return found


def _bounded(spreads: np.ndarray, usual: float) -> np.ndarray:
    return np.clip(spreads, _TIGHTEST * usual, usual)
