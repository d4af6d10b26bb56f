"""Which metric suits some features, and whether features suit a metric."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._utils import check_choice

METRICS = ("chi2", "l1", "l2", "cosine")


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
        values = X.tocsr().data if sparse.issparse(X) else np.asarray(X)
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
    # check_array takes longer than a small job's distances, so float matrices skip it.
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in floats):
        X = check_array(X, accept_sparse="csr", dtype=floats, ensure_all_finite=False)
    if not sparse.issparse(X):
        X = np.ascontiguousarray(X)
    elif not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    values = X.data if sparse.issparse(X) else X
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
        if values.size <= 2**12:  # One call costs less than two.
            return bool(np.isfinite(values).all())
        return bool(np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0)))
    # Read as unsigned integers, NaN and all negative numbers lie above infinity.
    bits = f"u{values.itemsize}"
    return bool(values.view(bits).max(initial=0) < values.dtype.type(np.inf).view(bits))
