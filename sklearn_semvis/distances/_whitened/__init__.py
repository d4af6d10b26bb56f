"""Distances that whiten features within classes, and then take the cosine."""

from ._deep import DeepDistance
from ._distance import WhitenedDistance

__all__ = ["DeepDistance", "WhitenedDistance"]
