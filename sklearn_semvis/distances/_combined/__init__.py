"""A weighted sum of distances (Deselaers and Ferrari, section 5.3)."""

from ._distance import CombinedDistance

__all__ = ["CombinedDistance"]
