"""The two forms in which a learner is told what belongs together: classes, or labelled pairs.

Both can list pairs, take a subset of the images, and make folds that share no image.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._utils import sample_for_pairs

_CLASSES_PER_FOLD = 2.5
_ENOUGH_CLASS_PAIRS, _MAX_ROUNDS = 60, 5


@dataclass(frozen=True)
class PairLabels:
    """Pairs ``(left, right)`` of ``n_images`` rows, and whether each is of one class."""

    n_images: int
    left: np.ndarray
    right: np.ndarray
    same: np.ndarray
    classes = None

    @cached_property
    def codes(self) -> np.ndarray:
        """Each image's group: those that positive pairs connect are of one class."""
        return self._components(self.same)

    def counts(self) -> tuple[int, int]:
        """The numbers of positive and of negative pairs."""
        return int(self.same.sum()), int((~self.same).sum())

    def pairs(self, limit: int, rng: np.random.Generator) -> Self:
        """At most ``limit`` of the pairs."""
        kinds = np.flatnonzero(self.same), np.flatnonzero(~self.same)
        ranks = _draw_ranks(self.counts(), limit, rng)
        kept = np.concatenate([kind[rank] for kind, rank in zip(kinds, ranks, strict=True)])
        return type(self)(self.n_images, self.left[kept], self.right[kept], self.same[kept])

    def subset(self, images: np.ndarray) -> Self:
        """The pairs within ``images``, which are numbered anew."""
        position = np.full(self.n_images, -1)
        position[images] = np.arange(len(images))
        left, right = position[self.left], position[self.right]
        kept = (left >= 0) & (right >= 0)
        return type(self)(len(images), left[kept], right[kept], self.same[kept])

    def sample(self, max_images: int) -> np.ndarray:
        """All images: a subset would lose nearly every listed pair."""
        return np.arange(self.n_images)

    def groupings(self) -> Iterator[np.ndarray]:
        """Groups of images to keep together, from those that cut no pair to single images."""
        yield self._components(np.ones_like(self.same))
        yield self.codes
        yield np.arange(self.n_images)

    def strata(self) -> np.ndarray:
        """A key for each image, whose values the folds should share out evenly."""
        return np.bincount(self.left[self.same], minlength=self.n_images).clip(max=1)

    def _components(self, kept: np.ndarray) -> np.ndarray:
        edges = np.ones(kept.sum()), (self.left[kept], self.right[kept])
        graph = coo_array(edges, shape=(self.n_images, self.n_images))
        return connected_components(graph, directed=False)[1]


@dataclass(frozen=True)
class ClassLabels:
    """The class of each row."""

    classes: np.ndarray

    @property
    def n_images(self) -> int:
        return len(self.classes)

    @cached_property
    def codes(self) -> np.ndarray:
        return np.unique(self.classes, return_inverse=True)[1]

    def counts(self) -> tuple[int, int]:
        """The numbers of positive and of negative pairs."""
        sizes, n_images = np.bincount(self.codes), len(self.codes)
        n_positive = int(sizes @ (sizes - 1)) // 2
        return n_positive, n_images * (n_images - 1) // 2 - n_positive

    def pairs(self, limit: int, rng: np.random.Generator) -> PairLabels:
        """All pairs, or a uniform sample of each kind, drawn without listing the rest."""
        order = np.argsort(self.codes, kind="stable")
        codes, n_images = self.codes[order], len(order)
        class_end = np.searchsorted(codes, codes, side="right")
        # In class order, a row's later partners of either kind are one run of rows.
        runs = (np.arange(1, n_images + 1), class_end), (class_end, np.full(n_images, n_images))
        left, right = [], []
        for (start, stop), rank in zip(runs, _draw_ranks(self.counts(), limit, rng), strict=True):
            ends = np.cumsum(stop - start)
            row = np.searchsorted(ends, rank, side="right")
            left.append(order[row])
            right.append(order[stop[row] - (ends[row] - rank)])
        same = np.repeat([True, False], [len(kind) for kind in left])
        return PairLabels(n_images, np.concatenate(left), np.concatenate(right), same)

    def subset(self, images: np.ndarray) -> Self:
        return type(self)(self.classes[images])

    def sample(self, max_images: int) -> np.ndarray:
        return sample_for_pairs(self.codes, max_images)

    def groupings(self) -> Iterator[np.ndarray]:
        """Groups of images to keep together: whole classes, or failing that single images."""
        yield self.codes
        yield np.arange(len(self.codes))

    def strata(self) -> np.ndarray:
        return self.codes


