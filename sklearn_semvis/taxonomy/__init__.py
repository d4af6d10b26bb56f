"""Hierarchies of concepts, and semantic similarity over them."""

from ._csv import read_synsets
from ._errors import UnresolvedConceptsError
from ._measures import MEASURES
from ._taxonomy import Taxonomy

__all__ = ["MEASURES", "Taxonomy", "UnresolvedConceptsError", "read_synsets"]
