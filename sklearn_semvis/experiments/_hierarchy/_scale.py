"""Deselaers and Ferrari's section 3: each category's mean, visual scale and prototype."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..._utils import kernel, parallel_map
from ...taxonomy import Taxonomy
from ._rows import LabelledRows

# Distances within this ratio count as tied, and the first image then becomes the prototype. Ties
# are common, since both images of a category of two are equally far from its mean.
_TIE = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class Categories:
    """The classes and all their ancestors. A category holds the images of its subtree."""

    data: LabelledRows
    taxonomy: Taxonomy  # Its concepts are the categories, in order.
    concepts: list[Any]  # That of each of data.classes.
    own_counts: dict[Any, int]  # The images that are labelled with the concept itself.
    membership: csr_array  # data.classes x categories
    n_images: np.ndarray
    means: np.ndarray

    @classmethod
    def of(
        cls, data: LabelledRows, taxonomy: Taxonomy, mapping: Mapping[Any, Any] | None
    ) -> "Categories":
        concepts = taxonomy.resolve(data.classes, mapping)
        class_counts = np.bincount(data.codes)
        taxonomy = taxonomy.subgraph(concepts)
        own_counts = dict.fromkeys(concepts, 0)
        for concept, count in zip(concepts, class_counts.tolist(), strict=True):
            own_counts[concept] += count
        sums = np.zeros((len(concepts), data.n_features))
        for _, rows, codes in data.batches():
            add_by_class(rows, codes, sums)
        membership = taxonomy.ancestor_matrix(concepts)
        n_images = (membership.T @ class_counts).astype(np.int64)
        means = membership.T @ sums
        means /= n_images[:, None]
        return cls(data, taxonomy, concepts, own_counts, membership, n_images, means)


def scales_and_prototypes(
    categories: Categories, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 1's scale, eq. 2's prototype and its q-score, from one pass over the images."""
    membership, n_categories = categories.membership, len(categories.means)

    def scan(
        batch: tuple[int, np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _scan(*batch, membership.indptr, membership.indices, categories.means)

    totals, least = np.zeros(n_categories), np.full(n_categories, np.inf)
    prototypes = np.zeros(n_categories, np.int64)

    def merge(found: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
        batch_totals, batch_least, batch_prototypes = found
        totals[:] += batch_totals
        nearer = batch_least < least * _TIE
        least[nearer], prototypes[nearer] = batch_least[nearer], batch_prototypes[nearer]

    parallel_map(scan, categories.data.batches(), n_jobs=n_jobs, consume=merge)
    scales = totals / categories.n_images
    # q is the mean squared distance to the prototype, which equals the scale plus the prototype's
    # squared distance to the mean.
    return scales, prototypes, scales + least


@kernel()
def add_by_class(rows: np.ndarray, codes: np.ndarray, sums: np.ndarray) -> None:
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
