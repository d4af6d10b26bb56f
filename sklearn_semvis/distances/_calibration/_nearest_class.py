"""Probabilities and a threshold for the nearest of many classes, which pairs do not give."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

_STANDARD_ERRORS, _FEW_CLASSES_MARGIN = 1.25, 0.4


def fit_temperature(
    scores: np.ndarray,
    true: np.ndarray,
    prior: float,
    spread: float,
    *,
    lowest: float = 0,
    likelihood: Callable[[np.ndarray], float] = np.sum,
) -> float:
    """Temperature scaling (Guo et al., 2017): the best ``T`` for ``softmax(scores / T)``.

    ``true`` holds the column of each held-out row's label, and ``likelihood`` takes their
    log-probabilities. A log-normal prior keeps ``T`` above zero where no row is a mistake.
    """

    def loss(log_ratio: float) -> float:
        chances = log_softmax(scores / (prior * np.exp(log_ratio)), axis=1)
        return (log_ratio / spread) ** 2 / 2 - likelihood(chances[np.arange(len(true)), true])

    bounds = np.log(lowest / prior) if lowest else -5, 5
    return float(prior * np.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3}).x))


def nearest_class_threshold(folds: Sequence[np.ndarray], n_classes: int, rate: float) -> float:
    """The distance within which the share ``rate`` of unknown images has some class.

    Each fold holds the distances from the images of some left-out classes to the other classes.
    """
    nearest = np.concatenate([fold.min(axis=1) for fold in folds])
    # The final model has more classes than a fold has, and each is a chance of a false match.
    share_kept = np.mean([fold.shape[1] for fold in folds]) / n_classes
    # A few confusable pairs of classes make most false matches, and a small sample may lack them.
    # The margin is relative, so that one pair of look-alikes cannot take the threshold to zero.
    margin = _STANDARD_ERRORS * nearest.std() / (np.abs(nearest).mean() or 1) / n_classes**0.5
    margin += _FEW_CLASSES_MARGIN / n_classes  # Their spread can be small by chance.
    return float(np.quantile(nearest, rate * share_kept) * np.exp(-margin))
