"""How a descriptor and its projection become one row, adapted to the training classes."""

from dataclasses import dataclass

import numpy as np

from ..._utils import class_means, leading_axes, unit_rows
from ...model_selection import Labels
from .._plain import Embedding, Step, run, step
from .._whitened import learn_whitening, split, weighted_blocks
from ._pool_evidence import part_embeddings

Whitenings = list[list[Step]]  # For each of the two parts, the steps to its unit rows.

MAX_WHITENING_RANK, MAX_PROTOTYPES = 128, 200
PROJECTED_SHRINKAGE = 12  # Relative to the descriptor's, since the projection is whitened already.
POOL_MEAN_WEIGHT = 2  # The pool's mean counts as this many training classes.
# The squared length of each kind of coordinate from `prototype_steps`, given enough classes.
PROFILE_WEIGHT, NOVELTY_WEIGHT, ENOUGH_CLASSES = 0.05, 0.01, 50
_FAMILIAR = 3  # Novelty is zero at this many times the usual similarity to another class.


@dataclass(frozen=True)
class Parts:
    """Descriptors beside their projections: of the training images, and of the pool's mean."""

    rows: np.ndarray
    pool_mean: np.ndarray
    sizes: list[int]

    def means(self, train: np.ndarray | slice, n_classes: float) -> list[np.ndarray]:
        """Each part's training mean, shrunk towards the pool's if there are few classes."""
        offset = self.rows[train].mean(axis=0, dtype=np.float64) - self.pool_mean
        mean = self.pool_mean + n_classes / (n_classes + POOL_MEAN_WEIGHT) * offset
        return split(mean.astype(np.float32), self.sizes)

    def within_classes(
        self, train: np.ndarray, labels: Labels, shrinkage: float | None
    ) -> Whitenings:
        """Centre each part, and whiten it within the classes of the rows ``train``."""
        # A fold shrinks its mean as the final fit does, or its distances would all be shifted.
        whitenings, means = [], self.means(train, labels.codes.max() + 1)
        codes = labels.subset(train).codes
        parts, scales = split(self.rows[train], self.sizes), (1, PROJECTED_SHRINKAGE)
        for part, mean, scale in zip(parts, means, scales, strict=True):
            steps = [step("add", values=-mean)]
            if shrinkage and part.size:
                ridge = scale * shrinkage
                steps.append(learn_whitening(part - mean, codes, ridge, MAX_WHITENING_RANK))
            whitenings.append([*steps, step("unit")])
        return whitenings

    def without(
        self, directions: np.ndarray, n_classes: float, train: np.ndarray | slice = slice(None)
    ) -> Whitenings:
        """Centre each part, and project these directions out of one that has many more."""
        whitenings, means = [], self.means(train, n_classes)
        for rows, mean in zip(split(directions, self.sizes), means, strict=True):
            steps = [step("add", values=-mean)]
            if 0 < 10 * len(rows) < len(mean):
                axes = leading_axes(rows.T, len(rows))[1].T.copy()
                steps.append(step("stretch", axes=axes, gain=-1))
            whitenings.append([*steps, step("unit")])
        return whitenings

    def each(self, whitenings: Whitenings, rows: np.ndarray) -> list[Embedding]:
        """The whitened parts of ``rows``, to be compared one by one."""
        return part_embeddings(map(run, whitenings, split(rows, self.sizes)))

    def mixed(self, whitenings: Whitenings, pool_weight: float) -> Step:
        return weighted_blocks(self.sizes, whitenings, (1 - pool_weight, pool_weight))


def prototype_weight(codes: np.ndarray) -> float:
    """From 0 to 1. It is low with few classes, whose prototypes add mostly noise."""
    return min(1, len(_largest_classes(codes)) / ENOUGH_CLASSES)


def prototype_steps(X: np.ndarray, codes: np.ndarray, weight: float) -> list[Step]:
    """Append to unit rows their similarity to each class of the rows ``X``, and their novelty.

    Two images that resemble the same classes move closer. So do two that resemble none, which
    offsets the tendency of ordinary images to be near everything (hubness).
    """
    largest = _largest_classes(codes)
    means = unit_rows(class_means(X, codes)[largest])
    # An image's mean similarity to the nearest class but its own.
    usual = float(np.where(codes[:, None] == largest, 0, X @ means.T).max(axis=1).mean())
    profile = [step("unit"), step("multiply", values=(weight * PROFILE_WEIGHT) ** 0.5)]
    novelty = [
        step("maximum"),
        step("multiply", values=-1 / max(usual, 1e-6)),
        step("add", values=_FAMILIAR),
        step("clip", low=0, high=_FAMILIAR),
        step("multiply", values=(weight * NOVELTY_WEIGHT) ** 0.5),
    ]
    appended = [step("project", axes=means), step("join", branches=[profile, novelty])]
    return [step("join", branches=[[], appended]), step("unit")]


def _largest_classes(codes: np.ndarray) -> np.ndarray:
    sizes = np.bincount(codes)
    return np.argsort(-sizes, kind="stable")[: np.clip(np.sum(sizes > 1), 1, MAX_PROTOTYPES)]
