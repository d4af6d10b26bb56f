"""A rooted, directed acyclic graph over the integers 0 to n - 1."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Every measure lists each concept's ancestors, so the cost of a chain is the square of its depth.
MAX_DEPTH = 2000
_BLOCK_ANCESTORS = 2**20


class Adjacency(NamedTuple):
    """Each node's neighbours, in compressed sparse rows."""

    indptr: np.ndarray
    indices: np.ndarray

    @classmethod
    def from_edges(cls, n_nodes: int, sources: np.ndarray, targets: np.ndarray) -> "Adjacency":
        indptr = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=n_nodes))])
        return cls(indptr, targets[np.argsort(sources, kind="stable")])

    def of(self, nodes: ArrayLike) -> np.ndarray:
        """The neighbours of all of ``nodes``, with repeats."""
        nodes = np.atleast_1d(nodes)
        stops = self.indptr[nodes + 1]
        sizes = stops - self.indptr[nodes]
        return self.indices[np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())]

    def levels(self, seeds: ArrayLike) -> list[np.ndarray]:
        """The nodes that lie 0, 1, 2... edges from ``seeds``, by breadth-first search."""
        seen = np.zeros(len(self.indptr) - 1, bool)
        levels = []
        level = np.unique(seeds)
        while level.size:
            levels.append(level)
            seen[level] = True
            following = self.of(level)
            level = np.unique(following[~seen[following]])
        return levels

    def reach(self, seeds: ArrayLike) -> np.ndarray:
        """``seeds`` and every node that their edges lead to, the nearest first."""
        return np.concatenate(self.levels(seeds))


class Ancestry(NamedTuple):
    """The ancestors of some nodes, each list starting with the node, in compressed sparse rows."""

    indptr: np.ndarray
    indices: np.ndarray  # Each ancestor's position in `nodes`.
    steps: np.ndarray  # The shortest path to each ancestor, in edges.
    nodes: np.ndarray  # The distinct ancestors.


class Graph:
    """Edges from ``child[i]`` to ``parent[i]``. All else is derived on first use."""

    def __init__(self, n_nodes: int, child: ArrayLike, parent: ArrayLike) -> None:
        self.n_nodes = n_nodes
        self.child = np.asarray(child, np.int64)
        self.parent = np.asarray(parent, np.int64)

    def __reduce__(self) -> tuple[object, ...]:
        return Graph, (self.n_nodes, self.child, self.parent)

    @cached_property
    def up(self) -> Adjacency:
        return Adjacency.from_edges(self.n_nodes, self.child, self.parent)

    @cached_property
    def down(self) -> Adjacency:
        return Adjacency.from_edges(self.n_nodes, self.parent, self.child)

    @cached_property
    def roots(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.up.indptr) == 0)

    @cached_property
    def depth(self) -> np.ndarray:
        """The longest path from a root; -1 on or below a cycle."""
        depth = np.full(self.n_nodes, -1)
        waiting = np.diff(self.up.indptr)
        level, steps = self.roots, 0
        while level.size:
            if steps > MAX_DEPTH:
                raise ValueError(
                    f"The taxonomy's depth is over the limit of {MAX_DEPTH:,} edges. Check that "
                    "each concept is paired with its parent, and not with the one listed before it."
                )
            depth[level] = steps
            children, arrivals = np.unique(self.down.of(level), return_counts=True)
            waiting[children] -= arrivals
            level, steps = children[waiting[children] == 0], steps + 1
        return depth

    @cached_property
    def max_depth(self) -> int:
        return int(self.depth.max())

    @cached_property
    def shortest_depth(self) -> np.ndarray:
        depth = np.zeros(self.n_nodes, np.int64)
        for steps, level in enumerate(self.down.levels(self.roots)):
            depth[level] = steps
        return depth

    @cached_property
    def height(self) -> np.ndarray:
        """The longest path down to a leaf."""
        return Graph(self.n_nodes, self.parent, self.child).depth

    @cached_property
    def subtree_sizes(self) -> np.ndarray:
        """How many descendants each node has, itself included."""
        return self.subtree_sums(np.arange(self.n_nodes), np.ones(self.n_nodes))

    @cached_property
    def tree(self) -> "Graph":
        """Brust and Denzler's reduction: a node keeps the parent that has the most children."""
        n_children = np.diff(self.down.indptr)[self.parent]
        order = np.lexsort((-self.subtree_sizes[self.parent], -n_children, self.child))
        kept = order[np.unique(self.child[order], return_index=True)[1]]
        return Graph(self.n_nodes, self.child[kept], self.parent[kept])

    def ancestry(self, nodes: Sequence[int] | np.ndarray, *, detours: bool = False) -> Ancestry:
        """List the ancestors. With ``detours``, a path may go above an ancestor and back down."""
        from ._kernels import list_ancestors  # Importing numba here keeps loading a taxonomy quick.

        return Ancestry(*list_ancestors(*self.up, np.ascontiguousarray(nodes, np.int64), detours))

    def subtree_sums(self, nodes: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Add each amount once to every ancestor of its node, however many paths lead there."""
        sums, step = np.zeros(self.n_nodes), _BLOCK_ANCESTORS // (self.max_depth + 1)
        for start in range(0, len(nodes), step):
            ancestry = self.ancestry(nodes[start : start + step])
            spread = np.repeat(amounts[start : start + step], np.diff(ancestry.indptr))
            sums[ancestry.nodes] += np.bincount(ancestry.indices, spread)
        return sums

    def restricted_to(self, nodes: np.ndarray) -> "Graph":
        """The graph on ``nodes``, which hold all their own ancestors, numbered in that order."""
        number = np.full(self.n_nodes, -1)
        number[nodes] = np.arange(len(nodes))
        kept = number[self.child] >= 0
        return Graph(len(nodes), number[self.child[kept]], number[self.parent[kept]])
