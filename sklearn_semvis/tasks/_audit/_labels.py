"""From the evidence to findings about single images: wrong labels, and images of no class."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from scipy.stats import median_abs_deviation

from ._evidence import Evidence

_PRIOR_RIGHT, _PRIOR_WRONG = 20, 0.1  # Labels that count as seen, which steadies a small set.
# Without a prior, a soft scale explains a few wrong labels as well as a rate of mistakes does.
_LOG_SCALE, _LOG_SCALE_SPREAD = np.log(20), 0.3
_OUTLIER_DEVIATIONS, _OUTLIER_SHARE = 2.5, 0.4


def label_doubt(evidence: Evidence) -> np.ndarray:
    """The probability that each label is wrong, or 0 where that cannot be judged.

    A softmax of the scores gives the true class. With some probability, the label is then another
    class. That rate and the softmax's scale are fitted by maximum likelihood (as in Bootkrajang
    and Kabán, 2012), so that a clean set gets low probabilities throughout.
    """
    scores = evidence.scores[evidence.judged].astype(float)
    # Real mistakes go mostly to a few similar classes, however many classes there are.
    n_others = scores.shape[1] - 1

    def log_chances(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of seeing each label and its being right, and of seeing it and its being wrong."""
        logits, rate = np.exp(parameters[0]) * scores, expit(parameters[1])
        others = logsumexp(logits[:, 1:], axis=1)
        total = np.logaddexp(logits[:, 0], others)
        return np.log1p(-rate) + logits[:, 0] - total, np.log(rate / n_others) + others - total

    def loss(parameters: np.ndarray) -> float:
        rate = expit(parameters[1])
        prior = _PRIOR_RIGHT * np.log1p(-rate) + _PRIOR_WRONG * np.log(rate)
        prior -= ((parameters[0] - _LOG_SCALE) / _LOG_SCALE_SPREAD) ** 2 / 2
        return -(np.logaddexp(*log_chances(parameters)).sum() + prior) / len(scores)

    doubt = np.zeros(len(evidence.scores))
    if len(scores):
        best = minimize(loss, [_LOG_SCALE, -3], bounds=[(0, np.log(30)), (-12, 0)]).x
        right, wrong = log_chances(best)
        doubt[evidence.judged] = expit(wrong - right)
    return doubt


def outliers(evidence: Evidence) -> np.ndarray:
    """The images that fit even their best class far worse than most do, the worst first."""
    rows = np.flatnonzero(evidence.judged)
    if not len(rows):
        return rows
    fit = evidence.fit[rows]
    usual, spread = np.median(fit), median_abs_deviation(fit, scale="normal")
    limit = min(usual - _OUTLIER_DEVIATIONS * spread, _OUTLIER_SHARE * usual)
    return rows[np.argsort(fit, kind="stable")[: np.count_nonzero(fit < limit)]]
