"""Brust and Denzler's study, which also runs the analyses of the hierarchy."""

from ._result import StudyResult
from ._rows import DESCRIPTOR_WORDS, class_embeddings, suggest_synsets
from ._run import study
from ._summary import StudySummary

__all__ = [
    "DESCRIPTOR_WORDS",
    "StudyResult",
    "StudySummary",
    "class_embeddings",
    "study",
    "suggest_synsets",
]
