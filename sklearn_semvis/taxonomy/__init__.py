"""Hierarchies of concepts, and semantic similarity over them."""

from ._categories import CategoryDistances
from ._lexicon import normalize
from ._measures import MEASURES
from ._resolve import UnresolvedConceptsError
from ._synsets import read_synsets
from ._taxonomy import Taxonomy, check_taxonomy
from ._wordnet import imagenet_categories

__all__ = [
    "MEASURES",
    "CategoryDistances",
    "Taxonomy",
    "UnresolvedConceptsError",
    "check_taxonomy",
    "imagenet_categories",
    "normalize",
    "read_synsets",
]
