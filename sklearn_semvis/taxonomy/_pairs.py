"""Reductions over the common ancestors of every pair in a semantic matrix."""

from collections.abc import Callable

import numpy as np

from ._graph import Graph

# Writes some rows of a matrix into the float64 array that it is given.
Fill = Callable[[slice, np.ndarray], None]


class Pairs:
    """All pairs of a row concept and a column concept, seen through their common ancestors.

    An *entry* is one concept with one of its ancestors. ``concepts`` and ``ancestors`` (both
    indices into ``nodes``), ``steps`` and the values given to `min_sum` have one element per entry.
    """

    def __init__(
        self, graph: Graph, rows: np.ndarray, columns: np.ndarray, *, detours: bool = False
    ) -> None:
        from ._kernels import list_descendants

        concepts = rows if columns is rows else np.concatenate([rows, columns])
        indptr, self.ancestors, self.steps, self.nodes = graph.ancestry(concepts, detours=detours)
        self._row_indptr = indptr[: len(rows) + 1]
        column_indptr = indptr[len(concepts) - len(columns) :]
        self._bounds, self._columns, self._column_entries = list_descendants(
            column_indptr, self.ancestors, len(self.nodes)
        )
        self.concepts = np.repeat(self.ancestors[indptr[:-1]], indptr[1:] - indptr[:-1])
        # These are each concept's own index in `nodes`, and its number of ancestors.
        self.rows = self.ancestors[self._row_indptr[:-1]]
        self.columns = self.ancestors[column_indptr[:-1]]
        self.row_sizes = self._row_indptr[1:] - self._row_indptr[:-1]
        self.column_sizes = column_indptr[1:] - column_indptr[:-1]

    def min_sum(self, row_values: np.ndarray, column_values: np.ndarray) -> Fill:
        """The smallest sum of the row's value and the column's, over their common ancestors."""
        return self._combine(row_values, column_values, add=False)

    def count(self) -> Fill:
        """The number of common ancestors."""
        return self._combine(np.ones_like(self.steps), np.zeros_like(self.steps), add=True)

    def _combine(self, row_values: np.ndarray, column_values: np.ndarray, *, add: bool) -> Fill:
        from ._kernels import combine_shared

        column_side = self._bounds, self._columns, column_values[self._column_entries]

        def fill(block: slice, out: np.ndarray) -> None:
            indptr = self._row_indptr[block.start :]
            combine_shared(indptr, self.ancestors, row_values, *column_side, add, out)

        return fill
