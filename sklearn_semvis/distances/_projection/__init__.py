"""A discriminant space learned from the categories of a background pool."""

from ._statistics import PoolStatistics
from ._transformer import PoolProjection

__all__ = ["PoolProjection", "PoolStatistics"]
