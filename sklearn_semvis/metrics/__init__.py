"""How well distances tell same-category pairs from the others.

A pair is *positive* when both images show the same category, and a low distance predicts that.
"""

from ._all_pairs import all_pairs_auc, pair_blocks
from ._bootstrap import resampled_scores
from ._hierarchical import hierarchical_precision, mistake_severity
from ._pairs import (
    CalibratedPoint,
    OperatingPoint,
    accuracy_at_eer,
    all_pairs,
    check_false_positive_rate,
    equal_error_accuracy,
    operating_point,
    pair_auc,
    pair_roc_curve,
    require_both_kinds,
    roc_area,
)
from ._retrieval import map_at_r, recall_at_k

__all__ = [
    "CalibratedPoint",
    "OperatingPoint",
    "accuracy_at_eer",
    "all_pairs",
    "all_pairs_auc",
    "check_false_positive_rate",
    "equal_error_accuracy",
    "hierarchical_precision",
    "map_at_r",
    "mistake_severity",
    "operating_point",
    "pair_auc",
    "pair_blocks",
    "pair_roc_curve",
    "recall_at_k",
    "require_both_kinds",
    "resampled_scores",
    "roc_area",
]
