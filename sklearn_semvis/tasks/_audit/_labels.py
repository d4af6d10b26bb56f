"""From the evidence to findings about single images: wrong labels, and images of no class."""

from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, ndtri

from ...distances import fit_temperature
from ._evidence import Evidence

# Without a prior, a high temperature explains a few wrong labels as well as a rate of mistakes.
_TEMPERATURE, _TEMPERATURE_SPREAD = 0.05, 0.3
_PRIOR_RIGHT, _PRIOR_WRONG = 20, 0.1  # Labels that count as seen, which steadies a small set.
# So many of a class's images may just look like another class, and are no sign of a mistake.
_LOOK_ALIKES, _N_ROUNDS = 1.5, 5
_OUTLIER_DEVIATIONS, _OUTLIER_SHARE = 2.5, 0.4


def label_doubt(evidence: Evidence) -> np.ndarray:
    """The probability that each label is wrong, or 0 where that cannot be judged.

    A softmax of the scores gives the true class, and a label is another class at some rate. That
    rate and the temperature are fitted by maximum likelihood (as in Bootkrajang and Kabán, 2012),
    so a clean set gets low probabilities. A mistake is likelier if other images of the class have
    it too, so each pair of classes adds a rate of its own, found by expectation-maximisation.
    """
    doubt, judged = np.zeros(len(evidence.scores)), evidence.judged
    scores, classes = evidence.scores[judged].astype(float), evidence.classes[judged].astype(int)
    if not len(scores):
        return doubt
    # Real mistakes go mostly to a few similar classes, however many classes there are.
    n_rivals, own = scores.shape[1] - 1, np.zeros(len(scores), int)
    temperature = fit_temperature(
        scores,
        own,
        _TEMPERATURE,
        _TEMPERATURE_SPREAD,
        likelihood=lambda log_chances: _best_rate(np.exp(log_chances), n_rivals)[1],
    )
    chances = np.exp(log_softmax(scores / temperature, axis=1))
    rate, labels = _best_rate(chances[:, 0], n_rivals)[0], classes[:, :1]
    kinds = np.unique(labels * (classes.max() + 1) + classes, return_inverse=True)[1]
    kinds, sizes = kinds.reshape(classes.shape), np.bincount(labels[:, 0])[labels]
    counts, truth = ~np.isin(np.flatnonzero(judged), outliers(evidence))[:, None], chances
    for _ in range(_N_ROUNDS):
        n_others = np.bincount(kinds.ravel(), (truth * counts).ravel())[kinds] - truth * counts
        rates = rate / n_rivals + np.maximum(n_others - _LOOK_ALIKES, 0) / sizes
        rates[:, 0] = 1 - rate
        truth = chances * rates / np.sum(chances * rates, axis=1, keepdims=True)
    doubt[judged] = truth[:, 1:].sum(axis=1)
    return doubt


def _best_rate(chances: np.ndarray, n_rivals: int) -> tuple[float, float]:
    """The likeliest rate of wrong labels, given the chance of each, and its log-likelihood."""

    def loss(logit: float) -> float:
        rate = expit(logit)
        seen = (1 - rate) * chances + rate / n_rivals * (1 - chances)
        return -np.log(seen).sum() - _PRIOR_RIGHT * np.log1p(-rate) - _PRIOR_WRONG * np.log(rate)

    best = minimize_scalar(loss, bounds=(-12, 0))
    return expit(best.x), -best.fun


def outliers(evidence: Evidence) -> np.ndarray:
    """The images that fit even their best class far worse than most do, the worst first."""
    rows = np.flatnonzero(evidence.judged)
    if not len(rows):
        return rows
    fit, labels = evidence.fit[rows], evidence.classes[rows, 0]
    # Each class counts equally, or all others would be measured by a large and tight one.
    median = partial(
        np.quantile, q=0.5, weights=1 / np.bincount(labels)[labels], method="inverted_cdf"
    )
    usual = median(fit)
    spread = median(np.abs(fit - usual)) / ndtri(0.75)  # As a normal standard deviation.
    limit = min(usual - _OUTLIER_DEVIATIONS * spread, _OUTLIER_SHARE * usual)
    return rows[np.argsort(fit, kind="stable")[: np.count_nonzero(fit < limit)]]
