"""Ways from a distance into the rest of scikit-learn."""

from ._access import hierarchical_precision_scorer as hierarchical_precision_scorer
from ._access import image_distances as image_distances
from ._access import map_at_r_scorer as map_at_r_scorer
from ._access import pair_auc_scorer as pair_auc_scorer
from ._access import recall_at_k_scorer as recall_at_k_scorer
from ._access import same_category as same_category
from ._pairs import ImageDisjointKFold as ImageDisjointKFold
from ._pairs import PairClassifier as PairClassifier
from ._taxonomy_classifier import TaxonomyClassifier as TaxonomyClassifier
from ._transformer import DistanceTransformer as DistanceTransformer
