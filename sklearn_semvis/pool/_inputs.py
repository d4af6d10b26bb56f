"""Checks of what goes into a pool, and features cut into chunks."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from ..images import are_images
from ..pairwise import METRICS, check_features
from ._describe import SHARD_BYTES
from ._shards import Chunk


class SkippedImagesWarning(UserWarning):
    """A build left out images that it could not read."""


def check_labels(labels: Any, n_rows: int) -> np.ndarray:
    """A copy of the labels as an array of numbers or of strings."""
    if labels is None:
        raise ValueError("A pool needs labels: pass the category of each image.")
    # NumPy would turn a list of numbers and strings into strings without a word.
    plain = np.array(labels, dtype=object) if isinstance(labels, list | tuple) else labels
    array = np.asarray(plain)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError("Labels must be a list, array or column with one category for each image.")
    array = array.ravel()
    if array.dtype.kind in "OT":
        values = array.tolist()
        mixed = len({issubclass(kind, str) for kind in set(map(type, values))}) > 1
        array = array if mixed else np.array(values)
    if array.dtype.kind == "S":  # As from HDF5. Bytes and strings could not share a pool.
        array = np.char.decode(array, "utf-8")
    if array.dtype.kind not in "biufU" or (array != array).any():
        raise ValueError(
            "Labels must be all numbers or all strings, with none missing. Drop the images that "
            "have no label, or convert the labels with str."
        )
    if len(array) != n_rows:
        raise ValueError(f"There are {n_rows:,} images but {len(array):,} labels. Give one each.")
    return array.copy()


@dataclass
class Contents:
    """What all of a pool's chunks must agree on, learned from the first."""

    metric: str
    n_features: int | None = None
    named: bool | None = None  # Whether the labels are strings.
    signed: bool = False

    def __post_init__(self) -> None:
        if self.metric not in ("auto", *METRICS):
            raise ValueError(f"metric must be 'auto' or one of {METRICS}, not {self.metric!r}.")

    def admit(self, chunk: Chunk) -> Chunk:
        if len(chunk.rows):
            width, named = chunk.rows.shape[1], chunk.labels.dtype.kind == "U"
            if self.n_features not in (None, width):
                raise ValueError(_other_width(width, self.n_features))
            if self.named not in (None, named):
                raise ValueError(_OTHER_LABELS)
            check_features(chunk.rows, "l2" if self.metric == "auto" else self.metric)
            self.n_features, self.named = width, named
            self.signed = self.signed or bool(chunk.rows.min() < 0)
        return chunk

    def settled_metric(self) -> str:
        if self.metric != "auto":
            return self.metric
        return "cosine" if self.signed else "chi2"


_OTHER_LABELS = "A pool's labels must be all numbers or all strings. Convert the new ones to match."


def _other_width(width: int, expected: int | None) -> str:
    return (
        f"These rows have {width} features, but the pool's have {expected}. Describe all images "
        "with the same extractor."
    )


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


def feature_chunks(X: Any, labels: Any, shard_size: int | None) -> Iterator[Chunk]:
    """Copy features into chunks of one size, however they are batched."""
    rows: np.ndarray | None = None
    parts: list[np.ndarray] = []
    filled, width, named = 0, None, None
    for batch, batch_labels in _batches(X, labels):
        if len(batch_labels) == 0:
            continue
        if width not in (None, batch.shape[1]):
            raise ValueError(_other_width(batch.shape[1], width))
        if named not in (None, batch_labels.dtype.kind == "U"):
            raise ValueError(_OTHER_LABELS)
        width, named = batch.shape[1], batch_labels.dtype.kind == "U"
        size = shard_size or max(1, SHARD_BYTES // (4 * width))
        start = 0
        while start < len(batch_labels):
            if rows is None:
                rows = np.empty((size, width), np.float32)
            piece = batch[start : start + size - filled]
            count = piece.shape[0]
            with np.errstate(over="ignore"):  # Refused later, as infinity.
                rows[filled : filled + count] = piece.toarray() if issparse(piece) else piece
            parts.append(batch_labels[start : start + count])
            start, filled = start + count, filled + count
            if filled == size:
                yield Chunk(rows, np.concatenate(parts))
                rows, parts, filled = None, [], 0
    if rows is not None:
        yield Chunk(rows[:filled].copy(), np.concatenate(parts))


def check_shard_size(shard_size: int | None) -> None:
    if shard_size is not None and not (isinstance(shard_size, int | np.integer) and shard_size > 0):
        raise ValueError(f"shard_size must be a positive number of rows, not {shard_size!r}.")


def nothing_to_pool(first_reason: str | None) -> ValueError:
    if first_reason:
        return ValueError(f"None of the images could be read. The first: {first_reason}")
    return ValueError("A pool needs at least one image, and none was given.")


def warn_of_skipped(n_skipped: int, n_images: int) -> None:
    if n_skipped:
        message = f"Skipped {n_skipped:,} of {n_images:,} images as unreadable: see pool.skipped."
        warnings.warn(message, SkippedImagesWarning, stacklevel=3)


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
    with np.errstate(over="ignore"):  # Refused next, as infinity.
        return check_features(X.astype(np.float32, copy=False), metric)
