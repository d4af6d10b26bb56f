"""Hierarchies of concepts, and semantic similarity over them."""

from ._csv import read_synsets
from ._errors import UnresolvedConceptsError
from ._lexicon import normalize
from ._measures import MEASURES
from ._taxonomy import Taxonomy, check_taxonomy

__all__ = [
    "MEASURES",
    "Taxonomy",
    "UnresolvedConceptsError",
    "check_taxonomy",
    "normalize",
    "read_synsets",
]
