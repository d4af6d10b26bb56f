"""Rank correlation between class-by-class matrices, and its significance."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform
from scipy.stats import rankdata
from scipy.stats import t as student_t
from sklearn.utils import check_random_state

from .._utils import Seed, axis_labels, check_number, in_label_order, kernel

# Values are rounded to this many decimals of their range, so that float errors cannot split ties.
TIE_DECIMALS = 12
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Agreement:
    """Spearman's ρ between every two of several class-by-class matrices.

    Attributes
    ----------
    names : tuple of str
        The measures, in the order of the rows and columns.
    matrix : ndarray of shape (n_measures, n_measures)
        ρ over all pairs of classes, each class with itself included, as in the paper. It is NaN for
        a measure that is constant.
    matrix_off_diagonal : ndarray of shape (n_measures, n_measures)
        ρ over pairs of different classes.
    """

    names: tuple[str, ...]
    matrix: np.ndarray
    matrix_off_diagonal: np.ndarray

    @property
    def rho(self) -> float:
        """The paper's inter-agreement R: the mean of ``matrix`` over pairs of measures."""
        return _mean_over_pairs(self.matrix)

    @property
    def rho_off_diagonal(self) -> float:
        """The same mean, of ``matrix_off_diagonal``."""
        return _mean_over_pairs(self.matrix_off_diagonal)


def _mean_over_pairs(correlations: np.ndarray) -> float:
    values = above_diagonal(correlations)
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def above_diagonal(matrix: np.ndarray) -> np.ndarray:
    """One value for each pair of different classes."""
    return matrix[~np.tri(len(matrix), dtype=bool)]


def rescale(values: np.ndarray) -> np.ndarray:
    """``values`` stretched to [0, 1]. Constant ones become 0."""
    return (values - values.min()) / (np.ptp(values) or 1)


def aggregate(matrices: Mapping[str, np.ndarray]) -> np.ndarray:
    """Brust and Denzler's step 4: the mean of the measures, each rescaled."""
    return np.asarray(sum(map(rescale, matrices.values()))) / len(matrices)


def ranks(values: np.ndarray) -> np.ndarray:
    """Flat ranks from 1, with ties sharing their mean."""
    return rankdata(rescale(values).round(TIE_DECIMALS), axis=None)


def _unit_ranks(values: np.ndarray) -> np.ndarray:
    """Centred ranks of length 1, so that ρ is a dot product. NaN if all values tie."""
    centred = ranks(values) - (values.size + 1) / 2
    return centred / (np.linalg.norm(centred) or np.nan)


def agreement(matrices: Mapping[str, np.ndarray]) -> Agreement:
    """Correlate symmetric matrices with each other."""

    def correlate(values: list[np.ndarray]) -> np.ndarray:
        units = np.stack([_unit_ranks(value) for value in values])
        return np.clip(units @ units.T, -1, 1)

    return Agreement(
        names=tuple(matrices),
        matrix=correlate(list(matrices.values())),
        matrix_off_diagonal=correlate([above_diagonal(m) for m in matrices.values()]),
    )


