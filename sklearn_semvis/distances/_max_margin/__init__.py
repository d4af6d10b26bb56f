"""Max-margin distance learning (Deselaers and Ferrari, section 5.2)."""

from ._distance import MaxMarginDistance
from ._solver import solve_pair_svm

__all__ = ["MaxMarginDistance", "solve_pair_svm"]
