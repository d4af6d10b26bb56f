"""A discriminant space learned from the categories of a background pool."""

from ._statistics import Discriminant as Discriminant
from ._statistics import PoolStatistics as PoolStatistics
from ._transformer import PoolProjection as PoolProjection
