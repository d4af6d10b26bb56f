"""How well a ranking by distance finds the images of each query's class."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite

from .._utils import check_labels, check_number
from ._all_pairs import pair_blocks

Distances = ArrayLike | Callable[[slice], ArrayLike]


class Ties(NamedTuple):
    """For each query and rank, the results at that rank's distance, which may stand in any order.

    These are their total gain, their number, and how many of them come before the rank.
    """

    gains: np.ndarray
    sizes: np.ndarray
    places: np.ndarray


def recall_at_k(
    distances: Distances, y: ArrayLike, k: int = 1, *, y_gallery: ArrayLike | None = None
) -> float:
    """The share of queries with an image of their class among the ``k`` nearest.

    This is the Recall@k of metric learning (Song et al., 2016). A query with no image of its class
    to find is left out. With ties, it is the mean over all their orders (McSherry and Najork,
    2008).

    Parameters
    ----------
    distances : array-like of shape (n_queries, n_gallery), or callable
        A callable takes a slice of the queries and returns their rows, so that the whole matrix is
        never held.
    y : array-like of shape (n_queries,)
        The class of each query.
    k : int, default=1
        The number of results.
    y_gallery : array-like of shape (n_gallery,), optional
        The classes of the images that are searched. By default each query searches the others.

    Examples
    --------
    >>> recall_at_k([[1, 2, 3], [1, 2, 3]], ["cat", "dog"], y_gallery=["cat", "dog", "dog"])
    0.5
    """
    check_number(k, "k", 1)
    rankings = _rankings(distances, y, y_gallery, k)
    misses = [(1 - t.gains / (t.sizes - t.places)).clip(0).prod(axis=1) for t, _ in rankings]
    return float(1 - np.concatenate(misses).mean())


def map_at_r(distances: Distances, y: ArrayLike, *, y_gallery: ArrayLike | None = None) -> float:
    """Mean average precision over the first R results, where R images are of the query's class.

    This is the MAP@R of Musgrave, Belongie and Lim (2020), averaged over all orders of ties.

    Parameters
    ----------
    distances, y, y_gallery
        As in :func:`recall_at_k`.

    Examples
    --------
    >>> map_at_r([[1, 2, 3]], ["dog"], y_gallery=["cat", "dog", "dog"])
    0.25
    """
    precisions = []
    for (hits, sizes, places), n_relevant in _rankings(distances, y, y_gallery, None):
        ranks, chances = np.arange(1, hits.shape[1] + 1), hits / sizes
        before = chances.cumsum(axis=1) - (places + 1) * chances
        # The hits to be expected up to a rank, given that it holds one itself.
        so_far = before + 1 + places * (hits - 1) / np.maximum(sizes - 1, 1)
        counted = ranks <= n_relevant[:, None]
        precisions.append((chances * so_far / ranks).sum(axis=1, where=counted) / n_relevant)
    return float(np.concatenate(precisions).mean())


def _rankings(
    distances: Distances, y: ArrayLike, y_gallery: ArrayLike | None, depth: int | None
) -> Iterator[tuple[Ties, np.ndarray]]:
    """For each block of queries: the ranked results, and how many images are of their class."""
    queries = check_labels(y, np.size(y))
    is_own_gallery = y_gallery is None
    gallery = queries if y_gallery is None else check_labels(y_gallery, np.size(y_gallery))
    classes, codes, counts = np.unique(gallery, return_inverse=True, return_counts=True)
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    query_codes = np.array([code_of.get(label, -1) for label in queries.tolist()], int)
    n_relevant = np.append(counts - is_own_gallery, 0)[query_codes]
    if not n_relevant.any():
        raise ValueError("No query has an image of its own class to find.")
    depth = min(depth or int(n_relevant.max()), len(gallery) - is_own_gallery)
    for block, rows in distance_blocks(distances, len(queries), len(gallery), is_own_gallery):
        scored, gains = n_relevant[block] > 0, query_codes[block, None] == np.arange(len(classes))
        yield ranked_ties(rows[scored], gains[scored], codes, depth), n_relevant[block][scored]


def ranked_ties(distances: np.ndarray, gains: np.ndarray, codes: np.ndarray, depth: int) -> Ties:
    """The first ranks of each row. ``gains`` has a column for each class, as in ``codes``."""
    nearest = np.argpartition(distances, depth - 1, axis=1)[:, :depth]
    order = np.argsort(np.take_along_axis(distances, nearest, axis=1), axis=1)
    nearest = np.take_along_axis(nearest, order, axis=1)
    ranked = np.take_along_axis(distances, nearest, axis=1)
    is_first = np.diff(ranked, axis=1, prepend=-np.inf) > 0
    ties = is_first.cumsum().reshape(ranked.shape) - 1
    totals = np.bincount(ties.ravel(), np.take_along_axis(gains, codes[nearest], axis=1).ravel())
    sizes = np.bincount(ties.ravel())
    # The last tie may reach beyond the ranks that are asked for.
    tied, last = distances == ranked[:, -1:], ties[:, -1]
    for row in np.flatnonzero(tied.sum(axis=1) > sizes[last]):
        totals[last[row]], sizes[last[row]] = gains[row, codes[tied[row]]].sum(), tied[row].sum()
    return Ties(totals[ties], sizes[ties], np.arange(depth) - np.nonzero(is_first)[1][ties])


def distance_blocks(
    distances: Distances, n_queries: int, n_gallery: int, leave_one_out: bool
) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of queries and their rows. With ``leave_one_out``, a query never finds itself."""
    shape = n_queries, n_gallery
    matrix: Any = distances if callable(distances) else np.asarray(distances)
    if not callable(matrix) and matrix.shape != shape:
        raise ValueError(
            f"distances must have the shape {shape}, with a row for each query and a column for "
            f"each image searched, not {matrix.shape}. If those differ, give y_gallery."
        )
    for block in pair_blocks(n_queries, n_gallery):
        rows = np.asarray(matrix(block) if callable(matrix) else matrix[block])
        assert_all_finite(rows, input_name="distances")
        rows = rows.astype(np.result_type(rows, np.float32)).reshape(-1, n_gallery)
        if leave_one_out:
            np.fill_diagonal(rows[:, block], np.inf)
        yield block, rows
