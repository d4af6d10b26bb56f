from ._pairs import evaluate_pairs as evaluate_pairs
from ._pairs_result import MethodResult as MethodResult
from ._pairs_result import PairEvaluation as PairEvaluation
