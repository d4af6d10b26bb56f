"""The public distance functions: checks, tiling and threads."""

from math import ceil
from typing import Any

import numpy as np
from scipy import sparse

from .._utils import parallel_map, read_only, row_blocks
from ._pair import listed_distances
from ._sparse import chi2_rows, compressed, paired_chi2
from ._tiles import FEW_ROWS, distances_from, tile_shape
from ._validation import METRICS, check_features

# The size of a job is its number of pairs times its number of features.
_SMALL_JOB = 2**18  # Below this size, preparing the rows costs more time than it saves.
_THREADED_JOB = 2**24  # Below this size, starting threads costs more time than it saves.


def pairwise_distances(
    X: Any, Y: Any = None, *, metric: str, n_jobs: int | None = None
) -> np.ndarray:
    """The distance from every row of ``X`` to every row of ``Y``.

    Equal rows are at exactly 0, and no distance is negative. In float32 the relative error is
    about 1e-5 at most.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
        Features. χ² keeps sparse input sparse; the other metrics make it dense.
    Y : array-like or sparse matrix of shape (n_y, n_features), default=None
        ``None`` means ``X``: the result is then exactly symmetric, for half the work.
    metric : {"chi2", "l1", "l2", "cosine"}
        χ² is ``Σ (x - y)² / (x + y)``, and ``"l2"`` is Euclidean.
    n_jobs : int, default=None
        Threads, as in scikit-learn.

    Returns
    -------
    ndarray of shape (n_x, n_y)
        float32 if both inputs are, else float64.

    Examples
    --------
    >>> pairwise_distances([[1, 0], [1, 3]], metric="chi2")
    array([[0., 3.],
           [3., 0.]])
    """
    X, Y = _check_both(X, Y, metric)
    out = np.empty((X.shape[0], Y.shape[0]), X.dtype)
    if sparse.issparse(X):
        _fill_sparse(X, Y, out, n_jobs)
    elif out.size * X.shape[1] < _SMALL_JOB and out.size < 2**10:
        distances_from(X, metric, direct=True)(Y, out, 0, 0)
    else:
        _fill_dense(X, Y, metric, out, n_jobs if out.size * X.shape[1] > _THREADED_JOB else 1)
    return out


def paired_distances(X: Any, Y: Any, *, metric: str) -> np.ndarray:
    """The distance from each row of ``X`` to the same row of ``Y``.

    Parameters
    ----------
    X, Y : array-like or sparse matrix of shape (n_pairs, n_features)
        Features.
    metric : {"chi2", "l1", "l2", "cosine"}
        As in :func:`pairwise_distances`.

    Returns
    -------
    ndarray of shape (n_pairs,)
        float32 if both inputs are, else float64.

    Examples
    --------
    >>> paired_distances([[0, 0], [1, 1]], [[3, 4], [1, 1]], metric="l2")
    array([5., 0.])
    """
    X, Y = _check_both(X, Y, metric)
    if X.shape[0] != Y.shape[0]:
        raise ValueError(
            f"Paired distances need as many rows in X as in Y, not {X.shape[0]} and "
            f"{Y.shape[0]}. Use pairwise_distances to compare every row with every other."
        )
    out = np.empty(X.shape[0], X.dtype)
    if sparse.issparse(X):
        paired_chi2(compressed(X), compressed(Y), out)
    else:
        rows = np.arange(len(X))
        listed_distances(METRICS.index(metric), read_only(X), rows, read_only(Y), rows, out)
    return out


def _check_both(X: Any, Y: Any, metric: str) -> tuple[Any, Any]:
    """Give X and Y one dtype and one format (dense or CSR). If Y is X, that stays so."""
    sides = [check_features(side, metric) for side in ([X] if Y is None or Y is X else [X, Y])]
    X, Y = sides[0], sides[-1]
    if X.shape[1] != Y.shape[1]:
        raise ValueError(
            f"X has {X.shape[1]} features, but Y has {Y.shape[1]}. Describe both with the same "
            "extractor."
        )
    if X.dtype != Y.dtype:
        sides = [side.astype(np.float64, copy=False) for side in sides]
    if sparse.issparse(X) or sparse.issparse(Y):
        sides = [sparse.csr_array(side) for side in sides]
        if metric != "chi2":
            sides = [side.toarray() for side in sides]
    return sides[0], sides[-1]


def _fill_dense(
    X: np.ndarray, Y: np.ndarray, metric: str, out: np.ndarray, n_jobs: int | None
) -> None:
    height, width = tile_shape(metric, X[0].nbytes)
    symmetric = Y is X
    if symmetric:  # Thin strips leave little of the lower triangle to be computed twice.
        height = min(height, max(64, len(X) // 8))
    n_strips = ceil(len(X) / height)
    height = ceil(len(X) / n_strips)
    # Each task covers this many rows of Y. The tiling ignores n_jobs, so the rounding does too.
    task_width = width * min(max(n_strips * len(Y) // (32 * width), 1), 8)

    def fill_strip(corner: tuple[int, int]) -> None:
        top, start = corner
        rows = slice(top, min(top + height, len(X)))
        fill = distances_from(X[rows], metric, direct=len(Y) < FEW_ROWS)
        for left in range(start, min(start + task_width, len(Y)), width):
            fill(Y[left : left + width], out, top, left)
            if symmetric:
                _mirror(out, rows, slice(left, left + width))

    corners = [
        (top, start)
        for top in range(0, len(X), height)
        for start in range(top if symmetric else 0, len(Y), task_width)
    ]
    parallel_map(fill_strip, corners, n_jobs=n_jobs)


def _mirror(out: np.ndarray, rows: slice, columns: slice) -> None:
    """Copy a tile of the upper triangle into the lower one."""
    if columns.start == rows.start:
        square = out[rows, rows]
        np.minimum(square, square.T, out=square)
        columns = slice(rows.stop, columns.stop)
    out[columns, rows] = out[rows, columns].T


def _fill_sparse(X: Any, Y: Any, out: np.ndarray, n_jobs: int | None) -> None:
    x_sums, y_sums = (side.astype(np.float64).sum(axis=1) for side in (X, Y))
    by_column = Y.tocsc()
    is_dense = np.diff(by_column.indptr) > Y.shape[0] / 8
    dense_columns = by_column[:, is_dense].T.astype(np.float64).toarray(order="C")
    columns = compressed(by_column), np.where(is_dense, is_dense.cumsum() - 1, -1), dense_columns
    sides = compressed(X), x_sums, compressed(Y), y_sums, *columns

    def fill_rows(rows: slice) -> None:
        chi2_rows(*sides, rows.start, rows.stop, np.zeros(Y.shape[0]), out)

    parallel_map(fill_rows, row_blocks(len(out), 1, max_rows=128), n_jobs=n_jobs)
