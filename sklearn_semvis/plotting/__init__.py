"""The figures of both papers, as scikit-learn style displays. Drawing needs the extra ``plot``."""

from ._classes import AgreementDisplay, ClassPairsDisplay, ClassSimilarityDisplay
from ._curves import DistanceCurveDisplay, SemanticSpanDisplay, VisualScaleDisplay
from ._evaluation import NeighborsCurveDisplay, PairRocDisplay
from ._gist import GISTDisplay
from ._neighbors import SharedNeighborsDisplay
from ._prototypes import PrototypeDisplay

__all__ = [
    "AgreementDisplay",
    "ClassPairsDisplay",
    "ClassSimilarityDisplay",
    "DistanceCurveDisplay",
    "GISTDisplay",
    "NeighborsCurveDisplay",
    "PairRocDisplay",
    "PrototypeDisplay",
    "SemanticSpanDisplay",
    "SharedNeighborsDisplay",
    "VisualScaleDisplay",
]
