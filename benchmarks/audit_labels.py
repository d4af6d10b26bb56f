"""Wrong labels, beside cleanlab on plain DINOv2-small rows (pip install cleanlab).

5% of the labels are changed, half of them to the next class, in each of ten draws. The figure is
1 - average precision, in percent. cleanlab gets the five-fold probabilities of a logistic
regression on unit rows. For each set, it has the best of three values of C and of its three scores.
"""

from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

import sklearn_semvis as sv

from . import _audit

SEEDS = range(100, 110)
SCORES = "self_confidence", "normalized_margin", "confidence_weighted_entropy"


def with_mistakes(y, seed):
    rng, n_classes, given = np.random.default_rng(seed), y.max() + 1, y.copy()
    rows = rng.permutation(len(y))[: round(0.05 * len(y))]
    steps = np.where(np.arange(len(rows)) % 2, 1, rng.integers(1, n_classes, len(rows)))
    given[rows] = (y[rows] + steps) % n_classes
    return given


def error(wrong, doubt):
    return 100 * (1 - average_precision_score(wrong, doubt))


def with_cleanlab(rows, given, wrong):
    from cleanlab.rank import get_label_quality_scores

    classifiers = (LogisticRegression(C=C, max_iter=300) for C in (1, 10, 100))
    chances = [cross_val_predict(c, rows, given, method="predict_proba") for c in classifiers]
    return [
        error(wrong, -get_label_quality_scores(given, each, method=score))
        for each, score in product(chances, SCORES)
    ]


def measure(name):
    (X, y), plain = _audit.deep_rows(name), normalize(_audit.plain_rows(name))
    ours, theirs, counts = [], [], []
    for seed in SEEDS:
        given = with_mistakes(y, seed)
        result, wrong = sv.audit(X, given, model=sv.DeepDistance()), given != y
        ours.append(error(wrong, result.label_doubt))
        theirs.append(with_cleanlab(plain, given, wrong))
        counts.append([wrong[result.wrong_labels].sum(), len(result.wrong_labels), wrong.sum()])
    (hits, listed, planted), theirs = np.sum(counts, axis=0), np.mean(theirs, axis=0)
    return np.mean(ours), theirs.min(), theirs[len(SCORES)], hits / listed, hits / planted


def row(name, ours, best, default, precision, recall):
    return {
        "Images": name,
        "Ours": f"{ours:.1f}",
        "cleanlab, at its best": f"{best:.1f}",
        "Ratio": f"{ours / best:.2f}",
        "cleanlab's default score, C = 10": f"{default:.1f}",
        "Precision of `wrong_labels`": f"{precision:.2f}",
        "Recall": f"{recall:.2f}",
    }


def run():
    measured = []
    for name in _audit.SETS:
        measured.append(measure(name))
        yield row(name, *measured[-1])
    yield row("**Mean**", *np.mean(measured, axis=0))
