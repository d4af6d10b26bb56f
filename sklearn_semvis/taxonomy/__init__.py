"""Hierarchies of concepts, and semantic similarity over them."""

from ._lexicon import normalize
from ._measures import MEASURES
from ._resolve import UnresolvedConceptsError
from ._synsets import read_synsets
from ._taxonomy import Taxonomy, check_taxonomy

__all__ = [
    "MEASURES",
    "Taxonomy",
    "UnresolvedConceptsError",
    "check_taxonomy",
    "normalize",
    "read_synsets",
]
