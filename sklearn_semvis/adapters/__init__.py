"""Ways from a distance into the rest of scikit-learn."""

from ._access import image_distances, same_category
from ._pair_classifier import PairClassifier
from ._pair_split import ImageDisjointKFold
from ._scorers import (
    hierarchical_precision_scorer,
    map_at_r_scorer,
    pair_auc_scorer,
    recall_at_k_scorer,
)
from ._taxonomy_classifier import TaxonomyClassifier
from ._transformer import DistanceTransformer

__all__ = [
    "DistanceTransformer",
    "ImageDisjointKFold",
    "PairClassifier",
    "TaxonomyClassifier",
    "hierarchical_precision_scorer",
    "image_distances",
    "map_at_r_scorer",
    "pair_auc_scorer",
    "recall_at_k_scorer",
    "same_category",
]
