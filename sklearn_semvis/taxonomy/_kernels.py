"""The loops behind every measure: list ancestors, then combine those that two concepts share."""

import numpy as np

from .._utils import kernel


@kernel()
def climb(
    indptr: np.ndarray, parents: np.ndarray, starts: np.ndarray, detours: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A breadth-first search upwards from each start. Returns the fields of an `Ancestry`."""
    n_nodes = len(indptr) - 1
    bounds = np.zeros(len(starts) + 1, np.int64)
    # `found` is both the queue and the result. Numba's lists grow, and its arrays do not.
    found = [0][:0]
    steps = [0][:0]
    latest = np.zeros(n_nodes, np.int32)  # One past a node's latest place in `found`.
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
            for place in range(first, head):
                for edge in range(indptr[found[place]], indptr[found[place] + 1]):
                    from_above = steps[latest[parents[edge]] - 1] + 1
                    if from_above < steps[place]:
                        steps[place] = from_above
                        shortened = True

    indices = np.empty(len(found), np.int64)
    lengths = np.empty(len(found), np.float64)
    nodes = np.empty(min(n_nodes, len(found)), np.int64)
    n_distinct = 0
    for place in range(len(found)):
        node = found[place]
        if latest[node] >= 0:  # From here on, a negative entry holds the node's new number.
            nodes[n_distinct] = node
            n_distinct += 1
            latest[node] = -n_distinct
        indices[place] = -latest[node] - 1
        lengths[place] = steps[place]
    return bounds, indices, lengths, nodes[:n_distinct]


@kernel()
def list_descendants(
    indptr: np.ndarray, indices: np.ndarray, n_ancestors: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transpose ancestor lists: for each ancestor, the concepts below it, and their entries."""
    bounds = np.zeros(n_ancestors + 2, np.int64)
    for entry in range(indptr[0], indptr[-1]):
        bounds[indices[entry] + 2] += 1
    for ancestor in range(n_ancestors):
        bounds[ancestor + 2] += bounds[ancestor + 1]
    concepts = np.empty(indptr[-1] - indptr[0], np.uint32)
    entries = np.empty(len(concepts), np.int64)
    for concept in range(len(indptr) - 1):
        for entry in range(indptr[concept], indptr[concept + 1]):
            place = bounds[indices[entry] + 1]
            concepts[place], entries[place] = concept, entry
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
    """Over the ancestors that a row and a column share: the least, or the total, of value sums.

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
            elif len(below) == len(row):  # Above every column: no indirection, so it vectorises.
                for j in range(len(row)):
                    row[j] = min(row[j], own + values[j])
            else:
                for k in range(len(below)):
                    row[below[k]] = min(row[below[k]], own + values[k])
