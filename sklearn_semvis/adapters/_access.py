"""Distances, verdicts and scores from a pipeline or search that ends in a distance."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils import apply_steps
from ..distances import Embedding, embed_to_score, unwrap_distance
from ..images import Samples
from ..metrics import all_pairs_auc, hierarchical_precision, map_at_r, recall_at_k
from ..taxonomy import Taxonomy, check_taxonomy

Scorer = Callable[[BaseEstimator, Samples, ArrayLike], float]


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


def pair_auc_scorer(
    estimator: BaseEstimator, X: Samples, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The AUC over all pairs of ``X``, as a scorer: ``scoring={"auc": pair_auc_scorer}``."""
    images, labels, left_out = embed_to_score(estimator, X, y)
    return all_pairs_auc(Embedding.pairwise, images, labels, sample_weight, without=left_out)


def map_at_r_scorer(estimator: BaseEstimator, X: Samples, y: ArrayLike) -> float:
    """MAP@R where each image searches the others, as a scorer: ``scoring=map_at_r_scorer``."""
    return _ranking_score(map_at_r, estimator, X, y)


def recall_at_k_scorer(k: int = 1) -> Scorer:
    """A scorer of Recall@k, where each image searches the others: ``recall_at_k_scorer(5)``."""
    return partial(_ranking_score, recall_at_k, k=k)


def hierarchical_precision_scorer(
    taxonomy: Taxonomy | None = None, *, k: int = 250, mapping: Mapping[Any, Hashable] | None = None
) -> Scorer:
    """A scorer of a distance's mAHP@k, where each image searches the others.

    Parameters
    ----------
    taxonomy, k, mapping
        As in :func:`~sklearn_semvis.metrics.hierarchical_precision`. By default, WordNet.

    Returns
    -------
    callable
        ``scorer(model, X, y)``, for ``scoring=``. The model is a fitted distance, or a pipeline or
        search that ends in one. Only a block of its distances is held at a time.

    Examples
    --------
    >>> import sklearn_semvis as sv
    >>> pets = sv.Taxonomy.from_paths(["dog/pug", "dog/corgi", "cat/manx"])
    >>> X, y = [[0], [1], [3], [9]], ["pug", "pug", "corgi", "manx"]
    >>> model = sv.DirectDistance("l2").fit(X)
    >>> sv.hierarchical_precision_scorer(pets, k=2)(model, X, y)
    0.5
    """
    taxonomy = check_taxonomy(taxonomy)
    return partial(_ranking_score, hierarchical_precision, taxonomy=taxonomy, k=k, mapping=mapping)


def _ranking_score(
    metric: Callable[..., Any],
    estimator: BaseEstimator,
    X: Samples,
    y: ArrayLike,
    **options: object,
) -> float:
    images, labels, left_out = embed_to_score(estimator, X, y)
    images = images[np.flatnonzero(~left_out)]
    return metric(lambda block: images[block].pairwise(images), labels[~left_out], **options)
