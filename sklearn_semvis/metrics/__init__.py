"""How well distances tell same-category pairs from the others.

A pair is *positive* when both images show the same category, and a low distance predicts that.
"""

from ._all_pairs import all_pairs_auc as all_pairs_auc
from ._all_pairs import pair_blocks as pair_blocks
from ._all_pairs import resampled_scores as resampled_scores
from ._hierarchical import hierarchical_precision as hierarchical_precision
from ._hierarchical import mistake_severity as mistake_severity
from ._pairs import CalibratedPoint as CalibratedPoint
from ._pairs import OperatingPoint as OperatingPoint
from ._pairs import accuracy_at_eer as accuracy_at_eer
from ._pairs import all_pairs as all_pairs
from ._pairs import check_false_positive_rate as check_false_positive_rate
from ._pairs import equal_error_accuracy as equal_error_accuracy
from ._pairs import operating_point as operating_point
from ._pairs import pair_auc as pair_auc
from ._pairs import pair_roc_curve as pair_roc_curve
from ._pairs import require_both_kinds as require_both_kinds
from ._retrieval import map_at_r as map_at_r
from ._retrieval import recall_at_k as recall_at_k
