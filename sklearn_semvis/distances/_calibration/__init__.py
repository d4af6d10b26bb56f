"""Thresholds, error rates and probabilities that hold on classes which a distance has not seen."""

from ._nearest_class import fit_temperature as fit_temperature
from ._nearest_class import nearest_class_threshold as nearest_class_threshold
from ._resemblance import Resemblance as Resemblance
from ._threshold import MAX_IMAGES as MAX_IMAGES
from ._threshold import MIN_CLASSES as MIN_CLASSES
from ._threshold import MIN_IMAGES_TO_CENTRE as MIN_IMAGES_TO_CENTRE
from ._threshold import MIN_UNLABELLED as MIN_UNLABELLED
from ._threshold import Calibration as Calibration
from ._threshold import Embed as Embed
from ._threshold import LabelledPairs as LabelledPairs
from ._threshold import NoVerdictError as NoVerdictError
from ._threshold import calibrate as calibrate
from ._threshold import has_enough_classes as has_enough_classes
from ._threshold import held_out_pairs as held_out_pairs
from ._threshold import measured_pairs as measured_pairs
from ._threshold import rescaled_pairs as rescaled_pairs
from ._two_images import two_image_probabilities as two_image_probabilities
