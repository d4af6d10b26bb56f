"""Deselaers and Ferrari's section 4: visual against semantic distance, over pairs of categories."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._utils import kernel, parallel_map, row_blocks
from ...pairwise import pairwise_distances
from ._scale import Categories, add_by_class
from ._tables import Table


class Bins(NamedTuple):
    """Ordered pairs of categories, in equal bins of semantic distance that end at ``edges``."""

    edges: np.ndarray
    n_pairs: np.ndarray
    visual_totals: np.ndarray

    def distance_curve(self) -> Table:
        """Figure 4."""
        used = self.n_pairs > 0
        return {
            "semantic_distance": self.edges[used] - self.edges[0] / 2,
            "visual_distance": self.visual_totals[used] / self.n_pairs[used],
            "n_pairs": self.n_pairs[used],
        }

    def span_curve(self) -> Table:
        """Figure 5: at a span x, pairs at most x apart are within one class."""
        n_within, totals = np.cumsum(self.n_pairs), np.cumsum(self.visual_totals)
        n_between = n_within[-1] - n_within
        used = (n_within > 0) & (n_between > 0)
        within = totals[used] / n_within[used]
        between = (totals[-1] - totals[used]) / n_between[used]
        return {
            "span": self.edges[used],
            "within": within,
            "between": between,
            "difference": between - within,
            "share_within": n_within[used] / n_within[-1],
        }


def visual_distances(
    categories: Categories, scales: np.ndarray, metric: str
) -> Callable[[slice], np.ndarray]:
    """A function that gives rows S of eq. 4: the mean distance from S's mean to T's images."""
    if metric == "sqeuclidean":
        means = categories.means - categories.means.mean(axis=0)  # Centring avoids cancellation.
        norms = np.einsum("ij,ij->i", means, means)

        def in_closed_form(block: slice) -> np.ndarray:
            distances = (-2 * means[block]) @ means.T
            distances += norms[block, None]
            distances += norms + scales
            return np.maximum(distances, 0, out=distances)

        return in_closed_form

    def from_images(block: slice) -> np.ndarray:
        means = categories.means[block]
        totals = np.zeros((categories.membership.shape[0], len(means)))
        for _, rows, codes in categories.data.batches():
            distances = pairwise_distances(rows, means.astype(rows.dtype), metric=metric)
            add_by_class(distances, codes, totals)
        return np.ascontiguousarray((categories.membership.T @ totals).T / categories.n_images)

    return from_images


def bin_pairs(
    categories: Categories,
    visual: Callable[[slice], np.ndarray],
    *,
    measure: str,
    n_bins: int,
    sample: np.ndarray,
    n_jobs: int | None,
) -> tuple[Bins, np.ndarray]:
    """Bin all pairs, a block of rows at a time. Also keep eq. 4 among the sorted ``sample``."""
    taxonomy, concepts = categories.taxonomy, list(categories.taxonomy)
    above = taxonomy.ancestor_matrix(concepts)
    related = (above + above.T).tocsr()
    most_rows = int(np.clip(len(concepts) // 8, 64, 512))  # Threads need several blocks.
    blocks = row_blocks(len(concepts), 32 * len(concepts), max_rows=most_rows)

    def semantic(block: slice) -> np.ndarray:
        """Eq. 3, with -1 to exclude the pairs in which one category contains the other."""
        distances = taxonomy.distance(
            concepts[block], concepts, measure=measure, ic=categories.own_counts, dtype=np.float64
        )
        distances[related[block].nonzero()] = -1
        return distances

    largest = max(parallel_map(lambda block: semantic(block).max(), blocks, n_jobs=n_jobs))
    width = (largest if largest > 0 else 1) / n_bins

    def count(block: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        distances = visual(block)
        sampled = sample[(sample >= block.start) & (sample < block.stop)] - block.start
        n_pairs, totals = _histogram(semantic(block).ravel(), distances.ravel(), width, n_bins)
        return n_pairs, totals, distances[np.ix_(sampled, sample)]

    n_pairs, totals, kept = zip(*parallel_map(count, blocks, n_jobs=n_jobs), strict=True)
    edges = width * np.arange(1, n_bins + 1)
    return Bins(edges, np.sum(n_pairs, axis=0), np.sum(totals, axis=0)), np.concatenate(kept)


@kernel()
def _histogram(
    semantic: np.ndarray, visual: np.ndarray, width: float, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    n_pairs, totals = np.zeros(n_bins, np.int64), np.zeros(n_bins)
    # A bin includes its upper edge, also where rounding has put a value just beyond it.
    per_unit = (1 - 1e-12) / width
    for i in range(len(semantic)):
        if semantic[i] >= 0:
            index = min(int(semantic[i] * per_unit), n_bins - 1)
            n_pairs[index] += 1
            totals[index] += visual[i]
    return n_pairs, totals
