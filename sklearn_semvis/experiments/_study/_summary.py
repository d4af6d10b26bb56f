"""Brust and Denzler's three hypotheses (their sections 4 and 5.3), and a study's summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import binomtest

from ...metrics import all_pairs_auc
from ...pairwise import pairwise_distances
from .._correlation import above_diagonal, aggregate, agreement, ranks, rho_interval, significance
from .._hierarchy import HierarchyAnalysis, records
from .._sample import Sample, sample_evenly
from ._confusion import Confusions

SEMANTIC_MEASURES = ("rada", "resnik_depth", "maedche_staab", "sanchez", "jcn")

# Each hypothesis has its statement, the matrix to explain, the matrix that should predict it, and
# whether the paper requires that predictor to beat the identity baseline.
HYPOTHESES = {
    "h1": ("Classes that are close in meaning look alike.", "V", "S", True),
    "h2": ("Classes that look alike are confused by a classifier.", "V5", "V-", False),
    "h3": ("Classes that are close in meaning are confused by a classifier.", "V5", "S", True),
}

_MAX_AUC_IMAGES = 3000
# A pair counts as related if it is among this share of the pairs, or is a class and its nearest.
_RELATED_SHARE = 0.05


def aggregates(
    visual: Mapping[str, np.ndarray], semantic: Mapping[str, np.ndarray], seed: int
) -> dict[str, np.ndarray]:
    """V, S, the semantic noise SN, the identity baseline SB, and V without confusions."""
    semantic_mean = aggregate(semantic)
    order = np.random.default_rng(seed).permutation(len(semantic_mean))
    return {
        "V": aggregate(visual),
        "S": semantic_mean,
        "SN": semantic_mean[np.ix_(order, order)],
        "SB": np.eye(len(semantic_mean)),
        "V-": aggregate({name: m for name, m in visual.items() if name != "confusion"}),
    }


def judge_hypotheses(
    matrices: Mapping[str, np.ndarray],
    mistakes: Confusions,
    separate_looks: np.ndarray | None,
    n_permutations: int,
    seed: int,
    *,
    use_baseline: bool = True,
) -> list[dict[str, Any]]:
    """One record for each of H1 to H3, from the result of :func:`aggregates`.

    Where there are separate confusions, the Mantel test of H2 uses those and ``separate_looks``.
    """
    named = {name: matrices[name] for name in ("V", "S", "V-")}
    named |= {"V5": mistakes.symmetric, "SB": np.eye(len(mistakes.rates))}
    correlations = agreement(named)
    index_of = correlations.names.index
    records = []
    for name, (statement, explained, predictor, must_beat_baseline) in HYPOTHESES.items():
        cell = index_of(explained), index_of(predictor)
        rho = float(correlations.matrix[cell])
        rho_off_diagonal = float(correlations.matrix_off_diagonal[cell])
        baseline = float(correlations.matrix[index_of(explained), index_of("SB")])
        tested = named[explained], named[predictor]
        if name == "h2" and mistakes.separate is not None and separate_looks is not None:
            tested = mistakes.separate, separate_looks
        p_value, significant = significance(*tested, n_permutations, seed)
        if significant is None or np.isnan(rho_off_diagonal):
            verdict = "untestable"
        elif not significant or rho_off_diagonal <= 0:
            verdict = "not supported"
        elif use_baseline and must_beat_baseline and rho <= baseline:
            verdict = "weak"
        else:
            verdict = "supported"
        records.append(
            {
                "name": name,
                "statement": statement,
                "rho": rho,
                "rho_off_diagonal": rho_off_diagonal,
                "baseline": baseline,
                "p_value": p_value,
                "verdict": verdict,
            }
        )
    return records


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StudySummary:
    """What a study's findings rest on: the view of the best descriptor at hand.

    Attributes
    ----------
    descriptor : str
        "deep", "gist", "color", "bovw", "custom" for your own transformer, or "features".
    is_default_classifier : bool
        Whether the confusions are a linear classifier's on its rows, and not your own.
    n_images : int
        The images that it described.
    accuracy : float
        The mean over classes of the share of correct held-out predictions.
    accuracy_interval : tuple of float, or None
        Its 95% interval. It is None for confusions that were given.
    auc : float
        The chance that two images of one class are nearer than two of different classes.
    visual : ndarray of shape (n_classes, n_classes)
        The cosine between the classes' mean rows. Over features, the study's V.
    confusion : ndarray of shape (n_classes, n_classes)
        The share of each true class, in the rows, that is taken for each class.
    hypotheses : list of dict
        As in :class:`StudyResult`, but with no baseline to beat, and with ``rho_interval``, a 95%
        interval for ``rho_off_diagonal``. H2 and H3 also have ``mistake_rank``: the mean rank of
        the confused pairs among all pairs, where chance gives 0.5.
    pairs : dict of ndarray
        As in :class:`StudyResult`, and with ``confusion``, the mean of its two directions.
    hierarchy : HierarchyAnalysis or None
        Deselaers and Ferrari's analyses.
    prototypes : dict of list of dict
        The "best" and "worst" among the classes, as in :class:`StudyResult`.
    """

    descriptor: str
    is_default_classifier: bool
    n_images: int
    accuracy: float
    accuracy_interval: tuple[float, float] | None
    auc: float
    visual: np.ndarray
    confusion: np.ndarray
    hypotheses: list[dict[str, Any]]
    pairs: dict[str, np.ndarray]
    hierarchy: HierarchyAnalysis | None
    prototypes: dict[str, list[dict[str, Any]]]

    def notable_pairs(self, n: int = 5) -> dict[str, list[dict[str, Any]]]:
        """Up to ``n`` rows of ``pairs`` of each kind, the most marked first.

        The kinds are "most_alike"; "most_confused"; "look_alike", the most alike of the less
        related half; and "look_different", close relatives in the less alike half.
        """
        pairs = self.pairs
        looks, meaning = pairs["visual_rank"], pairs["semantic_rank"]
        least_related = min(1 - _RELATED_SHARE, 1 - len(self.visual) / len(looks), meaning.max())
        is_related = meaning >= max(least_related, 0.6)
        kinds = {
            "most_alike": (-looks, looks > 0.5),
            "most_confused": (-pairs["confusion"], pairs["confusion"] > 0),
            "look_alike": (-looks, (meaning < 0.5) & (looks > 0.75) & (pairs["gap"] > 0.4)),
            "look_different": (pairs["gap"], is_related & (looks < 0.5) & (pairs["gap"] < -0.4)),
        }
        return {
            kind: records(pairs, np.flatnonzero(kept)[np.argsort(key[kept], kind="stable")[:n]])
            for kind, (key, kept) in kinds.items()
        }

    def __repr__(self) -> str:
        return f"<StudySummary by {self.descriptor}: {self.accuracy:.1%} accurate>"


def pair_table(classes: np.ndarray, V: np.ndarray, S: np.ndarray) -> dict[str, np.ndarray]:
    first, second = classes.astype(object)[np.array(np.triu_indices(len(classes), 1))]
    visual, semantic = above_diagonal(V), above_diagonal(S)
    visual_rank, semantic_rank = ((ranks(v) - 1) / (len(v) - 1) for v in (visual, semantic))
    return {
        "first": first,
        "second": second,
        "visual": visual,
        "semantic": semantic,
        "visual_rank": visual_rank,
        "semantic_rank": semantic_rank,
        "gap": visual_rank - semantic_rank,
    }


def summarize(
    sample: Sample,
    rows: np.ndarray,
    matrices: dict[str, np.ndarray],
    mistakes: Confusions,
    separate_looks: np.ndarray | None,
    n_permutations: int,
    seed: int,
    **fields: Any,
) -> StudySummary:
    """``rows`` describe the sample, and ``matrices`` are V, V- and S."""
    pairs = pair_table(sample.classes, matrices["V"], matrices["S"])
    pairs["confusion"] = above_diagonal(mistakes.symmetric)
    hypotheses = judge_hypotheses(
        matrices, mistakes, separate_looks, n_permutations, seed, use_baseline=False
    )
    named = matrices | {"V5": mistakes.symmetric}
    for record, ranked in zip(hypotheses, (None, "visual_rank", "semantic_rank"), strict=True):
        _, explained, predictor, _ = HYPOTHESES[record["name"]]
        record["rho_interval"] = rho_interval(named[explained], named[predictor])
        if ranked and pairs["confusion"].any():
            record["mistake_rank"] = float(np.average(pairs[ranked], weights=pairs["confusion"]))
    accuracy = float(mistakes.rates.diagonal().mean())
    interval = _accuracy_interval(accuracy, np.bincount(sample.codes))
    return StudySummary(
        n_images=len(sample),
        accuracy=accuracy,
        accuracy_interval=None if mistakes.separate is None else interval,
        auc=_auc(rows, sample.codes, seed),
        visual=matrices["V"],
        confusion=mistakes.rates,
        hypotheses=hypotheses,
        pairs=pairs,
        **fields,
    )


def _accuracy_interval(accuracy: float, sizes: np.ndarray) -> tuple[float, float]:
    """Wilson's interval. Every class counts alike, so small classes lower the effective size."""
    n = round(len(sizes) ** 2 / (1 / sizes).sum())
    low, high = binomtest(round(accuracy * n), n).proportion_ci(method="wilson")
    return float(low), float(high)


def _auc(rows: np.ndarray, codes: np.ndarray, seed: int) -> float:
    limit = max(_MAX_AUC_IMAGES, 2 * (int(codes.max()) + 1))
    sample = sample_evenly(codes, limit, np.random.default_rng(seed))
    if np.bincount(codes[sample]).max() < 2:
        return np.nan
    centred = rows[sample] - rows[sample].mean(axis=0)  # The features' unit must not matter.
    centred /= np.abs(centred).max() or 1
    pairwise, none = partial(pairwise_distances, metric="l2"), np.zeros(len(sample), bool)
    return all_pairs_auc(pairwise, centred, codes[sample], without=none)
