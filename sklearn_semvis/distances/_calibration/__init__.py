"""Thresholds, error rates and probabilities that hold on classes which a distance has not seen."""

from ._nearest_class import fit_temperature, nearest_class_threshold
from ._resemblance import Resemblance
from ._threshold import (
    MAX_IMAGES,
    MIN_CLASSES,
    MIN_IMAGES_TO_CENTRE,
    MIN_UNLABELLED,
    Calibration,
    Embed,
    LabelledPairs,
    NoVerdictError,
    calibrate,
    has_enough_classes,
    held_out_pairs,
    measured_pairs,
    rescaled_pairs,
)
from ._two_images import two_image_probabilities

__all__ = [
    "MAX_IMAGES",
    "MIN_CLASSES",
    "MIN_IMAGES_TO_CENTRE",
    "MIN_UNLABELLED",
    "Calibration",
    "Embed",
    "LabelledPairs",
    "NoVerdictError",
    "Resemblance",
    "calibrate",
    "fit_temperature",
    "has_enough_classes",
    "held_out_pairs",
    "measured_pairs",
    "nearest_class_threshold",
    "rescaled_pairs",
    "two_image_probabilities",
]
