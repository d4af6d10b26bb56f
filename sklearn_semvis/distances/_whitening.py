"""Within-class covariance normalisation (Hatch et al., 2006), from few rows of many columns."""

from dataclasses import dataclass

import numpy as np

from ..descriptors._vocabulary import unit_rows
from ._scatter import leading_axes


@dataclass(frozen=True)
class Whitening:
    """Centres rows, damps the directions in which one class varies, and gives them unit length."""

    mean: np.ndarray
    directions: np.ndarray  # Orthogonal rows, whose squared length is the share taken away.

    @classmethod
    def centring(cls, mean: np.ndarray) -> "Whitening":
        """One that damps nothing."""
        return cls(mean, np.empty((0, len(mean)), np.float32))

    @classmethod
    def fit(
        cls, X: np.ndarray, codes: np.ndarray, mean: np.ndarray, shrinkage: float, max_rank: int
    ) -> "Whitening":
        """``(1 + S / ridge) ** -0.5``, for the within-class scatter ``S`` of the centred unit rows.

        The ridge is worth ``shrinkage`` rows, so the more rows there are the more they count.
        """
        residuals = unit_rows(X - mean)
        for code in np.unique(codes):
            residuals[codes == code] -= residuals[codes == code].mean(axis=0)
        spreads, directions = leading_axes(residuals.T, max_rank)
        ridge = shrinkage * float(np.vdot(residuals, residuals)) / len(X)
        removed = 1 - np.sqrt(ridge / (ridge + spreads))
        return cls(mean, np.ascontiguousarray((directions * np.sqrt(removed)).T, np.float32))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        centred = X - self.mean
        centred -= (centred @ self.directions.T) @ self.directions
        return unit_rows(centred)
