"""Rows of features, in the forms that users pass them, as shards to store or queries to search."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from .._utils import check_labels
from ..images import are_images
from ..pairwise import check_features
from ..store import SHARD_BYTES, Shard
from ._records import labelled_shard

Form = tuple[int, bool]  # The number of features, and whether the labels are text.


def _is_matrix(X: Any) -> bool:
    if hasattr(X, "shape"):
        return True
    return isinstance(X, list | tuple) and not (len(X) and _is_batch(X[0]))


def _is_batch(item: Any) -> bool:
    return np.ndim(item[0] if isinstance(item, tuple) and item else item) == 2


def _batches(X: Any, labels: Any) -> Iterator[tuple[Any, np.ndarray]]:
    """Each form that ``from_features`` takes, as (matrix, labels) pairs."""

    def matrix(batch: Any) -> Any:
        if are_images(batch):
            raise ValueError("Expected features, and got images. Use BackgroundPool.build.")
        if getattr(batch, "shape", (1,))[:1] == (0,) and np.ndim(batch) == 2:
            return batch
        # Not converted here: a memory-mapped matrix may be larger than memory.
        return check_array(batch, accept_sparse="csr", ensure_all_finite=False, input_name="X")

    pairs: Iterable[Any]
    if _is_matrix(X):
        pairs = [(X, labels)]
    elif labels is None:
        pairs = (item if isinstance(item, tuple) else (item, None) for item in X)
    elif isinstance(labels, Iterator) or (isinstance(labels, list) and np.ndim(labels[:1]) == 2):
        pairs = zip_longest(X, labels)
    else:
        everything, start = check_labels(labels, len(labels)), 0
        for batch in map(matrix, X):
            part = everything[start : start + batch.shape[0]]
            start += batch.shape[0]
            if start > len(everything):
                break
            yield batch, part
        if start != len(everything):
            raise ValueError(f"The batches do not have one row for each of {len(labels):,} labels.")
        return
    for batch, part in pairs:
        if batch is None:
            raise ValueError("There are more batches of labels than of features.")
        batch = matrix(batch)
        yield batch, check_labels(part, batch.shape[0])


def feature_shards(X: Any, labels: Any, shard_size: int | None) -> Iterator[Shard]:
    """Copy features into shards of one size, however they are batched."""
    parts: list[np.ndarray] = []
    filled, form = 0, None
    for batch, batch_labels in _batches(X, labels):
        start = 0
        while start < len(batch_labels):
            form = check_form(width := batch.shape[1], batch_labels, form)
            if not filled:
                size = shard_size or max(1, SHARD_BYTES // (4 * width))
                rows = np.empty((size, width), np.float32)
            piece = batch[start : start + size - filled]
            count = piece.shape[0]
            with np.errstate(over="ignore"):  # Refused later, as infinity.
                rows[filled : filled + count] = piece.toarray() if issparse(piece) else piece
            parts.append(batch_labels[start : start + count])
            start, filled = start + count, filled + count
            if filled == size:
                yield labelled_shard(rows, np.concatenate(parts))
                parts, filled = [], 0
    if filled:
        yield labelled_shard(rows[:filled].copy(), np.concatenate(parts))


def check_form(width: int, labels: np.ndarray, earlier: Form | None) -> Form:
    """The form of a run of rows, which must be that of the ``earlier`` ones."""
    is_text = labels.dtype.kind == "U"
    if earlier and earlier[0] != width:
        raise ValueError(
            f"These rows have {width} features, but the pool's have {earlier[0]}. Describe all "
            "images with the same extractor."
        )
    if labels.dtype.kind not in "biufU" or (earlier and earlier[1] != is_text):
        raise ValueError("A pool's labels must be all numbers or all strings. Convert them.")
    return width, is_text


def check_queries(X: Any, n_features: int, metric: str) -> np.ndarray:
    """Rows to search for, as float32."""
    if are_images(X):
        raise ValueError(
            "Expected rows of features, and got images. Describe them with pool.extractor; if the "
            "pool has none, with the extractor that made its features."
        )
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype == np.float32):
        X = check_array(X.toarray() if issparse(X) else X, ensure_all_finite=False, input_name="X")
    if X.shape[1] != n_features:
        raise ValueError(
            f"X has {X.shape[1]} features, but the pool has {n_features}. Describe the images with "
            "the pool's own extractor, pool.extractor."
        )
    if X.dtype != np.float32:
        with np.errstate(over="ignore"):  # Refused next, as infinity.
            X = X.astype(np.float32)
    return check_features(X, metric)
