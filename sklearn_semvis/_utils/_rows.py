"""Small operations on rows of features that descriptors, pools and distances share."""

import numpy as np
from scipy import sparse


def signed_root(X: np.ndarray) -> np.ndarray:
    """Power normalisation, which damps features that come in bursts (Perronnin et al., 2010)."""
    return np.copysign(np.sqrt(np.abs(X)), X)


def unit_rows(X: np.ndarray) -> np.ndarray:
    """``X`` with unit length along its last axis. Zeros stay zeros."""
    lengths = np.sqrt(np.einsum("...i,...i->...", X, X))[..., None]
    return X / np.where(lengths > 0, lengths, 1)


def group_sums(X: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """The sum of the rows in each group."""
    members = (np.ones(len(X), X.dtype), groups, np.arange(len(X) + 1))
    return sparse.csc_array(members, shape=(n_groups, len(X))) @ X


def standardised(X: np.ndarray) -> np.ndarray:
    """The columns that vary, about their medians and in units of their mean deviations."""
    offsets = X - np.median(X[:: -(-len(X) // 500)], axis=0)
    spreads = np.abs(offsets).mean(axis=0)
    return (offsets[:, spreads > 0] / spreads[spreads > 0]).astype(np.float32, order="C")
