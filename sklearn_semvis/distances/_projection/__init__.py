"""A discriminant space learned from the categories of a background pool."""

from ._statistics import Discriminant, PoolStatistics
from ._transformer import PoolProjection

__all__ = ["Discriminant", "PoolProjection", "PoolStatistics"]
