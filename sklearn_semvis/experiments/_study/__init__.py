"""Brust and Denzler's study, which also runs the analyses of the hierarchy."""

from ._findings import DESCRIPTOR_WORDS
from ._result import StudyResult
from ._rows import class_embeddings
from ._run import study
from ._summary import StudySummary

__all__ = ["DESCRIPTOR_WORDS", "StudyResult", "StudySummary", "class_embeddings", "study"]
