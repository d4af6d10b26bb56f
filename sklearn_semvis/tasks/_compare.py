"""Verdicts on pairs of images, with a fitted distance or with nothing but the two images."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .. import distances  # Its names load on demand, and two images alone need no scikit-learn.
from .._utils import check_number
from ..images import Samples

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_UNDECIDED = "Neither answer is probable enough."


@dataclass(frozen=True)
class Comparison:
    """The result of :func:`compare`. Each array has one entry for each pair.

    Attributes
    ----------
    distance : ndarray of float
        The model's distance. With no model, the cosine distance between DINOv2's class tokens.
    probability : ndarray of float
        That the pair shows one category. NaN if the model was fitted without labels.
    verdict : ndarray of str
        ``"same"``, ``"different"`` or ``"unsure"``.
    prior : float
        The share of same-category pairs that the probabilities assume.
    reason : ndarray of str
        Why a pair is unsure, or ``""``.
    """

    distance: np.ndarray
    probability: np.ndarray
    verdict: np.ndarray
    prior: float
    reason: np.ndarray


def compare(
    X: Samples,
    Y: Samples,
    model: BaseEstimator | None = None,
    *,
    prior: float = 0.5,
    confidence: float = 0.9,
    device: str | None = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Whether each image ``X[i]`` shows the same category as ``Y[i]``.

    Parameters
    ----------
    X, Y : images, or what ``model`` takes
        The two sides of the pairs, of equal length.
    model : estimator or None, default=None
        A fitted distance, or a pipeline or search that ends in one. With None, each pair is judged
        by itself, with DINOv2, and more pairs are left unsure. A model that was fitted without
        labels has no probabilities, and answers by its threshold. A pair is unsure, and has the
        ``prior`` as its probability, if either image is unlike those that the model was fitted on,
        or if all of ``X`` or of ``Y`` are together.
    prior : float, default=0.5
        The share of same-category pairs among those that you ask about.
    confidence : float, default=0.9
        The probability that a verdict needs. If the model has a ``false_positive_rate``, "same"
        also needs a distance within its threshold.
    device : str or None, default=None
        Where the network runs, such as ``"cuda"``. By default, where ``model`` would run it.
    n_jobs : int or None, default=None
        The network's number of threads, likewise.

    Returns
    -------
    Comparison
        The arrays ``distance``, ``probability``, ``verdict`` and ``reason``.

    Raises
    ------
    ValueError
        If the model has too little to go on. The message says what to supply.

    Examples
    --------
    >>> import sklearn_semvis as sv
    >>> sv.compare(["cat.jpg"], ["boat.jpg"]).verdict  # doctest: +SKIP
    array(['different'], dtype='<U9')
    """
    check_number(confidence, "confidence", 0.5, 1.0)
    if model is None:
        found, probability = distances.two_image_probabilities(X, Y, prior, device, n_jobs)
        doubts = np.full(len(found), "")
    else:
        found, probability, doubts = distances.judge_pairs(model, X, Y, prior, device, n_jobs)
    same, different = probability >= confidence, probability <= 1 - confidence
    if model is not None:
        distance = distances.unwrap_distance(model)[1]
        within = found <= np.float64(distance.threshold_)
        if np.isnan(probability).any():
            same, different = within, ~within
        elif distance.false_positive_rate is not None:
            same &= within
    cases = [doubts != "", same, different]
    verdict = np.select(cases, ["unsure", "same", "different"], "unsure")
    return Comparison(
        found, probability, verdict, prior, np.select(cases, [doubts, "", ""], _UNDECIDED)
    )
