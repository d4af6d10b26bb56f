"""How much each block of features counts: from held-out classes, and from the rows alone."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ..._utils import unit_rows

_N_NEIGHBOURS = 3
# A block keeps 1 / e of its weight when, on average, this share of the rows lie nearer in it than
# the first block's nearest neighbours do.
_TOLERATED_RANK = 0.09
_TEMPERATURE = 1 / 30  # Of cosines, at weights that sum to one. The fit scales the weights too.


def trusted_weights(blocks: Sequence[np.ndarray], prior: np.ndarray) -> np.ndarray:
    """The prior, lowered for each block as far as it disagrees with the first about neighbours.

    Texture and colour help where they follow the subject, as on drawings or groceries. Where they
    follow the background, as on birds, they disagree with the class token and only add noise.
    """

    def cosines(block: np.ndarray) -> np.ndarray:
        rows = unit_rows(block - block.mean(axis=0))
        return rows @ rows.T - 3 * np.eye(len(rows), dtype=rows.dtype)  # Not its own neighbour.

    if len(blocks) == 1:
        return np.ones(1)
    nearest = np.argsort(-cosines(blocks[0]), axis=1, kind="stable")[:, :_N_NEIGHBOURS]
    ranks = np.zeros(len(blocks))
    for index, matrix in enumerate(map(cosines, blocks[1:]), start=1):
        theirs = np.take_along_axis(matrix, nearest, axis=1)
        ranks[index] = np.mean([np.mean(matrix > column[:, None]) for column in theirs.T])
    weights = prior * np.exp(-((ranks / _TOLERATED_RANK) ** 2))
    return weights / weights.sum()


def fitted_weights(
    folds: Iterable[tuple[Sequence[np.ndarray], np.ndarray]], start: np.ndarray
) -> np.ndarray:
    """The weights under which each positive pair best outscores its image's negative pairs.

    A fold holds the unit rows of each block, and their classes. This is a soft nearest-neighbour
    loss with one term for each positive pair (Sohn, 2016), which is convex in the weights.
    """
    problems = []
    for blocks, codes in folds:
        same = codes[:, None] == codes
        positive = same & ~np.eye(len(codes), dtype=bool)
        anchors = positive.any(axis=1)
        cosines = np.stack([block[anchors] @ block.T for block in blocks]) / np.float32(
            _TEMPERATURE
        )
        rows, columns = np.nonzero(positive[anchors])
        problems.append((cosines, ~same[anchors], rows, columns, 1 / np.bincount(rows)[rows]))
    n_anchors = sum(len(negative) for _, negative, *_ in problems)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = 0.0, np.zeros(len(weights))
        for cosines, negative, rows, columns, shares in problems:
            logits = np.tensordot(weights.astype(np.float32), cosines, 1)
            highest = logits.max(axis=1, where=negative, initial=-np.inf, keepdims=True)
            # The floor keeps out subnormal numbers, which are slow.
            odds = np.exp(np.clip(logits - highest, -50, 0)) * negative
            totals = odds.sum(axis=1)
            margins = (highest[:, 0] + np.log(totals))[rows] - logits[rows, columns]
            loss += shares @ np.logaddexp(0, margins)
            errors = shares * expit(margins)
            odds *= (np.bincount(rows, errors) / totals)[:, None]
            odds[rows, columns] = -errors
            gradient += cosines.reshape(len(weights), -1) @ odds.ravel()
        return loss / n_anchors, gradient / n_anchors

    bounds, options = [(0, 2)] * len(start), {"maxiter": 60, "ftol": 1e-6}
    weights = minimize(loss_and_gradient, start / 2, jac=True, bounds=bounds, options=options).x
    return weights / weights.sum() if weights.any() else start
