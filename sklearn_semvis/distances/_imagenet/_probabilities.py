"""A classifier's probabilities over the pool's categories, in place of neighbour counts."""

import numpy as np
from sklearn.base import BaseEstimator, clone

from ..._utils import MEMORY, content_key
from ...pool import BackgroundPool
from .._plain import Step, own_step, run, step
from .._whitened import learn_whitening

MAX_POOL_ROWS = 200_000  # A classifier takes all of its rows at once.
# The ridge of the whitening, with and without classes. See `learn_whitening`.
_SHRINKAGE, _UNLABELLED_SHRINKAGE, _MAX_RANK = 4, 12, 256
_TEMPERATURE = 2  # In standard deviations of an image's scores.


def fit_classifier(
    classifier: BaseEstimator, pool: BackgroundPool, rows: np.ndarray
) -> BaseEstimator:
    """Fit a clone to these rows of the pool, once in a process however many folds ask."""

    def fit() -> BaseEstimator:
        fitted = clone(classifier)
        fitted.fit(run(_rooting(pool), pool.take(rows)), pool.labels[rows])
        return fitted

    if not hasattr(classifier, "predict_proba"):
        raise ValueError(f"classifier must have predict_proba, and {classifier!r} has none.")
    key = content_key(classifier, pool.fingerprint, rows)
    return fit() if key is None else MEMORY.get(("classifier", key), fit)


def probability_steps(classifier: BaseEstimator, pool: BackgroundPool) -> list[Step]:
    """From the pool's features to the probability of each of its categories."""
    return [*_rooting(pool), own_step(classifier, "predict_proba"), _scatter(classifier, pool)]


def score_steps(classifier: BaseEstimator, pool: BackgroundPool) -> list[Step]:
    """From the pool's features to log-probabilities, about their mean for each image."""
    # A probability may round to zero where the decision value still tells much.
    if hasattr(classifier, "decision_function") and len(classifier.classes_) > 2:
        scores = [own_step(classifier, "decision_function")]
    else:
        scores = [own_step(classifier, "predict_proba"), step("add", values=1e-6), step("log")]
    return [*_rooting(pool), *scores, step("centre")]


def adapted_steps(
    classifier: BaseEstimator, pool: BackgroundPool, scores: np.ndarray, codes: np.ndarray | None
) -> list[Step]:
    """Probabilities for images of other categories, given the ``scores`` of some and their classes.

    A few categories attract every foreign image. So each one's score is centred, and the scores
    are whitened within the classes, or without classes over all images.
    """
    shrinkage = _UNLABELLED_SHRINKAGE if codes is None else _SHRINKAGE
    codes, mean = np.zeros(len(scores), int) if codes is None else codes, scores.mean(axis=0)
    return [
        *score_steps(classifier, pool),
        step("add", values=-mean),
        learn_whitening(scores - mean, codes, shrinkage, _MAX_RANK),
        step("centre"),
        step("unit"),
        step("multiply", values=len(mean) ** 0.5 / _TEMPERATURE),
        step("softmax"),
        _scatter(classifier, pool),
    ]


def _rooting(pool: BackgroundPool) -> list[Step]:
    return [step("root")] if pool.metric == "chi2" else []


def _scatter(classifier: BaseEstimator, pool: BackgroundPool) -> Step:
    """The classifier may not have seen all of the pool's categories."""
    columns = np.searchsorted(pool.classes, classifier.classes_)
    return step("scatter", columns=columns, n_columns=len(pool.classes))
