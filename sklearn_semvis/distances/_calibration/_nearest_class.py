"""Probabilities and a threshold for the nearest of many classes, which pairs do not give."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, stdtrit

_CONFIDENCE, _MOST_KNOWN = 0.9, 0.7
# The spread of a few distances can be small by chance. This is from scripts/fit_constants.py.
FEW_IMAGES_MARGIN = 0.5


def fit_temperature(
    scores: np.ndarray,
    true: np.ndarray,
    prior: float,
    spread: float,
    *,
    likelihood: Callable[[np.ndarray], float] = np.sum,
) -> float:
    """Temperature scaling (Guo et al., 2017): the best ``T`` for ``softmax(scores / T)``.

    ``true`` holds the column of each held-out row's label, and ``likelihood`` takes their
    log-probabilities. A log-normal prior keeps ``T`` above zero where no row is a mistake.
    """

    def loss(log_ratio: float) -> float:
        chances = log_softmax(scores / (prior * np.exp(log_ratio)), axis=1)
        return (log_ratio / spread) ** 2 / 2 - likelihood(chances[np.arange(len(true)), true])

    bounds = -5, 5
    return float(prior * np.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3}).x))


def nearest_class_threshold(
    folds: Sequence[tuple[np.ndarray, np.ndarray]], rate: float, known: np.ndarray | None = None
) -> float:
    """The distance within which at most about the share ``rate`` of unknown images has some class.

    Each fold holds the distances from the images of some left-out classes to the other classes, and
    those images' classes. An unknown image is of a new class, so each class counts equally here,
    as in hierarchical conformal prediction (Dunn et al., 2023).

    ``known`` holds the distances from held-out examples to their own classes.
    """
    nearest = np.concatenate([distances.min(axis=1) for distances, _ in folds])
    codes = np.concatenate([codes for _, codes in folds])
    weights, n_classes = 1 / np.bincount(codes)[codes], len(np.unique(codes))
    # The final model has more classes than a fold has, and each is a chance of a false match.
    share_kept = np.mean([distances.shape[1] for distances, _ in folds]) / n_classes
    quantile = np.quantile(nearest, rate * share_kept, weights=weights, method="inverted_cdf")
    # A few confusable pairs of classes make most false matches, and a small sample may lack them.
    # So this is a lower confidence bound. Its margin is relative, so that one pair of look-alikes
    # cannot take the threshold to zero.
    size = np.average(np.abs(nearest), weights=weights) or 1
    error = (np.cov(nearest, aweights=weights, ddof=0) / n_classes) ** 0.5 / size
    margin = stdtrit(n_classes - 1, _CONFIDENCE) * error + FEW_IMAGES_MARGIN / len(nearest)
    threshold = quantile * np.exp(-margin)
    # A few classes may be far apart by chance, and an unknown one may lie between them. So the
    # threshold gives up a part of the room beyond most known images: half of it, with four classes.
    room = 0 if known is None else max(threshold - np.quantile(known, _MOST_KNOWN), 0)
    return float(threshold - room * 8 / n_classes**2)
