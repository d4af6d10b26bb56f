"""Ways from a distance into the rest of scikit-learn."""

from ._access import image_distances, pair_auc_scorer, same_category
from ._hierarchical_scorer import hierarchical_precision_scorer
from ._pair_classifier import PairClassifier
from ._pair_split import ImageDisjointKFold
from ._taxonomy_classifier import TaxonomyClassifier
from ._transformer import DistanceTransformer

__all__ = [
    "DistanceTransformer",
    "ImageDisjointKFold",
    "PairClassifier",
    "TaxonomyClassifier",
    "hierarchical_precision_scorer",
    "image_distances",
    "pair_auc_scorer",
    "same_category",
]
