"""The distance between the histograms of a pretrained classifier, and its adaptation."""

from functools import partial
from itertools import chain

import numpy as np

from ..._utils import one_blas_thread
from ...descriptors import LayerTransformer
from ...metrics import pair_auc
from ...model_selection import Target
from .._calibration import LabelledPairs, held_out_pairs
from .._plain import COSINE, Embedding, PlainDistance, Step, run, step, weighted_sum
from .._whitened import DeepDistance

# The histograms' share of an adapted distance. On held-out classes, another than the least must cut
# the error to this part of the least one's, or it is chance.
_USUAL_SHARE, _SHARES, _CLEAR_GAIN = 0.25, (0.05, 0.25, 0.5, 1.0), 0.9
# χ² counts a shared category by about the smaller probability, and so misses a faint likeness.
_HELLINGER = {"metric": "likeliest categories", "method": "hellinger"}


def histogram_distance(
    network: LayerTransformer, k: int, method: str, zero_diagonal: bool
) -> PlainDistance:
    """Eq. 6, or eq. 5 by a semantic ``method``, on each image's ``k`` likeliest categories."""
    own = method if zero_diagonal and method != "histogram" else None
    likeliest = step("likeliest categories", descriptor=network, k=k, own_measure=own)
    return PlainDistance([likeliest], {"metric": "likeliest categories", "method": method})


@one_blas_thread()
def adapted_distance(
    histograms: list[Step], network: LayerTransformer, X: np.ndarray, y: Target | None
) -> tuple[PlainDistance, float, LabelledPairs | None]:
    """The histograms' distance plus that of whitened layers; the former's share; held-out pairs.

    The network's categories hardly tell letters or satellite tiles apart, but its layers do.
    """
    options = {name: getattr(network, name) for name in ("model", "device", "n_jobs", "verbose")}
    deep = DeepDistance(precision=network.precision_, **options)
    training, share, pairs = deep._fit_steps(X, y), _USUAL_SHARE, None
    if training.labels is not None and (folds := list(chain(*training.rounds))):
        fits = (training.steps(train, deep.shrinkage_, deep.weights_) for train, _ in folds)
        models = (partial(_embeddings, histograms, _unstretched(fit)) for fit in fits)
        both = held_out_pairs(training.X, training.labels, folds, models)
        errors = [1 - pair_auc(both.same, both.distances @ [s, 1 - s]) for s in _SHARES]
        share = _SHARES[int(np.argmin([_CLEAR_GAIN * errors[0], *errors[1:]]))]
        pairs = both.weighted([share, 1 - share])
    branches = [histograms, _unstretched(deep._steps)]
    sizes = [run(branch, training.X[:1]).shape[1] for branch in branches]
    comparison = weighted_sum(sizes, [_HELLINGER, COSINE], [share, 1 - share])
    return PlainDistance([step("join", branches=branches)], comparison), share, pairs


def _unstretched(whitening: list[Step]) -> list[Step]:
    """With this network, stretching the directions between the training classes harms new ones."""
    return [each for each in whitening if each["operation"] != "stretch"]


def _embeddings(histograms: list[Step], whitening: list[Step], X: np.ndarray) -> list[Embedding]:
    return [Embedding(run(histograms, X), _HELLINGER), Embedding(run(whitening, X), COSINE)]
