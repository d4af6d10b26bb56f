"""Distances between rows of features: χ², L1, L2 and cosine."""

from ._distances import paired_distances, pairwise_distances
from ._pair import distance, listed_distances
from ._tiles import FEW_ROWS, distances_from, tile_shape
from ._validation import METRICS, check_features, resolve_metric

__all__ = [
    "FEW_ROWS",
    "METRICS",
    "check_features",
    "distance",
    "distances_from",
    "listed_distances",
    "paired_distances",
    "pairwise_distances",
    "resolve_metric",
    "tile_shape",
]
