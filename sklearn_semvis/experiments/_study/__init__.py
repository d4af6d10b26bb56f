"""Brust and Denzler's study, which also runs the analyses of the hierarchy."""

from ._result import StudyResult
from ._run import study

__all__ = ["StudyResult", "study"]
