"""Distances between images that a learner has not seen, on the scale of its final fit.

On its own training pairs a learner looks better than it is, so thresholds and combinations are
chosen from these instead.
"""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..metrics import require_both_kinds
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
        unseen = measure(rows, pairs)
        source, target = measure(seen_rows, seen)[~seen.same], final(seen_rows, seen)[~seen.same]
        learns = ~np.isclose(source, target, rtol=1e-4, atol=0).all(axis=0)
        signed = np.vstack([unseen, source, target]).min(axis=0) < 0
        same.append(pairs.same)
        distances.append(_rescale(unseen, source, target, signed))
        # Medians throughout: a few images that are far from all others would decide a mean.
        gap = _ratio(np.median(unseen[~pairs.same], axis=0), np.median(source, axis=0))
        log_gaps.append(np.log(np.where(learns & ~signed, gap, 1)))
    # New images lie nearer together than training images do, since PCA keeps less of them, for one.
    # That gap falls as 1 / n, so the final fit, with more images, has only part of a fold's.
    remaining_gap = np.exp(np.mean(log_gaps, axis=0) / len(folds))
    return np.concatenate(same), np.concatenate(distances) / remaining_gap


def _rescale(
    distances: np.ndarray, source: np.ndarray, target: np.ndarray, signed: np.ndarray
) -> np.ndarray:
    """Carry a fold's distances to the final scale, going by negative pairs that both fits saw."""
    old, new = np.median(source, axis=0), np.median(target, axis=0)
    # Unconstrained weights give zero no special meaning, so there the spreads are matched instead.
    spreads = np.abs(target - new).mean(axis=0), np.abs(source - old).mean(axis=0)
    factor = np.where(signed, _ratio(*spreads), _ratio(new, old))
    return factor * distances + (new - factor * old)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """``above / below``, or one unless both are positive."""
    return np.divide(above, below, out=np.ones(len(above)), where=(above > 0) & (below > 0))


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
