"""How a descriptor and its projection become one row, adapted to the training classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._utils import group_sums, unit_rows
from ._scatter import damping, leading_axes

Parts = Sequence[np.ndarray]

MAX_DAMPED_DIRECTIONS, MAX_PROTOTYPES = 128, 200
PROJECTED_SHRINKAGE = 12  # Times the descriptor's. The projection is whitened already.
POOL_MEAN_WORTH = 2  # In classes, beside the training classes' mean.
# The squared length of each kind of coordinate that `Prototypes` appends, given enough classes.
PROFILE_WEIGHT, NOVELTY_WEIGHT, ENOUGH_CLASSES = 0.05, 0.01, 50
_FAMILIAR = 3  # Novelty is zero at this many times the usual likeness to another class.


def damp(X: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
    """Shorten ``X`` in place along directions from ``damping``, for one run of columns each."""
    start = 0
    for axes in directions:
        block = X[:, start : start + axes.shape[1]]
        block -= (block @ axes.T) @ axes
        start += axes.shape[1]
    return X


@dataclass(frozen=True)
class Whitening:
    """Centres rows, damps the directions in which one class varies, and gives them unit length.

    This is within-class covariance normalisation (Hatch et al., 2006), at low rank.
    """

    mean: np.ndarray
    directions: Sequence[np.ndarray] = ()

    @classmethod
    def fit(
        cls, X: np.ndarray, codes: np.ndarray, mean: np.ndarray, shrinkage: float
    ) -> "Whitening":
        """The ridge is worth ``shrinkage`` rows, so the more rows there are the more they count."""
        rows = unit_rows(X - mean)
        residuals = rows - _class_means(rows, codes)[codes]
        ridge = shrinkage * float(np.vdot(residuals, residuals)) / len(X)
        return cls(mean, [damping(*leading_axes(residuals.T, MAX_DAMPED_DIRECTIONS), ridge)])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return unit_rows(damp(X - self.mean, self.directions))


@dataclass(frozen=True)
class Prototypes:
    """Appends to unit rows how they relate to the training classes.

    Two images that resemble the same classes move closer. So do two that resemble none, which
    offsets the tendency of ordinary images to be near everything (hubness).
    """

    means: np.ndarray
    usual: float  # An image's likeness to the nearest class but its own.
    trust: float  # From 0 to 1. A few classes would add more noise than they tell.

    @classmethod
    def fit(cls, X: np.ndarray, codes: np.ndarray) -> "Prototypes":
        sizes = np.bincount(codes)
        largest = np.argsort(-sizes, kind="stable")[: np.clip(np.sum(sizes > 1), 1, MAX_PROTOTYPES)]
        means = unit_rows(_class_means(X, codes)[largest])
        likeness = np.where(codes[:, None] == largest, 0, X @ means.T)
        return cls(means, float(likeness.max(axis=1).mean()), min(1, len(means) / ENOUGH_CLASSES))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        likeness, trust = X @ self.means.T, self.trust
        nearest = likeness.max(axis=1, keepdims=True) / max(self.usual, 1e-6)
        profile = unit_rows(likeness) * (trust * PROFILE_WEIGHT) ** 0.5
        novelty = np.clip(_FAMILIAR - nearest, 0, _FAMILIAR) * (trust * NOVELTY_WEIGHT) ** 0.5
        return unit_rows(np.hstack([X, profile, novelty]))


@dataclass(frozen=True)
class Adaptation:
    """Takes the two parts, a descriptor and its projection, to rows to compare by cosine."""

    whitenings: Sequence[Whitening]
    pool_weight: float = 0
    prototypes: Prototypes | None = None

    @classmethod
    def centring(cls, parts: Parts, pool_means: Parts, n_classes: float) -> "Adaptation":
        """Centres on the mean, drawn to the pool's where a few classes would make it their own."""
        trust = n_classes / (n_classes + POOL_MEAN_WORTH)
        means = (
            pool_mean + trust * (part.mean(axis=0, dtype=np.float64) - pool_mean)
            for part, pool_mean in zip(parts, pool_means, strict=True)
        )
        return cls([Whitening(mean.astype(np.float32)) for mean in means])

    def whitened(self, parts: Parts, codes: np.ndarray, shrinkage: float) -> "Adaptation":
        """The same, whitened within these classes."""
        both = zip(self.whitenings, parts, (1, PROJECTED_SHRINKAGE), strict=True)
        whitenings = [
            Whitening.fit(part, codes, old.mean, factor * shrinkage) if part.size else old
            for old, part, factor in both
        ]
        return replace(self, whitenings=whitenings)

    def ignoring(self, shifts: Parts) -> "Adaptation":
        """The same, blind to these directions of each part that has many more."""
        whitenings = [
            Whitening(old.mean, [leading_axes(rows.T, len(rows))[1].T.copy()])
            if rows.shape[1] > 10 * len(rows)
            else old
            for old, rows in zip(self.whitenings, shifts, strict=True)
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


def _class_means(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return group_sums(X, codes, codes.max() + 1) / np.bincount(codes)[:, None].astype(X.dtype)
