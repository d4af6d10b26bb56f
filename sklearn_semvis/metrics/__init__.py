"""How well distances tell same-category pairs from the others.

A pair is *positive* when both images show the same category, and a low distance predicts that.
"""

from ._bootstrap import resampled_scores
from ._pairs import (
    OperatingPoint,
    WeightedPairs,
    accuracy_at_eer,
    all_pairs,
    check_false_positive_rate,
    equal_error_accuracy,
    operating_point,
    pair_auc,
    pair_roc_curve,
    require_both_kinds,
    roc_area,
    streamed_auc,
)

__all__ = [
    "OperatingPoint",
    "WeightedPairs",
    "accuracy_at_eer",
    "all_pairs",
    "check_false_positive_rate",
    "equal_error_accuracy",
    "operating_point",
    "pair_auc",
    "pair_roc_curve",
    "require_both_kinds",
    "resampled_scores",
    "roc_area",
    "streamed_auc",
]
