"""The ImageNet distance of Deselaers and Ferrari (section 5.1)."""

from ._distance import ImageNetDistance as ImageNetDistance
from ._explanation import Explanation as Explanation
