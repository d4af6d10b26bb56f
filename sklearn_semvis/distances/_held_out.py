"""Distances between images that a learner has not seen, on the scale of its final fit.

On its own training pairs a learner looks better than it is, so thresholds and combinations are
chosen from these instead.
"""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..metrics._pairs import require_both_kinds
from ._base import MAX_THRESHOLD_IMAGES, LabelledPairs
from ._labels import Labels, PairLabels, disjoint_folds

# From row numbers and pairs among those rows, a column of distances for each of some models.
Measure = Callable[[np.ndarray, PairLabels], np.ndarray]

_MAX_PAIRS = 200_000
_SCALE_IMAGES, _SCALE_PAIRS = 300, 10_000


def held_out_distances(
    labels: Labels,
    final: Measure,
    refit: Callable[[np.ndarray], Measure],
    *,
    cv: int | None,
    rng: np.random.Generator,
) -> LabelledPairs:
    """Out-of-fold pairs and their distances, or the training pairs' if there can be no folds.

    ``final`` measures with the models fitted on all rows, and ``refit`` fits them on some.
    """
    folds = [] if cv is None else disjoint_folds(labels, cv, rng)

    def pairs_within(rows: np.ndarray, max_images: int, max_pairs: int) -> tuple[Any, PairLabels]:
        rows = rows[labels.subset(rows).sample(max_images)]
        pairs = labels.subset(rows).pairs(max_pairs, rng)
        used = np.union1d(pairs.left, pairs.right)
        return rows[used], pairs.subset(used)

    if not folds:
        rows, pairs = pairs_within(np.arange(labels.n_images), MAX_THRESHOLD_IMAGES, _MAX_PAIRS)
        return pairs.same, final(rows, pairs)
    same, distances, log_gaps = [], [], []
    for train, test in folds:
        measure = refit(train)
        seen_rows, seen = pairs_within(train, _SCALE_IMAGES, _SCALE_PAIRS)
        rows, pairs = pairs_within(test, MAX_THRESHOLD_IMAGES, _MAX_PAIRS // len(folds))
        unseen, source, target = (
            measure(rows, pairs),
            measure(seen_rows, seen),
            final(seen_rows, seen),
        )
        same.append(pairs.same)
        distances.append(_rescale(unseen, source, target))
        learns = ~np.isclose(source, target, rtol=1e-4, atol=0).all(axis=0)
        log_gaps.append(learns * _log_gap(unseen[~pairs.same], source[~seen.same]))
    # New images lie nearer together than training images do, since PCA keeps less of them, for one.
    # That gap falls as 1 / n, so the final fit, with more images, has only part of a fold's.
    return np.concatenate(same), np.concatenate(distances) / np.exp(
        np.mean(log_gaps, 0) / len(folds)
    )


def _log_gap(unseen: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The log of the ratio of each column's means, or zero where distances have no such scale."""
    above, below = unseen.mean(axis=0), seen.mean(axis=0)
    scaled = (np.minimum(unseen.min(axis=0), seen.min(axis=0)) >= 0) & (
        np.minimum(above, below) > 0
    )
    return np.log(np.divide(above, below, out=np.ones(len(above)), where=scaled))


def _rescale(distances: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Carry a fold's distances to the final scale, going by pairs that both fits have seen."""
    columns = []
    for column, old, new in zip(distances.T, source.T, target.T, strict=True):
        if min(old.min(), new.min()) >= 0:
            columns.append(column * new.mean() / (old.mean() or 1))
        else:  # Unconstrained weights give zero no special meaning.
            columns.append(new.mean() + (column - old.mean()) * new.std() / (old.std() or 1))
    return np.column_stack(columns)


def require_pairs(labels: Labels) -> None:
    """Refuse labels that nothing can be learned from."""
    if labels.n_images == 1:
        raise ValueError("Learning a distance takes pairs, but there is only 1 sample.")
    require_both_kinds(*labels.counts())


def generator(random_state: Any) -> np.random.Generator:
    """A generator seeded by what scikit-learn accepts as a ``random_state``."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def check_numbers(estimator: Any, optional: Sequence[str] = ("cv",), **lowest: float) -> None:
    """Refuse parameters under their ``lowest`` value. An integer there asks for an integer."""
    for name, low in lowest.items():
        value = getattr(estimator, name)
        if value is None and name in optional:
            continue
        kind = Integral if isinstance(low, int) else Real
        if isinstance(value, bool) or not (
            isinstance(value, kind) and low <= float(value) < np.inf
        ):
            raise ValueError(
                f"{name} must be {'an integer' if kind is Integral else 'a number'} of at least "
                f"{low}{', or None' if name in optional else ''}; got {value!r}."
            )
