"""Brust and Denzler's study, which also runs the analyses of the hierarchy."""

from ._descriptors import DESCRIPTOR_WORDS as DESCRIPTOR_WORDS
from ._descriptors import class_embeddings as class_embeddings
from ._descriptors import suggest_synsets as suggest_synsets
from ._result import StudyResult as StudyResult
from ._run import study as study
from ._summary import StudySummary as StudySummary
