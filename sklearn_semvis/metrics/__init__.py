"""How well distances tell same-category pairs from the others.

A pair is *positive* when both images show the same category, and a low distance predicts that.
"""

from ._pairs import (
    OperatingPoint,
    accuracy_at_eer,
    all_pairs,
    operating_point,
    pair_auc,
    pair_roc_curve,
)

__all__ = [
    "OperatingPoint",
    "accuracy_at_eer",
    "all_pairs",
    "operating_point",
    "pair_auc",
    "pair_roc_curve",
]
