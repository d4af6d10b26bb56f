"""Nearest neighbours among stored rows: exact, by a shortlist of codes, or by a graph."""

from ._kneighbors import kneighbors

__all__ = ["kneighbors"]
