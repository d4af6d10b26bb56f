"""Wrong labels, beside cleanlab (pip install cleanlab).

5% of the labels are changed, half of them to the next class, in each of five draws. The figure is
1 - average precision, in percent. cleanlab gets the five-fold probabilities of a logistic
regression on unit rows: those that the audit gets, and plain DINOv2-small's. For each, it has the
best of three values of C and of its three scores.

Two mistakes that many images share have five draws each. A fifth of all labels move to the next
class; or a class is cut to six images, and gets four of the largest class. The audit's constants
were chosen on birds, satellite, scenes and grocery, and by the false alarms on Tiny ImageNet and
Fashion-MNIST.
"""

from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

import sklearn_semvis as sv

from . import _audit
from ._sets import SETS, load_set

SEEDS = range(100, 105)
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


def moved_on(X, y, rng):
    return X, y, (y + (rng.permutation(len(y)) < len(y) // 5)) % (y.max() + 1)


def in_a_small_class(X, y, rng):
    sizes, given = np.bincount(y), y.copy()
    large = rng.choice(np.flatnonzero(sizes == sizes.max()))
    small = rng.choice(np.setdiff1d(np.flatnonzero(sizes >= 6), large))
    given[rng.permutation(np.flatnonzero(y == large))[:4]] = small
    kept = np.delete(np.arange(len(y)), rng.permutation(np.flatnonzero(y == small))[6:])
    return X[kept], y[kept], given[kept]


def shared_recall(X, y, mistake):
    found = []
    for seed in SEEDS:
        rows, true, given = mistake(X, y, np.random.default_rng(seed))
        listed = sv.audit(rows, given, model=sv.DeepDistance()).wrong_labels
        found.append(np.isin(np.flatnonzero(true != given), listed).mean())
    return np.mean(found)


def measure(name):
    (X, y), plain = _audit.deep_rows(name), normalize(_audit.plain_rows(load_set(name)[0]))
    # A rotation that drops only empty directions changes no prediction, and saves time.
    left, lengths, _ = np.linalg.svd(normalize(X), full_matrices=False)
    ours, theirs, counts = [], [], []
    for seed in SEEDS:
        given = with_mistakes(y, seed)
        result, wrong = sv.audit(X, given, model=sv.DeepDistance()), given != y
        ours.append(error(wrong, result.label_doubt))
        theirs.append([with_cleanlab(rows, given, wrong) for rows in (left * lengths, plain)])
        counts.append([wrong[result.wrong_labels].sum(), len(result.wrong_labels), wrong.sum()])
    (hits, listed, planted), theirs = np.sum(counts, axis=0), np.mean(theirs, axis=0).min(axis=1)
    shared = [shared_recall(X, y, mistake) for mistake in (moved_on, in_a_small_class)]
    return np.mean(ours), *theirs, hits / listed, hits / planted, *shared


def row(name, ours, same, plain, precision, recall, moved, small):
    return {
        "Images": name,
        "Ours": f"{ours:.1f}",
        "cleanlab: same rows, plain rows": f"{same:.1f}, {plain:.1f}",
        "Precision, recall": f"{precision:.2f}, {recall:.2f}",
        "Recall: a fifth moved, a small class": f"{moved:.2f}, {small:.2f}",
    }


def run():
    measured = []
    for name in SETS:
        measured.append(measure(name))
        yield row(name, *measured[-1])
    yield row("**Mean**", *np.mean(measured, axis=0))