Labels = ClassLabels | PairLabels
Target = np.ndarray | PairLabels  # A checked ``y``.
Fold = tuple[np.ndarray, np.ndarray]


def as_labels(y: Target) -> Labels:
    return y if isinstance(y, PairLabels) else ClassLabels(y)


def count_classes(labels: Labels) -> int:
    """The number of classes that hold a pair."""
    return int(np.sum(np.bincount(labels.codes) > 1))


def class_folds(labels: Labels, max_folds: int = 5) -> list[list[Fold]]:
    """Rounds of as many folds as the classes allow, so that a fold's model is like the final one.

    A round compares only the classes that share a fold, so few classes get several rounds.
    """
    n_classes = count_classes(labels)
    most = min(max_folds, max(2, int(n_classes / _CLASSES_PER_FOLD)))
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


def disjoint_folds(
    labels: Labels, n_splits: int, rng: np.random.Generator | None, *, both_kinds: bool = True
) -> list[Fold]:
    """The training and test images of each fold, or no folds if there are too few pairs.

    Images are grouped as coarsely as still leaves usable pairs on both sides of every fold.
    """
    usable = all if both_kinds else any
    for groups in labels.groupings():
        if groups.max() + 1 < n_splits:
            continue
        # Listed pairs can chain most images into one group, and leave too few for the other folds.
        if labels.classes is None and np.bincount(groups).max() > 1.5 * len(groups) / n_splits:
            continue
        # One large class may fill a fold by itself. Then the folds get equally many classes.
        sizes = np.bincount(groups)
        for loads in [sizes] if labels.classes is None else [sizes, sizes.clip(max=2)]:
            fold_of = _assign_folds(groups, loads, labels.strata(), n_splits, rng)
            held = (fold_of == k for k in range(n_splits))
            folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in held]
            if all(usable(labels.subset(side).counts()) for fold in folds for side in fold):
                return folds
    return []


def _assign_folds(
    groups: np.ndarray,
    sizes: np.ndarray,
    strata: np.ndarray,
    n_splits: int,
    rng: np.random.Generator | None,
) -> np.ndarray:
    """Each image's fold: the largest groups first, each to the fold with the fewest images."""
    stratum = np.zeros(len(sizes), int)
    np.maximum.at(stratum, groups, strata)
    # Groups of one stratum are assigned one after another, which spreads them over the folds.
    tiebreak = np.arange(len(sizes)) if rng is None else rng.permutation(len(sizes))
    keys = (tiebreak, -sizes) if groups is strata else (tiebreak, stratum, -sizes)
    loads, fold_of = [(0, fold) for fold in range(n_splits)], np.empty(len(sizes), int)
    for group in np.lexsort(keys):
        load, fold_of[group] = loads[0]
        heapq.heapreplace(loads, (load + sizes[group], loads[0][1]))
    return fold_of[groups]


def _draw_ranks(counts: tuple[int, int], limit: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Which pairs of each kind to keep. The rarer kind is whole, up to half of ``limit``."""
    n_positive = min(counts[0], max(limit // 2, limit - counts[1]))
    wanted = n_positive, min(counts[1], limit - n_positive)
    return [
        np.arange(count) if size == count else np.sort(rng.choice(count, size, replace=False))
        for count, size in zip(counts, wanted, strict=True)
    ]
