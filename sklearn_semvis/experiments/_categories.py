"""Deselaers and Ferrari's sections 3 and 4: the figures of each category, and of their pairs."""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._utils import kernel, parallel_map, row_blocks
from ..pairwise import pairwise_distances
from ..taxonomy import Taxonomy
from ._sample import Sample

Table = dict[str, np.ndarray]

# Distances within this ratio count as tied, and the first image then becomes the prototype. Ties
# are common, since both images of a category of two are equally far from its mean.
_TIE = 1 - 1e-9


class Categories:
    """The classes and all their ancestors, which are the concepts of ``taxonomy``, in its order.

    A category holds the images of its subtree.
    """

    def __init__(
        self,
        data: Sample,
        taxonomy: Taxonomy,
        mapping: Mapping[Any, Any] | None,
        n_jobs: int | None,
    ) -> None:
        self.data, self.n_jobs = data, n_jobs
        self.class_concepts = taxonomy.resolve(data.classes, mapping)
        self.taxonomy = taxonomy.subgraph(self.class_concepts)
        self.membership = self.taxonomy.ancestor_matrix(self.class_concepts)  # Classes in the rows.
        class_counts = np.bincount(data.codes)
        self.own_counts = Counter[Hashable]()  # The images that have the concept itself as label.
        for concept, count in zip(self.class_concepts, class_counts.tolist(), strict=True):
            self.own_counts[concept] += count
        n_features = data.source.n_features if data.is_pool else data.source.shape[1]
        sums = np.zeros((len(data.classes), n_features))
        for _, rows, codes in data.batches():
            _add_by_class(rows, codes, sums)
        self.n_images = (self.membership.T @ class_counts).astype(np.int64)
        self.means = self.membership.T @ sums
        self.means /= self.n_images[:, None]
        self.scales, self.prototypes, self.q = self._scales_and_prototypes()

    def _scales_and_prototypes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Eq. 1's scale, eq. 2's prototype and its q-score, from one pass over the images."""
        totals, least = np.zeros(len(self.means)), np.full(len(self.means), np.inf)
        prototypes = np.zeros(len(self.means), np.int64)

        def merge(found: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
            batch_totals, batch_least, batch_prototypes = found
            totals[:] += batch_totals
            nearer = batch_least < least * _TIE
            least[nearer], prototypes[nearer] = batch_least[nearer], batch_prototypes[nearer]

        tree = self.membership.indptr, self.membership.indices, self.means
        batches = self.data.batches()
        parallel_map(lambda batch: _scan(*batch, *tree), batches, n_jobs=self.n_jobs, consume=merge)
        scales = totals / self.n_images
        # q is the mean squared distance to the prototype, which equals the scale plus the
        # prototype's squared distance to the mean.
        return scales, prototypes, scales + least

    @cached_property
    def _centred_means(self) -> tuple[np.ndarray, np.ndarray]:
        """The means about their own mean, which avoids cancellation, and their squared norms."""
        means = self.means - self.means.mean(axis=0)
        return means, np.einsum("ij,ij->i", means, means)

    def visual_distances(self, block: slice, metric: str) -> np.ndarray:
        """Rows S of eq. 4: the mean distance from S's mean to each category's images."""
        if metric == "sqeuclidean":  # This has a closed form.
            means, norms = self._centred_means
            distances = (-2 * means[block]) @ means.T
            distances += norms[block, None]
            distances += norms + self.scales
            return np.maximum(distances, 0, out=distances)
        totals = np.zeros((len(self.data.classes), len(means := self.means[block])))
        for _, rows, codes in self.data.batches():
            distances = pairwise_distances(rows, means.astype(rows.dtype), metric=metric)
            _add_by_class(distances, codes, totals)
        return np.ascontiguousarray((self.membership.T @ totals).T / self.n_images)

    def curves(
        self, metric: str, measure: str, n_bins: int, sample: np.ndarray
    ) -> tuple[Table, Table, np.ndarray]:
        """Figures 4 and 5, and eq. 4 among the sorted ``sample``.

        All ordered pairs go into equal bins of semantic distance, a block of rows at a time.
        """
        taxonomy, concepts = self.taxonomy, list(self.taxonomy)
        above = taxonomy.ancestor_matrix(concepts)
        related = (above + above.T).tocsr()
        most_rows = int(np.clip(len(concepts) // 8, 64, 512))  # Threads need several blocks.
        blocks = row_blocks(len(concepts), 32 * len(concepts), max_rows=most_rows)

        def semantic(block: slice) -> np.ndarray:
            """Eq. 3, with -1 to exclude the pairs in which one category contains the other."""
            distances = taxonomy.distance(
                concepts[block], concepts, measure=measure, ic=self.own_counts, dtype=np.float64
            )
            distances[related[block].nonzero()] = -1
            return distances

        largest = max(parallel_map(lambda block: semantic(block).max(), blocks, n_jobs=self.n_jobs))
        width = (largest if largest > 0 else 1) / n_bins

        def count(block: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            distances = self.visual_distances(block, metric)
            sampled = sample[(sample >= block.start) & (sample < block.stop)] - block.start
            n_pairs, totals = _histogram(semantic(block).ravel(), distances.ravel(), width, n_bins)
            return n_pairs, totals, distances[np.ix_(sampled, sample)]

        n_pairs, totals, kept = zip(*parallel_map(count, blocks, n_jobs=self.n_jobs), strict=True)
        bins = width * np.arange(1, n_bins + 1), np.sum(n_pairs, axis=0), np.sum(totals, axis=0)
        return _distance_curve(*bins), _span_curve(*bins), np.concatenate(kept)


def _distance_curve(edges: np.ndarray, n_pairs: np.ndarray, visual_totals: np.ndarray) -> Table:
    """Figure 4, from bins that end at ``edges``."""
    used = n_pairs > 0
    return {
        "semantic_distance": edges[used] - edges[0] / 2,
        "visual_distance": visual_totals[used] / n_pairs[used],
        "n_pairs": n_pairs[used],
    }


def _span_curve(edges: np.ndarray, n_pairs: np.ndarray, visual_totals: np.ndarray) -> Table:
    """Figure 5: at a span x, pairs at most x apart are within one class."""
    n_within, totals = np.cumsum(n_pairs), np.cumsum(visual_totals)
    n_between = n_within[-1] - n_within
    used = (n_within > 0) & (n_between > 0)
    within = totals[used] / n_within[used]
    between = (totals[-1] - totals[used]) / n_between[used]
    return {
        "span": edges[used],
        "within": within,
        "between": between,
        "difference": between - within,
        "share_within": n_within[used] / n_within[-1],
    }


@kernel()
def _add_by_class(rows: np.ndarray, codes: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(rows)):
        row, total = rows[i], sums[codes[i]]
        for k in range(len(row)):
            total[k] += row[k]


@kernel(fastmath={"reassoc", "contract"})
def _scan(
    start: int,
    rows: np.ndarray,
    codes: np.ndarray,
    indptr: np.ndarray,
    ancestors: np.ndarray,
    means: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each category, the sum, the minimum and the argmin of squared distances to its mean."""
    totals, least = np.zeros(len(means)), np.full(len(means), np.inf)
    nearest = np.zeros(len(means), np.int64)
    for i in range(len(rows)):
        row = rows[i]
        for category in ancestors[indptr[codes[i]] : indptr[codes[i] + 1]]:
            mean, distance = means[category], 0.0
            for k in range(len(row)):
                distance += (row[k] - mean[k]) ** 2
            totals[category] += distance
            if distance < least[category] * _TIE:
                least[category], nearest[category] = distance, start + i
    return totals, least, nearest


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
