"""What is wrong with a labelled image set: labels, copies, stray images and classes."""

from ._result import Audit, ClassMerge, ClassSplit
from ._run import audit

__all__ = ["Audit", "ClassMerge", "ClassSplit", "audit"]
