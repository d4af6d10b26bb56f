"""χ² between sparse rows, at a cost that does not grow with the number of columns."""

from typing import Any

import numpy as np

from .._utils import kernel, parallel_map, row_blocks, subroutine
from ._kernels import chi2_term

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]


def compressed(matrix: Any) -> Compressed:
    """A CSR or CSC matrix's offsets, indices and values, in the one set of types we compile for."""
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int64),
        matrix.data.astype(np.float64),
    )


def fill_sparse(X: Any, Y: Any, out: np.ndarray, n_jobs: int | None) -> None:
    """Write the distance from ``X[i]`` to ``Y[j]`` into ``out[i, j]``."""
    x_sums, y_sums = (side.astype(np.float64).sum(axis=1) for side in (X, Y))
    by_column = Y.tocsc()
    is_dense = np.diff(by_column.indptr) > Y.shape[0] / 8
    dense_columns = by_column[:, is_dense].T.astype(np.float64).toarray(order="C")
    columns = compressed(by_column), np.where(is_dense, is_dense.cumsum() - 1, -1), dense_columns
    sides = compressed(X), x_sums, compressed(Y), y_sums, *columns

    def fill_rows(rows: slice) -> None:
        _chi2_rows(*sides, rows.start, rows.stop, np.zeros(Y.shape[0]), out)

    parallel_map(fill_rows, row_blocks(len(out), 1, max_rows=128), n_jobs=n_jobs)


@subroutine()
def _merged_chi2(X: Compressed, i: int, Y: Compressed, j: int) -> float:
    """χ² by its definition, from a merge of the sorted columns of ``X[i]`` and ``Y[j]``."""
    (x_offsets, x_columns, x), (y_offsets, y_columns, y) = X, Y
    p, q, total = x_offsets[i], y_offsets[j], 0.0
    while p < x_offsets[i + 1] or q < y_offsets[j + 1]:
        x_column = x_columns[p] if p < x_offsets[i + 1] else 2**62
        y_column = y_columns[q] if q < y_offsets[j + 1] else 2**62
        in_x, in_y = x_column <= y_column, y_column <= x_column
        total += chi2_term(x[p] if in_x else 0.0, y[q] if in_y else 0.0)
        p += in_x
        q += in_y
    return total


@kernel(_nrt=False)
def paired_chi2(X: Compressed, Y: Compressed, out: np.ndarray) -> None:
    """Write the distance from ``X[i]`` to ``Y[i]`` into ``out[i]``."""
    for i in range(len(out)):
        out[i] = _merged_chi2(X, i, Y, i)


@kernel(_nrt=False)
def _chi2_rows(
    X: Compressed,
    x_sums: np.ndarray,
    Y: Compressed,
    y_sums: np.ndarray,
    y_by_column: Compressed,
    dense_index: np.ndarray,
    dense_columns: np.ndarray,
    start: int,
    stop: int,
    shared: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``out[start:stop]`` by Σx + Σy - 4 Σ xy / (x + y), which visits only shared columns.

    A column of Y with many nonzeros is also stored as row ``dense_index[column]`` of
    ``dense_columns``, where the loop vectorises and gives the same result. Other columns have the
    index -1. ``shared`` is scratch space that must hold a zero for each row of Y.
    """
    (x_offsets, x_columns, x_values), (y_offsets, y_rows, y_values) = X, y_by_column
    for i in range(start, stop):
        for p in range(x_offsets[i], x_offsets[i + 1]):
            x, column = x_values[p], x_columns[p]
            if x > 0 and dense_index[column] >= 0:
                y = dense_columns[dense_index[column]]
                for j in range(len(shared)):
                    shared[j] += x * y[j] / (x + y[j])
            elif x > 0:
                for q in range(np.uint64(y_offsets[column]), np.uint64(y_offsets[column + 1])):
                    shared[np.uint64(y_rows[q])] += x * y_values[q] / (x + y_values[q])
        for j in range(len(shared)):
            total = x_sums[i] + y_sums[j]
            value = total - 4 * shared[j]
            out[i, j] = value if value > 1e-4 * total else _merged_chi2(X, i, Y, j)
            shared[j] = 0
