"""Probabilities and a threshold for the nearest of many classes, which pairs do not give."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

# With one example of a class, known images are taken to lie at this share of the distance of the
# nearer unknown ones. It is from scripts/fit_constants.py.
KNOWN_SHARE = 0.6
# With more examples, their own distances give that share, up to this one. Left-out classes are few,
# and the images of each are alike, so the quantile is then taken at the second share of the rate.
_MOST_KNOWN_SHARE, _RATE_SHARE = 0.85, 0.7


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
    to_others: tuple[np.ndarray, np.ndarray],
    to_own: tuple[np.ndarray, np.ndarray] | None,
    rate: float,
) -> float:
    """The distance within which about the share ``rate`` of unknown images has some class.

    Each pair holds distances and the images' classes: from images of left-out classes to the
    nearest other class, and from held-out examples to their own. An unknown image is of a new
    class, so classes count equally, as in hierarchical conformal prediction (Dunn et al., 2023).
    """
    n_classes = len(np.unique(to_others[1]))
    if to_own is None:
        unknown = _class_quantile(*to_others, rate * (n_classes - 1) / n_classes)
        known = KNOWN_SHARE * unknown
    else:
        unknown = _class_quantile(*to_others, rate * _RATE_SHARE)
        known = min(_class_quantile(*to_own, 0.5), _MOST_KNOWN_SHARE * unknown)
    # This is the chance that a new class is one of the closest pair, which no left-out class shows.
    # As far as it exceeds the rate, the threshold retreats to the known images.
    unseen, with_four_classes = 2 / (n_classes + 1), 2 / 5
    retreat = np.clip((unseen - rate) / with_four_classes, 0, 1)
    return float(unknown - retreat * max(unknown - known, 0))


def _class_quantile(values: np.ndarray, codes: np.ndarray, level: float) -> float:
    weights = 1 / np.bincount(codes)[codes]
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
