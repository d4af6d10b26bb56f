"""A distance's own methods, called through the pipeline or search that holds it."""

import numpy as np
from sklearn.base import BaseEstimator

from .._utils import apply_steps
from ..distances import unwrap_distance
from ..images import Samples


def image_distances(model: BaseEstimator, X: Samples, Y: Samples | None = None) -> np.ndarray:
    """The distance from every image of ``X`` to every image of ``Y``.

    Parameters
    ----------
    model : estimator
        A fitted distance, or a ``Pipeline``, search or ``FrozenEstimator`` that ends in one.
    X, Y : images or features
        What ``model`` was fitted on. ``Y`` defaults to ``X``.

    Returns
    -------
    ndarray of shape (len(X), len(Y))

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> import sklearn_semvis as sv
    >>> images = sv.datasets.load_fashion_sample().images[:20]
    >>> model = make_pipeline(sv.GISTTransformer(), sv.DirectDistance()).fit(images)
    >>> sv.image_distances(model, images[:3], images).shape
    (3, 20)
    """
    steps, distance = unwrap_distance(model)
    others = None if Y is None else apply_steps(steps, Y)
    return distance.pairwise_distances(apply_steps(steps, X), others)


def same_category(model: BaseEstimator, X: Samples, Y: Samples) -> np.ndarray:
    """Whether each image of ``X`` shows the same category as its partner in ``Y``.

    Parameters
    ----------
    model : estimator
        A fitted distance, or a ``Pipeline``, search or ``FrozenEstimator`` that ends in one.
    X, Y : images or features
        The two sides of the pairs, of equal length.

    Returns
    -------
    ndarray of bool
    """
    steps, distance = unwrap_distance(model)
    return distance.predict_pairs(apply_steps(steps, X), apply_steps(steps, Y))
