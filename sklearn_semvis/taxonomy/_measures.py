"""Every semantic measure, each written once, in the form in which its authors define it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._utils import check_choice
from ._graph import Graph

_BLOCK_ENTRIES = 2**15  # A block stays in the processor's cache through all of a formula's passes.
_MAX_FLOAT64_ENTRIES = 10**8


class Request(NamedTuple):
    """The matrix that is asked for. The two functions take an array of nodes."""

    graph: Graph
    rows: np.ndarray
    columns: np.ndarray
    information: Callable[[np.ndarray], np.ndarray]
    unique_names: Callable[[np.ndarray], list[str]]
    as_distance: bool = False
    out: np.ndarray | None = None  # A float64 matrix to work in, which saves a copy.


class Block(NamedTuple):
    """Some rows of a measure's matrix, in float64."""

    rows: slice
    values: np.ndarray
    # This is (s(x, x) + s(y, y)) / 2 for a similarity, and None for a distance.
    self_similarity: np.ndarray | float | None = None


class Pairs:
    """All pairs of a row concept and a column concept, seen through their common ancestors.

    An *entry* is one concept with one of its ancestors. ``concepts`` and ``ancestors`` (both
    indices into ``nodes``), ``steps`` and the values given to `combine` have one element per entry.
    """

    def __init__(self, request: Request, *, detours: bool = False) -> None:
        from ._kernels import list_descendants

        graph, rows, columns = request.graph, request.rows, request.columns
        self.out = request.out
        concepts = rows if columns is rows else np.concatenate([rows, columns])
        indptr, self.ancestors, self.steps, self.nodes = graph.ancestry(concepts, detours=detours)
        self._row_indptr = indptr[: len(rows) + 1]
        column_indptr = indptr[len(concepts) - len(columns) :]
        self._bounds, self._columns, self._column_entries = list_descendants(
            column_indptr, self.ancestors, len(self.nodes)
        )
        # These are each concept's own index in `nodes`, and its number of ancestors.
        own, sizes = self.ancestors[indptr[:-1]], indptr[1:] - indptr[:-1]
        self.rows, self.columns = own[: len(rows)], own[-len(columns) :]
        self.row_sizes, self.column_sizes = sizes[: len(rows)], sizes[-len(columns) :]
        self.concepts = np.repeat(own, sizes)

    def combine(
        self, row_values: np.ndarray, column_values: np.ndarray, *, add: bool = False
    ) -> Iterator[Block]:
        """Over the common ancestors, the least row value + column value, or the total of those."""
        from ._kernels import combine_shared

        column_side = self._bounds, self._columns, column_values[self._column_entries]
        n_rows, width = len(self.rows), len(self.columns)
        step = max(1, _BLOCK_ENTRIES // width)
        matrix, self.out = self.out, None  # Only one pass can work in it.
        for start in range(0, n_rows, step):
            rows, indptr = slice(start, min(start + step, n_rows)), self._row_indptr[start:]
            out = np.empty((rows.stop - start, width)) if matrix is None else matrix[rows]
            combine_shared(indptr, self.ancestors, row_values, *column_side, add, out)
            yield Block(rows, out)


def _rada(request: Request) -> Iterator[Block]:
    """Rada et al. (1989): the shortest path through a common ancestor."""
    pairs = Pairs(request)
    return pairs.combine(pairs.steps, pairs.steps)


def _lca_height(request: Request) -> Iterator[Block]:
    """The least height of a common ancestor, and 0 from a concept to itself."""
    pairs = Pairs(request)
    heights = request.graph.height[pairs.nodes[pairs.ancestors]].astype(np.float64)
    for rows, lowest, _ in pairs.combine(heights, np.zeros_like(heights)):
        lowest[pairs.rows[rows, None] == pairs.columns] = 0
        yield Block(rows, lowest)


def _resnik_depth(request: Request) -> Iterator[Block]:
    """Brust and Denzler's eq. 1, on the reduced tree."""
    longest = 2.0 * request.graph.tree.max_depth
    for rows, path, _ in _rada(request._replace(graph=request.graph.tree)):
        yield Block(rows, np.subtract(longest, path, out=path), longest)


def _lch(request: Request) -> Iterator[Block]:
    """Leacock and Chodorow (1998)."""
    longest = 2 * max(1, request.graph.max_depth)
    by_length = np.log(longest / np.arange(1, longest + 2))
    for rows, path, _ in _rada(request):
        yield Block(rows, by_length.take(path.astype(np.intp), out=path, mode="clip"), by_length[0])


def _maedche_staab(request: Request) -> Iterator[Block]:
    """Maedche and Staab (2001): the Jaccard index of the two sets of ancestors."""
    ones = np.ones_like((pairs := Pairs(request)).steps)
    for rows, shared, _ in pairs.combine(ones, np.zeros_like(ones), add=True):
        shared /= pairs.row_sizes[rows, None] + pairs.column_sizes - shared
        yield Block(rows, shared, 1.0)


def _sanchez(request: Request) -> Iterator[Block]:
    """Brust and Denzler's eq. 2."""
    for rows, jaccard, _ in _maedche_staab(request):
        yield Block(rows, np.log2(2 - jaccard, out=jaccard))


def _shared_information(
    request: Request, factor: float
) -> tuple[Iterator[Block], np.ndarray, np.ndarray]:
    """``-factor * I(m)``, for the most informative common ancestor m; then I(x) and I(y)."""
    pairs = Pairs(request)
    information = request.information(pairs.nodes)
    values = -factor * information[pairs.ancestors]
    shared = pairs.combine(values, np.zeros_like(values))
    return shared, information[pairs.rows], information[pairs.columns]


def _resnik(request: Request) -> Iterator[Block]:
    """Resnik (1995)."""
    blocks, of_rows, of_columns = _shared_information(request, 1)
    for rows, shared, _ in blocks:
        own = of_rows[rows, None] / 2 + of_columns / 2 if request.as_distance else 0.0
        yield Block(rows, np.abs(shared, out=shared), own)


def _jcn(request: Request) -> Iterator[Block]:
    """Jiang and Conrath (1997): Deselaers and Ferrari's eq. 3, Brust and Denzler's eq. 4."""
    pairs = Pairs(request)
    information = request.information(pairs.nodes)
    # I(x) + I(y) - 2 I(m) is the shortest path through an ancestor, measured in information.
    gained = information[pairs.concepts] - information[pairs.ancestors]
    return pairs.combine(gained, gained)


def _lin(request: Request) -> Iterator[Block]:
    """Lin (1998). Two concepts with zero information content have the similarity 1."""
    blocks, of_rows, of_columns = _shared_information(request, 2)
    zero_columns = np.flatnonzero(of_columns == 0)
    for rows, shared, _ in blocks:
        totals = -of_rows[rows, None] - of_columns
        if zero_columns.size:
            both_zero = np.ix_(of_rows[rows] == 0, zero_columns)
            shared[both_zero] = totals[both_zero] = 1
        shared /= totals
        shared += 0.0  # This turns -0.0 into 0.0.
        yield Block(rows, shared, 1.0)


def _wup(request: Request) -> Iterator[Block]:
    """Wu and Palmer (1994) by NLTK's rule, made symmetric, and 1 from a concept to itself.

    NLTK takes the common ancestor whose *shortest* path from the root is longest; among equals,
    its first argument, or else the first by name. The formula then uses that ancestor's *longest*
    path. The preference and the path lengths are packed into one number, so one minimum finds both.
    """
    graph, pairs = request.graph, Pairs(request, detours=True)
    n_nodes, names = len(pairs.nodes), request.unique_names(pairs.nodes)
    by_name = np.array(sorted(range(n_nodes), key=names.__getitem__))
    double_depths = 2.0 * (graph.depth[pairs.nodes[by_name]] + 1)
    height = graph.max_depth - graph.shortest_depth[pairs.nodes]
    length_bits, name_bits = (2 * graph.max_depth).bit_length(), n_nodes.bit_length()
    tier = 2 * height[pairs.ancestors] + (pairs.steps > 0)
    preference = (tier << name_bits) + np.argsort(by_name)[pairs.ancestors]
    packed = (preference << length_bits) + pairs.steps

    def score(block: Block) -> np.ndarray:
        keys = block.values.astype(np.int64)
        depths = double_depths.take((keys >> length_bits) & (2**name_bits - 1))
        return np.divide(depths, depths + (keys & (2**length_bits - 1)), out=block.values)

    orders = pairs.combine(packed, pairs.steps), pairs.combine(pairs.steps, packed)
    for first, second in zip(*orders, strict=True):
        larger = np.maximum(score(first), score(second), out=first.values)
        larger[pairs.rows[first.rows, None] == pairs.columns] = 1
        yield Block(first.rows, larger, 1.0)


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


def semantic_matrix(request: Request, measure: str, dtype: DTypeLike | None) -> np.ndarray:
    """Evaluate a measure in float64, block by block, as a distance or as a similarity."""
    check_choice(measure, "measure", MEASURES)
    n_rows, n_columns = len(request.rows), len(request.columns)
    if dtype is None:
        dtype = np.float64 if n_rows * n_columns <= _MAX_FLOAT64_ENTRIES else np.float32
    if np.dtype(dtype).kind != "f":
        raise ValueError(f"dtype must be a floating-point type, not {np.dtype(dtype)}.")
    matrix = np.empty((n_rows, n_columns), dtype)
    request = request._replace(out=matrix if matrix.dtype == np.float64 else None)
    for rows, values, self_similarity in _FORMULAS[measure](request) if matrix.size else ():
        if self_similarity is None and not request.as_distance:
            np.divide(1, np.add(values, 1, out=values), out=matrix[rows])
        elif self_similarity is not None and request.as_distance:
            np.subtract(self_similarity, values, out=matrix[rows])
        else:
            matrix[rows] = values
    return matrix
