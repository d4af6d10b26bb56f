"""The loops behind every measure: list ancestors, then combine those that two concepts share."""

import numpy as np

from .._utils import kernel


@kernel()
def list_ancestors(
    indptr: np.ndarray, parents: np.ndarray, starts: np.ndarray, detours: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A breadth-first search upwards from each start. Returns the fields of an `Ancestry`."""
    n_nodes = len(indptr) - 1
    bounds = np.zeros(len(starts) + 1, np.int64)
    # `found` is both the queue and the result. Numba's lists grow, and its arrays do not.
    found = [0][:0]
    steps = [0][:0]
    latest = np.zeros(n_nodes, np.int32)  # One past a node's latest position in `found`.
    for i in range(len(starts)):
        first = head = len(found)
        found.append(starts[i])
        steps.append(0)
        while head < len(found):
            for edge in range(indptr[found[head]], indptr[found[head] + 1]):
                if latest[parents[edge]] <= first:
                    found.append(parents[edge])
                    steps.append(steps[head] + 1)
                    latest[parents[edge]] = len(found)
            head += 1
        bounds[i + 1] = head
        shortened = detours
        while shortened:
            shortened = False
            for position in range(first, head):
                for edge in range(indptr[found[position]], indptr[found[position] + 1]):
                    from_above = steps[latest[parents[edge]] - 1] + 1
                    if from_above < steps[position]:
                        steps[position] = from_above
                        shortened = True

    indices = np.empty(len(found), np.int64)
    lengths = np.empty(len(found), np.float64)
    nodes = np.empty(min(n_nodes, len(found)), np.int64)
    n_distinct = 0
    for position in range(len(found)):
        node = found[position]
        if latest[node] >= 0:  # From here on, a negative entry holds the node's new number.
            nodes[n_distinct] = node
            n_distinct += 1
            latest[node] = -n_distinct
        indices[position] = -latest[node] - 1
        lengths[position] = steps[position]
    return bounds, indices, lengths, nodes[:n_distinct]


@kernel()
def list_descendants(
    indptr: np.ndarray, indices: np.ndarray, n_ancestors: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transpose the ancestor lists: each ancestor's concepts, and their offsets in ``indices``."""
    bounds = np.zeros(n_ancestors + 2, np.int64)
    for entry in range(indptr[0], indptr[-1]):
        bounds[indices[entry] + 2] += 1
    for ancestor in range(n_ancestors):
        bounds[ancestor + 2] += bounds[ancestor + 1]
    concepts = np.empty(indptr[-1] - indptr[0], np.uint32)
    entries = np.empty(len(concepts), np.int64)
    for concept in range(len(indptr) - 1):
        for entry in range(indptr[concept], indptr[concept + 1]):
            position = bounds[indices[entry] + 1]
            concepts[position], entries[position] = concept, entry
            bounds[indices[entry] + 1] += 1
    return bounds[:-1], concepts, entries


@kernel()
def combine_shared(
    indptr: np.ndarray,
    ancestors: np.ndarray,
    row_values: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    column_values: np.ndarray,
    add: bool,
    out: np.ndarray,
) -> None:
    """For each pair, the minimum or the sum of row value + column value over common ancestors.

    This is a sparse matrix product, in the (min, +) semiring unless ``add``. A pair costs as many
    operations as it has common ancestors.
    """
    for i in range(len(out)):
        row = out[i]
        for j in range(len(row)):
            row[j] = 0.0 if add else np.inf
        for entry in range(indptr[i], indptr[i + 1]):
            start, stop = bounds[ancestors[entry]], bounds[ancestors[entry] + 1]
            below, values, own = columns[start:stop], column_values[start:stop], row_values[entry]
            if add:
                for k in range(len(below)):
                    row[below[k]] += own + values[k]
            elif len(below) == len(row):  # An ancestor of all columns allows a vectorised loop.
                for j in range(len(row)):
                    row[j] = min(row[j], own + values[j])
            else:
                for k in range(len(below)):
                    row[below[k]] = min(row[below[k]], own + values[k])
