"""The distance behind ``best``: a descriptor beside its projection through the pool."""

from ._distance import SemanticDistance as SemanticDistance
