"""The figures of both papers, as scikit-learn style displays. Drawing needs the extra ``plot``."""

from ._base import BaseDisplay as BaseDisplay
from ._classes import AgreementDisplay as AgreementDisplay
from ._classes import ClassSimilarityDisplay as ClassSimilarityDisplay
from ._curves import VIEW_NAMES as VIEW_NAMES
from ._curves import DistanceCurveDisplay as DistanceCurveDisplay
from ._curves import SemanticSpanDisplay as SemanticSpanDisplay
from ._curves import VisualScaleDisplay as VisualScaleDisplay
from ._curves import analysis_name as analysis_name
from ._evaluation import NeighborsCurveDisplay as NeighborsCurveDisplay
from ._evaluation import PairRocDisplay as PairRocDisplay
from ._galleries import ClassPairsDisplay as ClassPairsDisplay
from ._galleries import GISTDisplay as GISTDisplay
from ._galleries import PrototypeDisplay as PrototypeDisplay
from ._galleries import SharedNeighborsDisplay as SharedNeighborsDisplay
from ._verdicts import MatchingRegionsDisplay as MatchingRegionsDisplay
from ._verdicts import ReliabilityDisplay as ReliabilityDisplay
