"""Brust and Denzler's aggregates, baselines and three hypotheses (their sections 4 and 5.3)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._correlation import aggregate, agreement, significance
from ._confusion import Confusions

SEMANTIC_MEASURES = ("rada", "resnik_depth", "maedche_staab", "sanchez", "jcn")

# Each hypothesis has its statement, the matrix to explain, the matrix that should predict it, and
# whether the paper requires that predictor to beat the identity baseline.
HYPOTHESES = {
    "h1": ("Classes that are close in meaning look alike.", "V", "S", True),
    "h2": ("Classes that look alike are confused by a classifier.", "V5", "V-", False),
    "h3": ("Classes that are close in meaning are confused by a classifier.", "V5", "S", True),
}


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
