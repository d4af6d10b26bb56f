"""The map from blocks of features to whitened rows of unit length, and how it is fitted."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..._utils import unit_rows
from .._plain import Step, step
from .._whitening import Whitening, class_means, leading_axes, whiten_in_place

_MAX_WITHIN_RANK, _MAX_BETWEEN_RANK, _SPREAD_RANK = 96, 64, 32
# The ridge is this many mean eigenvalues, and more where the covariance rests on few rows.
_RIDGE, _RIDGE_ROWS = 0.4, 0.6
_MEAN_SHRINKAGE, _FEW_ROWS = 0.3, 10
# Variance along a direction between classes grows by up to this multiple, and by half of that
# where the classes' variance is the given multiple of the variance within them.
# It needs more than a few rows beyond the first of each class, or the class means are mostly noise.
_BETWEEN_GAIN, _HALF_GAIN_RATIO, _FEW_FREE_ROWS = 1.75, 3, 50
# Novelty has this slope, and is zero at this multiple of the training rows' mean spread.
_NOVELTY_SLOPE, _FAMILIAR = 0.5, 1.5
_PRIOR_ROWS = 60  # In choosing components, equal variance in all directions is worth so many rows.


class Space(NamedTuple):
    """Takes rows of features to rows to compare by cosine. Each field is an array.

    Each block of columns is centred on ``mean``, multiplied by ``I - DᵀD`` and by ``I + EᵀE``, with
    ``D`` and ``E`` its columns of ``within`` and ``between``, and given the squared length of its
    weight. If there are ``components``, it is then projected on its own ``n_components`` of them.

    A last coordinate holds the row's novelty. A row whose cosines with the training rows vary
    widely is near many of them, and near many other new rows too (hubness). ``spread`` measures
    that, and rows for which it is low are moved closer to each other.
    """

    block_sizes: np.ndarray
    mean: np.ndarray
    within: np.ndarray
    between: np.ndarray
    weights: np.ndarray
    n_components: np.ndarray
    components: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(
        cls, X: np.ndarray, codes: np.ndarray, block_sizes: np.ndarray, shrinkage: float, real: bool
    ) -> Self:
        """Whiten each block within the classes ``codes``, which are ``real`` or else clusters."""
        means, within, between = [], [], []
        n_free = max(1, len(X) - codes.max() - 1)
        for block in split(X, block_sizes):
            means.append(_shrunk_mean(block))
            rows = unit_rows(block - means[-1]).astype(np.float32)
            ridge = shrinkage * len(X) * (_RIDGE / block.shape[1] + _RIDGE_ROWS / n_free)
            whitening = Whitening.fit(rows, codes, np.zeros_like(rows[0]), ridge, _MAX_WITHIN_RANK)
            within.append(whitening.factors[0])
            # Directions between clusters are only the principal ones, and gain nothing.
            whitened = whiten_in_place(rows, whitening.factors)
            between.append(_between_factor(whitened, codes) if real else rows[:0])
        weights, nothing = np.ones(len(block_sizes)), np.zeros((0, 0), np.float32)
        factors = _side_by_side(within), _side_by_side(between)
        return cls(block_sizes, np.hstack(means), *factors, weights, block_sizes, nothing, nothing)

    def completed(self, X: np.ndarray, weights: np.ndarray, max_columns: int | None) -> Self:
        """The same with these weights, and with components and novelty learned from ``X``."""
        space = self._replace(weights=weights)
        if max_columns is not None and X.shape[1] >= max_columns:
            space = space._reduced(X, max_columns - 1)
        rows = space._joined(X)
        variances, axes = leading_axes((rows - rows.mean(axis=0)).T, _SPREAD_RANK)
        spread = (axes * np.sqrt(variances)).T
        usual = np.linalg.norm(rows @ spread.T, axis=1).mean()
        return space._replace(spread=(spread * _trust(len(X)) / (usual or 1)).astype(np.float32))

    def each(self, X: np.ndarray) -> list[np.ndarray]:
        """Each whitened block by itself, as unit rows."""
        parts = (split(a, self.block_sizes) for a in (X, self.mean, self.within, self.between))
        blocks = []
        for block, mean, within, between in zip(*parts, strict=True):
            rows = whiten_in_place(unit_rows(block - mean), [within])
            blocks.append(unit_rows(rows + (rows @ between.T) @ between))
        return blocks

    def __call__(self, X: np.ndarray) -> np.ndarray:
        rows = self._joined(X)
        familiarity = np.linalg.norm(rows @ self.spread.T, axis=1, keepdims=True)
        return unit_rows(np.hstack([rows, _NOVELTY_SLOPE * np.maximum(_FAMILIAR - familiarity, 0)]))

    def plain_steps(self) -> list[Step]:
        """The same map in the form that an index stores."""
        within, between = (split(a, self.block_sizes) for a in (self.within, self.between))
        blocks, unit, stop = [], step("unit"), 0
        for k, mean in enumerate(split(self.mean, self.block_sizes)):
            steps = [step("columns", start=stop, stop=(stop := stop + len(mean)))]
            steps += [step("add", values=-mean), unit, step("stretch", axes=within[k], gain=-1)]
            steps += [step("stretch", axes=between[k], gain=1), unit]
            if len(self.components):
                axes = split(self.components.T, self.n_components)[k][: len(mean)]
                steps.append(step("project", axes=axes.T))
            blocks.append([*steps, step("multiply", values=float(self.weights[k]) ** 0.5)])
        novelty = [
            step("project", axes=self.spread),
            step("length"),
            step("clip", low=0, high=_FAMILIAR),
            step("add", values=-_FAMILIAR),
            step("multiply", values=-_NOVELTY_SLOPE),
        ]
        return [step("join", branches=blocks), unit, step("join", branches=[[], novelty]), unit]

    def _joined(self, X: np.ndarray) -> np.ndarray:
        blocks = self.each(X)
        if len(self.components):
            axes = split(self.components.T, self.n_components)
            blocks = [b @ a[: b.shape[1]] for b, a in zip(blocks, axes, strict=True)]
        scales = np.sqrt(self.weights).astype(np.float32).repeat(self.n_components)
        return unit_rows(np.hstack(blocks) * scales)

    def _reduced(self, X: np.ndarray, n_columns: int) -> Self:
        """Keep the principal axes, of any block, that carry the most weighted variance."""
        variances, axes = [], []
        for block, weight in zip(self.each(X), self.weights, strict=True):
            values, vectors = np.linalg.eigh((block.T @ block).astype(np.float64))
            variances.append(weight * (values[::-1] + _PRIOR_ROWS / len(values)))
            axes.append(vectors[:, ::-1])
        owners = np.arange(len(axes)).repeat(self.block_sizes)
        best = np.argsort(-np.hstack(variances), kind="stable")[:n_columns]
        counts = np.bincount(owners[best], minlength=len(axes))
        kept = _side_by_side([a[:, :count] for a, count in zip(axes, counts, strict=True)])
        return self._replace(n_components=counts, components=np.ascontiguousarray(kept.T))


def split(X: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Consecutive blocks of columns."""
    return np.split(X, np.cumsum(sizes)[:-1], axis=-1)


