"""Large-margin nearest neighbour (Deselaers and Ferrari, section 5.2)."""

from ._distance import LMNN

__all__ = ["LMNN"]