def mantel_test(
    a: ArrayLike, b: ArrayLike, *, n_permutations: int = 999, random_state: Seed = 0
) -> tuple[float, float]:
    """Test whether two class-by-class matrices are positively correlated.

    Pairs that share a class are not independent, so the usual p-value of a correlation is far too
    small. This test shuffles whole classes: the rows and columns of ``b`` together.

    Parameters
    ----------
    a, b : array-like of shape (n_classes, n_classes)
        Symmetric matrices over at least three classes. Their diagonals are ignored. Two data
        frames are aligned on their labels.
    n_permutations : int, default=999
        The number of shuffles. The least possible p-value is ``1 / (1 + n_permutations)``.
    random_state : int, RandomState or None, default=0
        Seeds the shuffles.

    Returns
    -------
    rho : float
        Spearman's ρ over pairs of different classes. NaN if either matrix is constant there.
    p_value : float
        The share of shuffles with a ρ at least as high, counting the data as one. NaN if ρ is.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_semvis.experiments import mantel_test
    >>> points = np.arange(10) ** 2
    >>> gaps = abs(points[:, None] - points)
    >>> np.round(mantel_test(gaps, np.sqrt(gaps)), 3).tolist()
    [1.0, 0.001]
    """
    first = _check_symmetric(in_label_order(a, None, "a"), "a")
    second = _check_symmetric(in_label_order(b, axis_labels(a), "b"), "b")
    if first.shape != second.shape:
        raise ValueError(f"a and b must have one shape, not {first.shape} and {second.shape}.")
    check_number(n_permutations, "n_permutations", 1)
    fixed, permuted = _unit_ranks(above_diagonal(first)), _unit_ranks(above_diagonal(second))
    rho = float(np.clip(fixed @ permuted, -1, 1))
    if np.isnan(rho):
        return np.nan, np.nan
    square = squareform(permuted)
    rng = check_random_state(random_state)
    shuffled = np.array(
        [_shuffled_rho(fixed, square, rng.permutation(len(square))) for _ in range(n_permutations)]
    )
    # A permutation that is a symmetry of the hierarchy gives the same ρ, but for rounding errors.
    return rho, float(1 + np.sum(shuffled >= rho - 1e-10)) / (1 + n_permutations)


def rho_interval(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """A 95% interval for ρ off the diagonal, by a jackknife that leaves out one class at a time."""
    n = len(a)
    x, y = (squareform(_unit_ranks(above_diagonal(matrix))) for matrix in (a, b))
    if n < 4 or np.isnan(rho := float((x * y).sum() / 2)):
        return -1.0, 1.0
    mean_x, mean_y, xx, yy, xy = (
        (values.sum() / 2 - values.sum(axis=1)) / comb(n - 1, 2)
        for values in (x, y, x * x, y * y, x * y)
    )
    spread = np.sqrt(np.maximum((xx - mean_x**2) * (yy - mean_y**2), 0))
    without = np.divide(xy - mean_x * mean_y, spread, out=np.zeros(n), where=spread > 0)
    margin = float(student_t.ppf(0.975, n - 1) * np.sqrt((n - 1) * without.var()))
    return max(rho - margin, -1.0), min(rho + margin, 1.0)


def significance(
    a: np.ndarray, b: np.ndarray, n_permutations: int, seed: Seed
) -> tuple[float, bool | None]:
    """Mantel's p-value, and whether it is significant: None if no result could have been so."""
    if len(a) < 3:
        return np.nan, None

    def p_value(first: np.ndarray, second: np.ndarray) -> float:
        return mantel_test(first, second, n_permutations=n_permutations, random_state=seed)[1]

    p, least = p_value(a, b), 1 / (1 + n_permutations)
    # Permutations that leave a matrix unchanged raise the smallest attainable p-value. They are at
    # most 1 / n of all permutations, so they matter only for few classes.
    if len(a) * SIGNIFICANCE_LEVEL < 1:
        least = max(p_value(a, a), p_value(b, b))
    return p, None if np.isnan(p) or least > SIGNIFICANCE_LEVEL else p <= SIGNIFICANCE_LEVEL


def _check_symmetric(values: ArrayLike, name: str) -> np.ndarray:
    matrix = np.asarray(values, dtype=np.float64)
    if matrix.ndim != 2 or not 3 <= matrix.shape[0] == matrix.shape[1]:
        raise ValueError(f"{name} must be square, with three classes or more, not {matrix.shape}.")
    upper, lower = above_diagonal(matrix), above_diagonal(matrix.T)
    if not np.isfinite(upper).all():
        raise ValueError(f"{name} holds NaN or infinity. Leave out the classes that cause it.")
    if not np.abs(upper - lower).max() <= 1e-5 * np.abs(upper).max():
        raise ValueError(f"{name} must be symmetric. Pass ({name} + {name}.T) / 2.")
    return matrix


@kernel(fastmath={"reassoc", "contract"})
def _shuffled_rho(fixed: np.ndarray, square: np.ndarray, order: np.ndarray) -> float:
    total, start = 0.0, 0
    for i in range(len(order)):
        row, later, pairs = square[order[i]], order[i + 1 :], fixed[start:]
        for j in range(len(later)):
            total += pairs[j] * row[np.uintp(later[j])]
        start += len(later)
    return total
