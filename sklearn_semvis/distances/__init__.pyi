from ._access import image_distances as image_distances
from ._access import pair_auc_scorer as pair_auc_scorer
from ._access import same_category as same_category
from ._base import BaseDistance as BaseDistance
from ._direct import DirectDistance as DirectDistance
from ._explanation import Explanation as Explanation
from ._imagenet import ImageNetDistance as ImageNetDistance
