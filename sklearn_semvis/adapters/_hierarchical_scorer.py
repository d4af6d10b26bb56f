"""Hierarchical precision as a scorer of distances."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .._utils import apply_steps, check_labels
from ..distances import unwrap_distance
from ..metrics import hierarchical_precision
from ..taxonomy import Taxonomy, check_taxonomy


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
    return partial(_score, taxonomy=check_taxonomy(taxonomy), k=k, mapping=mapping)


def _score(estimator: Any, X: Any, y: Any, **options: Any) -> float:
    steps, distance = unwrap_distance(estimator)
    rows = distance._rows(apply_steps(steps, X))
    labels = check_labels(y, rows.shape[0])
    return hierarchical_precision(lambda b: distance._pairwise(rows[b], rows), labels, **options)
