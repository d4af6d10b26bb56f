"""Scorers of a distance, or of a pipeline or search that ends in one. All leave copies out."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._utils import apply_steps
from ..distances import unwrap_distance
from ..metrics import all_pairs_auc, hierarchical_precision, map_at_r, recall_at_k
from ..taxonomy import Taxonomy, check_taxonomy


def pair_auc_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The AUC over all pairs of ``X``, as a scorer: ``scoring={"auc": pair_auc_scorer}``."""
    steps, distance = unwrap_distance(estimator)
    rows, y, left_out = distance._rows_to_score(apply_steps(steps, X), y, estimator, X)
    return all_pairs_auc(distance._pairwise, rows, y, sample_weight, without=left_out)


def map_at_r_scorer(estimator: Any, X: Any, y: Any) -> float:
    """MAP@R where each image searches the others, as a scorer: ``scoring=map_at_r_scorer``."""
    return _ranking_score(map_at_r, estimator, X, y)


def recall_at_k_scorer(k: int = 1) -> Callable[[Any, Any, Any], float]:
    """A scorer of Recall@k, where each image searches the others: ``recall_at_k_scorer(5)``."""
    return partial(_ranking_score, recall_at_k, k=k)


def hierarchical_precision_scorer(
    taxonomy: Taxonomy | None = None, *, k: int = 250, mapping: Mapping[Any, Any] | None = None
) -> Callable[[Any, Any, Any], float]:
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
    return partial(
        _ranking_score,
        hierarchical_precision,
        taxonomy=check_taxonomy(taxonomy),
        k=k,
        mapping=mapping,
    )


def _ranking_score(metric: Any, estimator: Any, X: Any, y: Any, **options: Any) -> float:
    steps, distance = unwrap_distance(estimator)
    rows, y, left_out = distance._rows_to_score(apply_steps(steps, X), y, estimator, X)
    rows = rows[np.flatnonzero(~left_out)]
    return metric(lambda block: distance._pairwise(rows[block], rows), y[~left_out], **options)
