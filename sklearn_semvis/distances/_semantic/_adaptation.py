"""How a descriptor and its projection become one row, adapted to the training classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._utils import unit_rows
from .._plain import Step, step
from .._whitening import Whitening, class_means, leading_axes

Parts = Sequence[np.ndarray]  # The descriptors of some images, and their projections.

MAX_WHITENING_RANK, MAX_PROTOTYPES = 128, 200
PROJECTED_SHRINKAGE = 12  # Relative to the descriptor's, since the projection is whitened already.
POOL_MEAN_WEIGHT = 2  # The pool's mean counts as this many training classes.
# The squared length of each kind of coordinate that `Prototypes` appends, given enough classes.
PROFILE_WEIGHT, NOVELTY_WEIGHT, ENOUGH_CLASSES = 0.05, 0.01, 50
_FAMILIAR = 3  # Novelty is zero at this many times the usual similarity to another class.


@dataclass(frozen=True)
class Prototypes:
    """Appends to unit rows their similarity to each training class, and their novelty.

    Two images that resemble the same classes move closer. So do two that resemble none, which
    offsets the tendency of ordinary images to be near everything (hubness).
    """

    means: np.ndarray
    usual: float  # An image's mean similarity to the nearest class but its own.
    weight: float  # From 0 to 1. It is low with few classes, which add mostly noise.

    @classmethod
    def fit(cls, X: np.ndarray, codes: np.ndarray, weight: float | None = None) -> Self:
        sizes = np.bincount(codes)
        largest = np.argsort(-sizes, kind="stable")[: np.clip(np.sum(sizes > 1), 1, MAX_PROTOTYPES)]
        means = unit_rows(class_means(X, codes)[largest])
        usual = np.where(codes[:, None] == largest, 0, X @ means.T).max(axis=1).mean()
        return cls(means, float(usual), weight or min(1, len(means) / ENOUGH_CLASSES))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        similarity, weight = X @ self.means.T, self.weight
        nearest = similarity.max(axis=1, keepdims=True) / max(self.usual, 1e-6)
        profile = unit_rows(similarity) * (weight * PROFILE_WEIGHT) ** 0.5
        novelty = np.clip(_FAMILIAR - nearest, 0, _FAMILIAR) * (weight * NOVELTY_WEIGHT) ** 0.5
        return unit_rows(np.hstack([X, profile, novelty]))

    def plain_steps(self) -> list[Step]:
        similarity = step("project", axes=self.means)
        profile = [step("unit"), step("multiply", values=(self.weight * PROFILE_WEIGHT) ** 0.5)]
        novelty = [
            step("maximum"),
            step("multiply", values=-1 / max(self.usual, 1e-6)),
            step("add", values=_FAMILIAR),
            step("clip", low=0, high=_FAMILIAR),
            step("multiply", values=(self.weight * NOVELTY_WEIGHT) ** 0.5),
        ]
        appended = [similarity, step("join", branches=[profile, novelty])]
        return [step("join", branches=[[], appended]), step("unit")]


@dataclass(frozen=True)
class Adaptation:
    """Takes the two parts, a descriptor and its projection, to rows to compare by cosine."""

    whitenings: Sequence[Whitening]
    pool_weight: float = 0
    prototypes: Prototypes | None = None

    @classmethod
    def centring(cls, parts: Parts, pool_means: Parts, n_classes: float) -> Self:
        """Centre on the training mean, shrunk towards the pool's if there are few classes."""
        share = n_classes / (n_classes + POOL_MEAN_WEIGHT)
        means = (
            pool_mean + share * (part.mean(axis=0, dtype=np.float64) - pool_mean)
            for part, pool_mean in zip(parts, pool_means, strict=True)
        )
        return cls([Whitening(mean.astype(np.float32)) for mean in means])

    def whitened(self, parts: Parts, codes: np.ndarray, shrinkage: float) -> Self:
        """The same, whitened within these classes."""
        whitenings = [
            Whitening.fit(part, codes, old.mean, scale * shrinkage, MAX_WHITENING_RANK)
            if part.size
            else old
            for old, part, scale in zip(
                self.whitenings, parts, (1, PROJECTED_SHRINKAGE), strict=True
            )
        ]
        return replace(self, whitenings=whitenings)

    def without(self, directions: Parts) -> Self:
        """The same, with these directions projected out of each part that has many more."""
        whitenings = [
            Whitening(old.mean, [leading_axes(rows.T, len(rows))[1].T.copy()])
            if rows.shape[1] > 10 * len(rows)
            else old
            for old, rows in zip(self.whitenings, directions, strict=True)
        ]
        return replace(self, whitenings=whitenings)

    @property
    def n_features(self) -> int:
        appended = 0 if self.prototypes is None else len(self.prototypes.means) + 1
        return sum(len(whitening.mean) for whitening in self.whitenings) + appended

    def each(self, parts: Parts) -> list[np.ndarray]:
        """Each part by itself, as unit rows."""
        return [whiten(part) for whiten, part in zip(self.whitenings, parts, strict=True)]

    def __call__(self, parts: Parts) -> np.ndarray:
        plain, projected = self.each(parts)
        plain *= (1 - self.pool_weight) ** 0.5
        rows = np.hstack([plain, projected * self.pool_weight**0.5])
        return rows if self.prototypes is None else self.prototypes(rows)

    def plain_steps(self, parts: Sequence[list[Step]]) -> list[Step]:
        """The plain form, given the steps to each of the two parts."""
        shares = 1 - self.pool_weight, self.pool_weight
        branches = [
            [*steps, *whitening.plain_steps(), step("multiply", values=share**0.5)]
            for steps, whitening, share in zip(parts, self.whitenings, shares, strict=True)
        ]
        appending = [] if self.prototypes is None else self.prototypes.plain_steps()
        return [step("join", branches=branches), *appending]
