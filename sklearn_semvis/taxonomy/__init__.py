"""Hierarchies of concepts, and semantic similarity over them."""

from ._layout import read_synsets as read_synsets
from ._lexicon import normalize as normalize
from ._measures import MEASURES as MEASURES
from ._resolve import UnresolvedConceptsError as UnresolvedConceptsError
from ._taxonomy import CategoryDistances as CategoryDistances
from ._taxonomy import Taxonomy as Taxonomy
from ._taxonomy import check_taxonomy as check_taxonomy
from ._wordnet import imagenet_categories as imagenet_categories
