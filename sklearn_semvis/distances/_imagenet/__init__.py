"""The ImageNet distance of Deselaers and Ferrari (section 5.1)."""

from ._classifier import ImageNetClassifier as ImageNetClassifier
from ._classifier import imagenet_tree as imagenet_tree
from ._classifier import pretrained_classifier as pretrained_classifier
from ._distance import ImageNetDistance as ImageNetDistance
from ._explanation import Explanation as Explanation
