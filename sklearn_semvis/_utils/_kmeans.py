"""k-means, for vocabularies of visual words and for the cells of an inverted file."""

from functools import partial

import numpy as np

from ._arrays import group_sums
from ._parallel import parallel_map

_SCORES_PER_BLOCK = 2**17  # Half a megabyte of scores stays in the cache until argmax reads it.
_ROWS_PER_TASK = 4096


def centre_scorer(centres: np.ndarray) -> np.ndarray:
    """The matrix that takes ``[x, 1]`` to ``x·c - |c|² / 2``, which is largest at the nearest c."""
    halves = -0.5 * np.einsum("ij,ij->i", centres, centres)
    return np.ascontiguousarray(np.vstack([centres.T, halves]))


def nearest_centres(X: np.ndarray, scorer: np.ndarray) -> np.ndarray:
    """The index of the centre nearest to each row."""
    padded = np.ones((len(X), len(scorer)), np.float32)
    padded[:, :-1] = X
    step = max(16, _SCORES_PER_BLOCK // scorer.shape[1])
    scores = np.empty((step, scorer.shape[1]), np.float32)
    nearest = np.empty(len(X), np.intp)
    for start in range(0, len(X), step):
        block = padded[start : start + step]
        np.matmul(block, scorer, out=scores[: len(block)]).argmax(1, nearest[start : start + step])
    return nearest


def kmeans(
    X: np.ndarray,
    n_centres: int,
    *,
    max_iter: int,
    random_state: np.random.RandomState,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Lloyd's algorithm, started from distinct rows. Too few of those give fewer centres.

    Unlike scikit-learn's, its sums do not depend on the number of threads. Rounding differences
    grow from one iteration to the next, and would lead to other centres.
    """
    as_bytes = np.ascontiguousarray(X).view(f"V{X[0].nbytes}").ravel()
    distinct = np.sort(np.unique(as_bytes, return_index=True)[1])
    centres = X[random_state.permutation(distinct)[:n_centres]]
    blocks = np.split(X, range(_ROWS_PER_TASK, len(X), _ROWS_PER_TASK))
    for _ in range(max_iter):
        look_up = partial(nearest_centres, scorer=centre_scorer(centres))
        nearest = np.concatenate(parallel_map(look_up, blocks, n_jobs=n_jobs))
        counts = np.bincount(nearest, minlength=len(centres))[:, None]
        np.divide(group_sums(X, nearest, len(centres)), counts, out=centres, where=counts > 0)
    return centres
