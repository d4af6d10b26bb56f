"""Brust and Denzler's figures, on all 10,000 CIFAR-100 test images and all their pairs.

The last two rows shuffle the classes of S 1,000 times, and count the p-values of H1 at or under
0.05. A valid test gives 5%.
"""

import numpy as np
from scipy.spatial.distance import squareform
from scipy.stats import spearmanr

from sklearn_semvis.datasets import load_dataset
from sklearn_semvis.experiments import mantel_test, study
from tests import real_data

TRIALS = 1000


def run():
    cifar = load_dataset(real_data.cifar100())
    result = study(
        cifar.images,
        cifar.target,
        mapping=cifar.synsets,
        descriptor="gist",
        descriptors=(),
        n_jobs=2,
    )
    assert not result.sampled
    yield from rows(result)


def rows(result):
    def row(figure, paper, rho, off_diagonal=np.nan, **more):
        off_diagonal = "" if np.isnan(off_diagonal) else f"{off_diagonal:.3f}"
        return {
            "Figure": figure,
            "Paper": paper,
            "Here": f"{rho:.3f}",
            "Off the diagonal": off_diagonal,
            **more,
        }

    def hypothesis(figure, paper, h):
        more = {"Mantel p": f"{h['p_value']:.3f}", "Verdict": h["verdict"]}
        return row(figure, paper, h["rho"], h["rho_off_diagonal"], **more)

    def overview(figure, paper, first, second):
        cell = tuple(map(result.overview.names.index, (first, second)))
        return row(
            figure, paper, result.overview.matrix[cell], result.overview.matrix_off_diagonal[cell]
        )

    semantic, visual = result.semantic_agreement, result.visual_agreement
    h1, h2, h3 = result.hypotheses
    yield row("Agreement among S1-S5", "0.89", semantic.rho, semantic.rho_off_diagonal)
    yield overview("S with the identity baseline", "0.17", "S", "SB")
    yield overview("S with one shuffle of S", "0.01", "S", "SN")
    yield row("Agreement among V1-V5", "0.17", visual.rho, visual.rho_off_diagonal)
    yield hypothesis("H1: V with S", "0.23", h1)
    yield overview("V with the identity baseline", "0.17", "V", "SB")
    yield overview("V with one shuffle of S", "-0.01", "V", "SN")
    yield hypothesis("H2: V1-V4 with confusion", "0.21", h2)
    yield hypothesis("H3: confusion with S", "0.39", h3)
    yield row("Confusion with the identity baseline", "0.21", h3["baseline"])
    yield {"Figure": "Accuracy of the classifier", "Here": f"{result.accuracy:.1%}"}

    V, S = result.aggregates["V"], result.aggregates["S"]
    rng, ours, scipys = np.random.default_rng(0), [], []
    for trial in range(TRIALS):
        order = rng.permutation(len(S))
        shuffled = S[np.ix_(order, order)]
        ours.append(mantel_test(V, shuffled, n_permutations=199, random_state=trial)[1])
        scipys.append(spearmanr(*(squareform(m, checks=False) for m in (V, shuffled))).pvalue)
    for test, p_values in [("Mantel test", ours), ("SciPy's `spearmanr`", scipys)]:
        rate = np.mean(np.array(p_values) <= 0.05)
        yield {"Figure": f"Shuffled classes found significant: {test}", "Here": f"{rate:.1%}"}
