"""The audit's findings on each set as it is, and after faults are planted in its classes.

In each of five draws, one class is divided at random, two others get one label, and eight images
of another set get random labels. Only classes of at least eight images are drawn.
"""

import numpy as np

import sklearn_semvis as sv

from . import _audit
from ._sets import SETS

SEEDS = range(100, 105)
N_STRAYS = 8


def with_faults(X, y, foreign, seed):
    """Whether the divided class is listed and first, the same for the joined ones, and strays."""
    rng, given = np.random.default_rng(seed), y.copy()
    divided, kept, freed = rng.permutation(np.flatnonzero(np.bincount(y) >= 8))[:3].tolist()
    given[y == freed] = kept
    given[rng.permutation(np.flatnonzero(y == divided))[::2]] = freed
    X = np.vstack([X, rng.choice(foreign, N_STRAYS, replace=False)])
    result = sv.audit(X, np.r_[given, rng.choice(y, N_STRAYS)], model=sv.DeepDistance())
    merges = [set(merge.labels) == {divided, freed} for merge in result.classes_to_merge]
    splits = [split.label == kept for split in result.classes_to_split]
    return (
        any(merges),
        any(merges[:1]),
        any(splits),
        any(splits[:1]),
        sum(result.outliers >= len(y)),
    )


def row(name, size, clean, found, n_draws):
    return {
        "Images": name,
        "Size": f"{size:,}",
        "As it is: labels, strays, merges, splits": ", ".join(map(str, clean)),
        "Divided class: listed, first": f"{found[0]}, {found[1]} of {n_draws}",
        "Joined classes: listed, first": f"{found[2]}, {found[3]} of {n_draws}",
        "Strays listed": f"{found[4]} of {N_STRAYS * n_draws}",
    }


def run():
    measured, kinds = [], ("wrong_labels", "outliers", "classes_to_merge", "classes_to_split")
    for name in SETS:
        X, y = _audit.deep_rows(name)
        foreign = _audit.deep_rows("grocery" if name == "scenes" else "scenes")[0]
        counts = sv.audit(X, y, model=sv.DeepDistance()).counts()
        found = np.sum([with_faults(X, y, foreign, seed) for seed in SEEDS], axis=0)
        measured.append((len(y), np.array([counts[kind] for kind in kinds]), found, len(SEEDS)))
        yield row(name, *measured[-1])
    yield row("**All**", *map(sum, zip(*measured, strict=True)))
