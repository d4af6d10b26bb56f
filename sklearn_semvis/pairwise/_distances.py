"""The public functions: the metrics' names, the check of features, and whole matrices."""

from math import ceil, isfinite
from typing import Any

import numpy as np

from .._utils import check_choice, parallel_map
from ._tiles import FEW_ROWS, METRICS, distances_from, listed_distances, tile_shape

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
    if not isinstance(X, np.ndarray):
        from ._sparse import fill_sparse

        fill_sparse(X, Y, out, n_jobs)
    elif out.size * X.shape[1] < _SMALL_JOB and out.size < 2**10:
        distances_from(X, metric, defined=True)(Y, out, 0, 0)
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
    if isinstance(X, np.ndarray):
        return listed_distances(metric, X, np.arange(len(X)), Y, np.arange(len(Y)))
    from ._sparse import compressed, paired_chi2

    paired_chi2(compressed(X), compressed(Y), out := np.empty(X.shape[0], X.dtype))
    return out


def resolve_metric(metric: str, X: Any, *, signed: str = "cosine") -> str:
    """Resolve ``"auto"``: χ² for non-negative features, and ``signed`` for others.

    Parameters
    ----------
    metric : {"auto", "chi2", "l1", "l2", "cosine"}
        Anything but ``"auto"`` is checked and returned.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The features.
    signed : str, default="cosine"
        The metric for features with a negative value.

    Returns
    -------
    str
        One of ``METRICS``.

    Examples
    --------
    >>> resolve_metric("auto", [[0.0, 1.0]]), resolve_metric("auto", [[-1.0, 1.0]])
    ('chi2', 'cosine')
    """
    check_choice(metric, "metric", ("auto", *METRICS))
    if metric == "auto":
        values = X.tocsr().data if hasattr(X, "tocsr") else np.asarray(X)
        return signed if values.min(initial=0) < 0 else "chi2"
    return metric


def check_features(X: Any, metric: str) -> Any:
    """Refuse features that ``metric`` cannot compare.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The features.
    metric : {"chi2", "l1", "l2", "cosine"}
        χ² needs non-negative features.

    Returns
    -------
    ndarray or CSR matrix
        ``X`` in C order, as float32 if it was that, else as float64. Copied only where needed.

    Examples
    --------
    >>> check_features([[1, 2]], "chi2")
    array([[1., 2.]])
    """
    check_choice(metric, "metric", METRICS)
    floats = (np.float64, np.float32)
    # Importing check_array, and even calling it, takes longer than a small job's distances.
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in floats):
        from sklearn.utils import check_array

        X = check_array(X, accept_sparse="csr", dtype=floats, ensure_all_finite=False)
    if isinstance(X, np.ndarray):
        X = np.ascontiguousarray(X)
    elif not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    values = X if isinstance(X, np.ndarray) else X.data
    if _plainly_valid(values, metric):
        return X
    if not np.isfinite(values).all():
        raise ValueError(
            f"The features contain {'NaN' if np.isnan(values).any() else 'infinity'}. Drop those "
            "rows, or fill the values in, for example with sklearn.impute.SimpleImputer."
        )
    if metric == "chi2" and values.min() < 0:
        raise ValueError(
            f"Negative values in data (down to {values.min():.3g}), but the chi2 metric needs "
            "non-negative features. Use metric='cosine', 'l2' or 'l1' for signed features."
        )
    return X


def _plainly_valid(values: np.ndarray, metric: str) -> bool:
    """Test the values with no large temporary array. Under χ², a harmless -0.0 also gives False."""
    if metric != "chi2":
        if values.size <= 2**12:  # One call costs less than two. An overflow does no harm here.
            return isfinite(np.vdot(values, values))
        return bool(np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0)))
    # Read as unsigned integers, NaN and all negative numbers lie above infinity.
    bits = f"u{values.itemsize}"
    return bool(values.view(bits).max(initial=0) < values.dtype.type(np.inf).view(bits))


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
    if not (isinstance(X, np.ndarray) and isinstance(Y, np.ndarray)):
        from scipy.sparse import csr_array

        sides = [csr_array(side) for side in sides]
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
        fill = distances_from(X[rows], metric, defined=len(Y) < FEW_ROWS)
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
