"""Distances between rows of features: χ², L1, L2 and cosine."""

from ._distances import paired_distances, pairwise_distances
from ._validation import METRICS, check_features, resolve_metric

__all__ = ["METRICS", "check_features", "paired_distances", "pairwise_distances", "resolve_metric"]
