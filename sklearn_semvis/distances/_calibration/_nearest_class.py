"""Probabilities and a threshold for the nearest of many classes, which pairs do not give."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

# Distances from some images to every class, and the column of each image's own class.
ClassDistances = tuple[np.ndarray, np.ndarray]

_PRIOR_TEMPERATURE = 0.1  # As a multiple of the mean distance to the nearest other class.
_STANDARD_ERRORS, _FEW_CLASSES_MARGIN = 1.25, 0.4


def class_probabilities(distances: np.ndarray, temperature: float) -> np.ndarray:
    """The softmax over each row of distances to classes."""
    return softmax(-distances / temperature, axis=1)


def softmax_temperature(seen: ClassDistances, held_out: Sequence[ClassDistances]) -> float:
    """Temperature scaling (Guo et al., 2017) on held-out images.

    The training images, ``seen``, give a prior, which keeps the temperature above zero where every
    held-out image is classified rightly.
    """
    distances, own = seen
    others = distances[np.arange(distances.shape[1]) != own[:, None]].reshape(len(own), -1)
    scale = np.abs(others.min(axis=1)).mean() if others.size else 0
    prior = _PRIOR_TEMPERATURE * (scale or 1)

    def loss(log_ratio: float) -> float:
        temperature, total = prior * np.exp(log_ratio), 2 * log_ratio**2
        for distances, own in held_out:
            total -= log_softmax(-distances / temperature, axis=1)[np.arange(len(own)), own].sum()
        return total

    return float(prior * np.exp(minimize_scalar(loss, bounds=(-5, 5)).x))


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
