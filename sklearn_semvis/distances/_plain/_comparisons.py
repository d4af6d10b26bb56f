"""How two rows are compared. A comparison is a dictionary: its metric, and the arguments."""

from typing import Any

import numpy as np

from ..._utils import signed_root, unit_rows
from ...pairwise import METRICS, pairwise_distances

Comparison = dict[str, Any]
COMPARISONS = (*METRICS, "squared l2", "bilinear", "sum")


def compare(comparison: Comparison, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """The distance from every row of ``X`` to every row of ``Y``."""
    match comparison["metric"]:
        case "own":
            return np.asarray(comparison["function"](X, Y))
        case "squared l2":
            return np.square(pairwise_distances(X, Y, metric="l2"))
        case "bilinear":
            return _towards(comparison, X) @ Y[:, :-1].T
        case "sum":
            if X.shape[1] != comparison["terms"][-1]["stop"]:
                raise ValueError(
                    "A member of this distance must give its width in _n_features_out."
                )
            total: Any = 0
            for term in comparison["terms"]:
                columns = slice(term["start"], term["stop"])
                total += term["weight"] * compare(term["comparison"], X[:, columns], Y[:, columns])
            return signed_root(total) if comparison["root"] else total
    return pairwise_distances(X, Y, metric=comparison["metric"])


def ranking_metric(comparison: Comparison) -> str | None:
    """The metric that ranks rows as this comparison does, from `ranking_queries`, if any does."""
    metric = comparison["metric"]
    return "l2" if metric in ("squared l2", "bilinear") else metric if metric in METRICS else None


def ranking_queries(comparison: Comparison, X: np.ndarray) -> np.ndarray:
    """Queries for a search under `ranking_metric`.

    The rows of a bilinear comparison have unit length, so the least inner product with a vector is
    the least distance from its opposite (Bachrach et al., 2014). They also sum to one, but for the
    last column, so a constant may be taken from the vector.
    """
    if comparison["metric"] != "bilinear":
        return X
    towards = _towards(comparison, X)
    opposite = unit_rows(towards.mean(axis=1, keepdims=True) - towards)
    return np.pad(opposite, [(0, 0), (0, 1)]).astype(np.float32)


def _towards(comparison: Comparison, X: np.ndarray) -> np.ndarray:
    return (X[:, :-1] @ comparison["matrix"]).astype(np.float64)
