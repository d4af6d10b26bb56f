"""The figures of both papers, as scikit-learn style displays. Drawing needs the extra ``plot``."""

from ._base import BaseDisplay
from ._classes import AgreementDisplay, ClassPairsDisplay, ClassSimilarityDisplay
from ._curves import (
    VIEW_NAMES,
    DistanceCurveDisplay,
    SemanticSpanDisplay,
    VisualScaleDisplay,
    analysis_name,
)
from ._evaluation import NeighborsCurveDisplay, PairRocDisplay
from ._gist import GISTDisplay
from ._neighbors import SharedNeighborsDisplay
from ._prototypes import PrototypeDisplay
from ._verdicts import MatchingRegionsDisplay, ReliabilityDisplay

__all__ = [
    "VIEW_NAMES",
    "AgreementDisplay",
    "BaseDisplay",
    "ClassPairsDisplay",
    "ClassSimilarityDisplay",
    "DistanceCurveDisplay",
    "GISTDisplay",
    "MatchingRegionsDisplay",
    "NeighborsCurveDisplay",
    "PairRocDisplay",
    "PrototypeDisplay",
    "ReliabilityDisplay",
    "SemanticSpanDisplay",
    "SharedNeighborsDisplay",
    "VisualScaleDisplay",
    "analysis_name",
]
