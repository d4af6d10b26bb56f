"""How well a ranking by distance finds the images of each query's class."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite

from .._utils import check_labels, check_number, row_blocks
from ._all_pairs import MAX_BLOCK_PAIRS


def recall_at_k(distances: Any, y: Any, k: int = 1, *, y_gallery: Any = None) -> float:
    """The share of queries with an image of their class among the ``k`` nearest.

    This is the Recall@k of metric learning (Song et al., 2016). A query with no image of its class
    to find is left out. Ties are broken in a fixed random order.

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
    found = [hits.any(axis=1) for hits, _ in _rankings(distances, y, y_gallery, k)]
    return float(np.concatenate(found).mean())


def map_at_r(distances: Any, y: Any, *, y_gallery: Any = None) -> float:
    """Mean average precision over the first R results, where R images are of the query's class.

    This is the MAP@R of Musgrave, Belongie and Lim (2020).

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
    for hits, n_relevant in _rankings(distances, y, y_gallery, None):
        ranks = np.arange(1, hits.shape[1] + 1)
        hits &= ranks <= n_relevant[:, None]
        precisions.append((hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / n_relevant)
    return float(np.concatenate(precisions).mean())


def _rankings(
    distances: Any, y: Any, y_gallery: Any, depth: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For blocks of queries: whether each result is of their class, and how many images are."""
    queries = check_labels(y, np.size(y))
    is_own_gallery = y_gallery is None
    gallery = queries if is_own_gallery else check_labels(y_gallery, np.size(y_gallery))
    classes, codes, counts = np.unique(gallery, return_inverse=True, return_counts=True)
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    query_codes = np.array([code_of.get(label, -1) for label in queries.tolist()], int)
    n_relevant = np.append(counts - is_own_gallery, 0)[query_codes]
    rows_at = checked_rows(distances, (len(queries), len(gallery)))
    if not n_relevant.any():
        raise ValueError("No query has an image of its own class to find.")
    depth = min(depth or int(n_relevant.max()), len(gallery) - is_own_gallery)
    # Data is often sorted by class, so ties in the given order would favour some classes.
    shuffled = np.random.default_rng(0).permutation(len(gallery))
    for block in query_blocks(len(queries), len(gallery)):
        rows, scored = rows_at(block), n_relevant[block] > 0
        if is_own_gallery:
            np.fill_diagonal(rows[:, block], np.inf)
        rows = rows[scored][:, shuffled]
        nearest = np.argpartition(rows, depth - 1, axis=1)[:, :depth]
        order = np.argsort(np.take_along_axis(rows, nearest, axis=1), axis=1, kind="stable")
        found = codes[shuffled[np.take_along_axis(nearest, order, axis=1)]]
        yield found == query_codes[block][scored, None], n_relevant[block][scored]


def query_blocks(n_rows: int, n_columns: int) -> list[slice]:
    return row_blocks(n_rows, 40 * n_columns, max_rows=max(1, MAX_BLOCK_PAIRS // n_columns))


def checked_rows(distances: Any, shape: tuple[int, int]) -> Callable[[slice], np.ndarray]:
    """A function that gives a new floating-point array of some rows."""
    if not callable(distances) and (distances := np.asarray(distances)).shape != shape:
        raise ValueError(
            f"distances must have the shape {shape}, with a row for each query and a column for "
            f"each image searched, not {distances.shape}. If those differ, give y_gallery."
        )

    def rows_at(block: slice) -> np.ndarray:
        rows = np.asarray(distances(block) if callable(distances) else distances[block])
        assert_all_finite(rows, input_name="distances")
        return rows.astype(np.result_type(rows, np.float32)).reshape(
            block.stop - block.start, shape[1]
        )

    return rows_at
