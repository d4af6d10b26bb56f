"""Every semantic measure, each written once, in the form in which its authors define it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._graph import Graph
from ._pairs import Fill, Pairs

_BLOCK_ENTRIES = 2**15  # A block stays in the processor's cache through all of a formula's passes.
_MAX_FLOAT64_ENTRIES = 10**8


class Request(NamedTuple):
    """The matrix that is asked for. The two functions take an array of nodes."""

    graph: Graph
    rows: np.ndarray
    columns: np.ndarray
    information: Callable[[np.ndarray], np.ndarray]
    unique_names: Callable[[np.ndarray], list[str]]

    def pairs(self, *, detours: bool = False) -> Pairs:
        return Pairs(self.graph, self.rows, self.columns, detours=detours)


class Formula(NamedTuple):
    """A measure that is ready to be evaluated, one block of rows at a time."""

    fill: Fill
    # This is s(x, x) for the rows and for the columns, or None if the measure is a distance.
    self_similarity: tuple[np.ndarray | float, np.ndarray | float] | None = None


def _rada(request: Request) -> Formula:
    """Rada et al. (1989): the shortest path through a common ancestor."""
    pairs = request.pairs()
    return Formula(pairs.min_sum(pairs.steps, pairs.steps))


def _lca_height(request: Request) -> Formula:
    """The least height of a common ancestor, and 0 from a concept to itself."""
    pairs = request.pairs()
    heights = request.graph.height[pairs.nodes[pairs.ancestors]].astype(np.float64)
    lowest = pairs.min_sum(heights, np.zeros_like(heights))

    def fill(block: slice, out: np.ndarray) -> None:
        lowest(block, out)
        out[pairs.rows[block, None] == pairs.columns] = 0

    return Formula(fill)


def _resnik_depth(request: Request) -> Formula:
    """Brust and Denzler's eq. 1, on the reduced tree."""
    tree = request.graph.tree
    path, longest = _rada(request._replace(graph=tree)).fill, 2.0 * tree.max_depth

    def fill(block: slice, out: np.ndarray) -> None:
        path(block, out)
        np.subtract(longest, out, out=out)

    return Formula(fill, (longest, longest))


def _lch(request: Request) -> Formula:
    """Leacock and Chodorow (1998)."""
    path, longest = _rada(request).fill, 2 * max(1, request.graph.max_depth)
    by_length = np.log(longest / np.arange(1, longest + 2))

    def fill(block: slice, out: np.ndarray) -> None:
        path(block, out)
        by_length.take(out.astype(np.intp), out=out, mode="clip")

    return Formula(fill, (by_length[0], by_length[0]))


def _maedche_staab(request: Request) -> Formula:
    """Maedche and Staab (2001): the Jaccard index of the two sets of ancestors."""
    pairs = request.pairs()
    shared = pairs.count()

    def fill(block: slice, out: np.ndarray) -> None:
        shared(block, out)
        out /= pairs.row_sizes[block, None] + pairs.column_sizes - out

    return Formula(fill, (1.0, 1.0))


def _sanchez(request: Request) -> Formula:
    """Brust and Denzler's eq. 2."""
    jaccard = _maedche_staab(request).fill

    def fill(block: slice, out: np.ndarray) -> None:
        jaccard(block, out)
        np.log2(2 - out, out=out)

    return Formula(fill)


def _shared_information(request: Request, factor: float) -> tuple[Fill, np.ndarray, np.ndarray]:
    """``-factor * I(m)``, for the most informative common ancestor m; then I(x) and I(y)."""
    pairs = request.pairs()
    information = request.information(pairs.nodes)
    values = -factor * information[pairs.ancestors]
    shared = pairs.min_sum(values, np.zeros_like(values))
    return shared, information[pairs.rows], information[pairs.columns]


def _resnik(request: Request) -> Formula:
    """Resnik (1995)."""
    shared, rows, columns = _shared_information(request, 1)

    def fill(block: slice, out: np.ndarray) -> None:
        shared(block, out)
        np.abs(out, out=out)

    return Formula(fill, (rows, columns))


def _jcn(request: Request) -> Formula:
    """Jiang and Conrath (1997): Deselaers and Ferrari's eq. 3, Brust and Denzler's eq. 4."""
    pairs = request.pairs()
    information = request.information(pairs.nodes)
    # I(x) + I(y) - 2 I(m) is the shortest path through an ancestor, measured in information.
    gained = information[pairs.concepts] - information[pairs.ancestors]
    return Formula(pairs.min_sum(gained, gained))


