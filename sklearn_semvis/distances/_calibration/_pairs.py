"""The pairs that a distance is calibrated on.

On its own training pairs a learner looks better than it is. So a distance that learns from labels
returns pairs from held-out classes, and one that has no labels returns pairs from its pool.
"""

from collections.abc import Callable, Iterable
from math import ceil
from typing import NamedTuple

import numpy as np

from ...model_selection import Fold, Labels, PairLabels, disjoint_folds

# Takes row numbers and pairs among those rows, and gives each pair's distance. It may give a
# column of distances for each of several models.
Measure = Callable[[np.ndarray, PairLabels], np.ndarray]

MAX_IMAGES = 1500  # Their million pairs place a threshold well enough.
_MAX_FOLD_PAIRS = 200_000
_MAX_FOLDS, _CLASSES_PER_FOLD = 5, 2.5
_ENOUGH_CLASS_PAIRS, _MAX_ROUNDS = 60, 5
_SCALE_IMAGES, _SCALE_PAIRS = 300, 10_000


class LabelledPairs(NamedTuple):
    """Whether each pair is of one class, its distance, and the codes of its two classes."""

    same: np.ndarray
    distances: np.ndarray
    classes: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["LabelledPairs"]) -> "LabelledPairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def has_both_kinds(self) -> bool:
        return bool(self.same.any() and not self.same.all())

    def weighted(self, weights: np.ndarray | list[float]) -> "LabelledPairs":
        """The pairs under a weighted sum of their columns of distances."""
        return self._replace(distances=self.distances @ weights)


def measured_pairs(
    labels: Labels,
    measure: Measure,
    *,
    among: np.ndarray | None = None,
    max_images: int = MAX_IMAGES,
    max_pairs: int = 2**62,
    rng: np.random.Generator | None = None,
) -> LabelledPairs:
    """The pairs within a sample of the labelled rows, or of those ``among`` them."""
    rows, pairs = _sample(labels, among, max_images, max_pairs, rng or np.random.default_rng(0))
    codes = labels.codes[rows].astype(np.int32)
    classes = np.column_stack([codes[pairs.left], codes[pairs.right]])
    return LabelledPairs(pairs.same, measure(rows, pairs), classes)


def class_folds(labels: Labels) -> list[list[Fold]]:
    """Rounds of as many folds as the classes allow, so that a fold's model is like the final one.

    A round compares only the classes that share a fold, so few classes get several rounds.
    """
    n_classes = int(np.sum(np.bincount(labels.codes) > 1))
    most = min(_MAX_FOLDS, max(2, int(n_classes / _CLASSES_PER_FOLD)))
    attempts = (disjoint_folds(labels, n, np.random.default_rng(0)) for n in range(most, 1, -1))
    first = next(filter(None, attempts), []) if all(labels.counts()) else []
    if not first or labels.classes is None or n_classes < 4:
        return [first] if first else []
    rounds, per_round = [first], n_classes * (n_classes / len(first) - 1) / 2
    for seed in range(1, min(_MAX_ROUNDS, ceil(_ENOUGH_CLASS_PAIRS / max(per_round, 1)))):
        # Folds are balanced by size, which would deal classes of unequal sizes alike every time.
        fold_of = np.random.default_rng(seed).permutation(labels.codes.max() + 1) % len(first)
        held = [fold_of[labels.codes] == fold for fold in range(len(first))]
        folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in held]
        rounds.append([f for f in folds if all(all(labels.subset(side).counts()) for side in f)])
    return rounds


def held_out_pairs(
    labels: Labels, folds: Iterable[Fold], refit: Callable[[np.ndarray], Measure]
) -> LabelledPairs:
    """The pairs within each fold, under the model that ``refit`` fits on the other rows."""
    return LabelledPairs.joined(
        measured_pairs(labels, refit(train), among=test, max_pairs=_MAX_FOLD_PAIRS // 4)
        for train, test in folds
    )


def cross_validated_pairs(
    labels: Labels,
    final: Measure,
    refit: Callable[[np.ndarray], Measure],
    *,
    cv: int | None,
    rng: np.random.Generator,
) -> LabelledPairs:
    """Pairs of held-out classes on the scale of the final fit, or without folds the training pairs.

    ``final`` measures with the models fitted on all rows, and ``refit`` fits them on some.
    """
    folds = [] if cv is None else disjoint_folds(labels, cv, rng)
    if not folds:
        return measured_pairs(labels, final, max_pairs=_MAX_FOLD_PAIRS, rng=rng)
    parts, log_ratios, max_pairs = [], [], _MAX_FOLD_PAIRS // len(folds)
    for train, test in folds:
        measure = refit(train)
        rows, seen = _sample(labels, train, _SCALE_IMAGES, _SCALE_PAIRS, rng)
        source, target = measure(rows, seen)[~seen.same], final(rows, seen)[~seen.same]
        same, unseen, classes = measured_pairs(
            labels, measure, among=test, max_pairs=max_pairs, rng=rng
        )
        learns = ~np.isclose(source, target, rtol=1e-4, atol=0).all(axis=0)
        signed = np.concatenate([unseen, source, target]).min(axis=0) < 0
        parts.append(LabelledPairs(same, _rescale(unseen, source, target, signed), classes))
        # Medians throughout: a few images that are far from all others would decide a mean.
        ratio = _ratio(np.median(unseen[~same], axis=0), np.median(source, axis=0))
        log_ratios.append(np.log(np.where(learns & ~signed, ratio, 1)))
    # New images lie nearer together than training images do, for example because PCA keeps less of
    # them. The difference falls as 1 / n, so the final fit shows only a part of what a fold does.
    pairs = LabelledPairs.joined(parts)
    return pairs._replace(distances=pairs.distances / np.exp(np.mean(log_ratios, 0) / len(folds)))


def _sample(
    labels: Labels,
    rows: np.ndarray | None,
    max_images: int,
    max_pairs: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, PairLabels]:
    rows = np.arange(labels.n_images) if rows is None else rows
    rows = rows[labels.subset(rows).sample(max_images)]
    pairs = labels.subset(rows).pairs(max_pairs, rng)
    if labels.classes is not None:
        return rows, pairs
    used = np.union1d(pairs.left, pairs.right)  # Listed pairs may leave most images out.
    return rows[used], pairs.subset(used)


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
    return np.divide(above, below, out=np.ones(np.shape(above)), where=(above > 0) & (below > 0))


def check_paired(n_first: int, n_second: int) -> None:
    if n_first != n_second:
        raise ValueError(
            f"X has {n_first} rows and Y has {n_second}, so they do not pair up. "
            "To compare each with each, use pairwise_distances."
        )