def _trust(n_rows: int) -> float:
    """From 0 to 1. Centred on their own mean, any two rows would be opposites."""
    return 1 - np.exp(-((n_rows / _FEW_ROWS) ** 2))


def _shrunk_mean(X: np.ndarray) -> np.ndarray:
    """The mean, drawn to zero as far as it is short beside the rows' spread about it.

    A short mean says more about the classes at hand than about new ones.
    """
    mean = X.mean(axis=0, dtype=np.float64)
    length, variance = mean @ mean, X.var(axis=0, dtype=np.float64).sum()
    return (mean * _trust(len(X)) * length / (length + _MEAN_SHRINKAGE * variance or 1)).astype(
        X.dtype
    )


def _between_factor(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """``E``, such that ``I + EᵀE`` stretches the directions in which the class means differ."""
    means = class_means(X, codes)
    within = float(np.mean((X - means[codes]) ** 2))
    scatter, axes = leading_axes((means - means.mean(axis=0)).T, _MAX_BETWEEN_RANK)
    shares = scatter / (scatter + _HALF_GAIN_RATIO * within * len(means))
    gain = _BETWEEN_GAIN * (len(X) - len(means)) / (len(X) - len(means) + _FEW_FREE_ROWS)
    return (axes * np.sqrt(np.sqrt(1 + gain * shares) - 1)).T


def _side_by_side(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Matrices joined by their columns, with rows of zeros under the shorter ones."""
    height = max(map(len, matrices))
    return np.hstack([np.pad(m, ((0, height - len(m)), (0, 0))) for m in matrices]).astype("f4")