def _lin(request: Request) -> Formula:
    """Lin (1998). Two concepts with zero information content have the similarity 1."""
    shared, rows, columns = _shared_information(request, 2)
    negated_rows, zero_rows, zero_columns = -rows, rows == 0, np.flatnonzero(columns == 0)

    def fill(block: slice, out: np.ndarray) -> None:
        shared(block, out)
        totals = negated_rows[block, None] - columns
        if zero_columns.size:
            both_zero = np.ix_(zero_rows[block], zero_columns)
            out[both_zero] = totals[both_zero] = 1
        out /= totals
        out += 0.0  # This turns -0.0 into 0.0.

    return Formula(fill, (1.0, 1.0))


def _wup(request: Request) -> Formula:
    """Wu and Palmer (1994) by NLTK's rule, made symmetric, and 1 from a concept to itself.

    NLTK takes the common ancestor whose *shortest* path from the root is longest; among equals,
    its first argument, or else the first by name. The formula then uses that ancestor's *longest*
    path. The preference and the path lengths are packed into one number, so one minimum finds both.
    """
    graph, pairs = request.graph, request.pairs(detours=True)
    n_nodes, names = len(pairs.nodes), request.unique_names(pairs.nodes)
    by_name = np.array(sorted(range(n_nodes), key=names.__getitem__))
    double_depths = 2.0 * (graph.depth[pairs.nodes[by_name]] + 1)
    height = graph.max_depth - graph.shortest_depth[pairs.nodes]
    length_bits, name_bits = (2 * graph.max_depth).bit_length(), n_nodes.bit_length()
    tier = 2 * height[pairs.ancestors] + (pairs.steps > 0)
    preference = (tier << name_bits) + np.argsort(by_name)[pairs.ancestors]
    packed = (preference << length_bits) + pairs.steps
    orders = pairs.min_sum(packed, pairs.steps), pairs.min_sum(pairs.steps, packed)

    def fill(block: slice, out: np.ndarray) -> None:
        scores = []
        for fill_keys in orders:
            fill_keys(block, out)
            keys = out.astype(np.int64)
            depths = double_depths.take((keys >> length_bits) & (2**name_bits - 1))
            scores.append(depths / (depths + (keys & (2**length_bits - 1))))
        np.maximum(scores[0], scores[1], out=out)
        out[pairs.rows[block, None] == pairs.columns] = 1

    return Formula(fill, (1.0, 1.0))


_FORMULAS = {
    "rada": _rada,
    "path": _rada,
    "resnik_depth": _resnik_depth,
    "maedche_staab": _maedche_staab,
    "sanchez": _sanchez,
    "jcn": _jcn,
    "lin": _lin,
    "resnik": _resnik,
    "lch": _lch,
    "wup": _wup,
    "lca_height": _lca_height,
}
MEASURES = tuple(_FORMULAS)


def semantic_matrix(
    request: Request, measure: str, *, as_distance: bool, dtype: DTypeLike | None
) -> np.ndarray:
    """Evaluate a measure in float64, block by block, as a distance or as a similarity."""
    # `check_choice` would import scikit-learn, which a taxonomy does not otherwise need.
    if measure not in MEASURES:
        raise ValueError(f"Unknown measure {measure!r}. Choose one of {', '.join(MEASURES)}.")
    n_rows, n_columns = len(request.rows), len(request.columns)
    if dtype is None:
        dtype = np.float64 if n_rows * n_columns <= _MAX_FLOAT64_ENTRIES else np.float32
    if np.dtype(dtype).kind != "f":
        raise ValueError(f"dtype must be a floating-point type, not {np.dtype(dtype)}.")
    matrix = np.empty((n_rows, n_columns), dtype)
    if not matrix.size:
        return matrix
    fill, self_similarity = _FORMULAS[measure](request)
    step = max(1, _BLOCK_ENTRIES // n_columns)
    in_place = matrix.dtype == np.float64
    for start in range(0, n_rows, step):
        block = slice(start, start + step)
        out = matrix[block] if in_place else np.empty(matrix[block].shape)
        fill(block, out)
        if self_similarity is None and not as_distance:
            out += 1
            np.divide(1, out, out=out)
        elif self_similarity is not None and as_distance:
            rows, columns = self_similarity
            own = rows[block, None] if isinstance(rows, np.ndarray) else rows
            np.subtract(own / 2 + columns / 2, out, out=out)
        if not in_place:
            matrix[block] = out
    return matrix
