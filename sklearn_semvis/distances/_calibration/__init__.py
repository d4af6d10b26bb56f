"""Thresholds, error rates and probabilities that hold on classes which a distance has not seen."""

from ._nearest_class import class_probabilities, nearest_class_threshold, softmax_temperature
from ._pairs import (
    MAX_IMAGES,
    LabelledPairs,
    Measure,
    check_paired,
    class_folds,
    cross_validated_pairs,
    held_out_pairs,
    measured_pairs,
)
from ._resemblance import PoolPairs, Resemblance
from ._threshold import (
    MIN_CLASSES,
    MIN_IMAGES_TO_CENTRE,
    MIN_UNLABELLED,
    Calibration,
    NoVerdictError,
    calibrate,
    has_enough_classes,
)
from ._two_images import two_image_probabilities

__all__ = [
    "MAX_IMAGES",
    "MIN_CLASSES",
    "MIN_IMAGES_TO_CENTRE",
    "MIN_UNLABELLED",
    "Calibration",
    "LabelledPairs",
    "Measure",
    "NoVerdictError",
    "PoolPairs",
    "Resemblance",
    "calibrate",
    "check_paired",
    "class_folds",
    "class_probabilities",
    "cross_validated_pairs",
    "has_enough_classes",
    "held_out_pairs",
    "measured_pairs",
    "nearest_class_threshold",
    "softmax_temperature",
    "two_image_probabilities",
]
