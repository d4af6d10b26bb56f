"""Brust and Denzler's V1 to V4: the mean similarity of two classes' images, over their pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import comb, isqrt
from typing import NamedTuple

import numpy as np

from ..._utils import map_in_batches, progress_bar
from ...images import read_image
from ...pairwise import pairwise_distances
from .._sample import Sample, class_cap, shuffled_by_class
from .._ssim import pairwise_ssim

PIXEL_MEASURES = ("mse", "mad", "ssim")

TILE = 2048  # Only one tile of TILE x TILE image pairs is in memory at a time.


class Measure(NamedTuple):
    """One of V1 to V4, with what it sees of each image: uint8 pixels, or a row of features.

    Differences are measured in ``unit``, where pixels run from 0 to 1.
    """

    name: str
    items: np.ndarray
    unit: float = 1.0
    n_jobs: int | None = None

    def compare(self, *indices: np.ndarray) -> np.ndarray:
        """The similarities among some images, or between two sets. An image's own is 1."""
        stacks = [self.items[rows] for rows in indices]
        if self.name == "ssim":
            return pairwise_ssim(*stacks, n_jobs=self.n_jobs)
        if self.name not in PIXEL_MEASURES:
            distances = pairwise_distances(*stacks, metric="l2", n_jobs=self.n_jobs)
            return 1 / (1 + distances / self.unit)
        metric, power = ("l2", 2) if self.name == "mse" else ("l1", 1)
        rows = [stack.reshape(len(stack), -1).astype(np.float32) for stack in stacks]
        total = pairwise_distances(*rows, metric=metric, n_jobs=self.n_jobs) ** power
        return 1 / (1 + total * ((1 / 255 / self.unit) ** power / rows[0].shape[1]))


@dataclass(frozen=True)
class Pairs:
    """The pairs of images to compare: all those within each of some batches.

    A batch is a row of ``batches``, and holds indices into ``codes``, sorted by class. Every batch
    has the same number from each class.
    """

    codes: np.ndarray
    batches: np.ndarray

    @classmethod
    def choose(cls, codes: np.ndarray, max_pairs: int, rng: np.random.Generator) -> "Pairs":
        """All pairs, or about ``max_pairs`` of them.

        The variance of a class mean depends mostly on how many distinct images it includes, and
        little on how many pairs. Many small batches that cover the data therefore give a far
        better estimate than all pairs of one large sample.
        """
        sizes = np.bincount(codes)
        n_batches = -(-comb(len(codes), 2) // max_pairs)
        batch_size = (1 + isqrt(1 + 8 * (max_pairs // n_batches))) // 2
        taken = np.minimum(sizes, max(2, class_cap(sizes, batch_size)))
        n_batches = min(-(-sizes.max() // taken.max()), max(1, max_pairs // comb(taken.sum(), 2)))
        members = np.split(shuffled_by_class(codes, rng), sizes.cumsum()[:-1])
        batches = [np.resize(rows, (n_batches, n)) for rows, n in zip(members, taken, strict=True)]
        return cls(codes, np.hstack(batches))

    def __len__(self) -> int:
        return len(self.batches) * comb(self.batches.shape[1], 2)

    def class_means(self, measure: Measure, verbose: bool = False) -> np.ndarray:
        """The mean similarity for each two classes. As in the paper, self-pairs count."""
        sizes, taken = np.bincount(self.codes), np.bincount(self.codes[self.batches[0]])
        sums = np.zeros((len(sizes), len(sizes)))

        tiles = []
        for batch in self.batches:
            sides = np.array_split(batch, -(-len(batch) // TILE))
            tiles += [(rows, columns) for i, rows in enumerate(sides) for columns in sides[i:]]
        for rows, columns in progress_bar(tiles, f"Pairs: {measure.name}", shown=verbose):
            if rows is columns:
                values = measure.compare(rows) / 2  # The transpose is added below.
                np.fill_diagonal(values, 0)
            else:
                values = measure.compare(rows, columns)
            row_classes, row_starts = np.unique(self.codes[rows], return_index=True)
            column_classes, column_starts = np.unique(self.codes[columns], return_index=True)
            block = np.add.reduceat(values, column_starts, axis=1, dtype=np.float64)
            sums[np.ix_(row_classes, column_classes)] += np.add.reduceat(block, row_starts)
        n_pairs = len(self.batches) * (np.outer(taken, taken) - np.diag(taken))
        means = (sums + sums.T) / np.maximum(n_pairs, 1)
        # Self-pairs are weighted by their share among the pairs of the whole class, not of a batch.
        return means + np.diag((1 - means.diagonal()) / sizes)


def visual_measures(
    sample: Sample, features: np.ndarray, names: Sequence[str], size: int, n_jobs: int | None
) -> list[Measure]:
    """The named ones of V1 to V4, with GIST as ``features``, or else V4 of a user's features."""
    if not sample.has_images:  # Dividing by the root mean square distance removes their unit.
        unit = float(np.sqrt(2 * features.var(axis=0, dtype=np.float64).sum())) or 1.0
        return [Measure("features", features, unit, n_jobs)]
    if set(names) & set(PIXEL_MEASURES):
        read = partial(read_image, size=size)
        pixels = np.stack(map_in_batches(read, sample.items(), n_jobs=n_jobs))
        if (pixels == pixels[..., :1]).all():  # For grey images, one channel gives the same result.
            pixels = pixels[..., :1]
    return [Measure(name, features if name == "gist" else pixels, 1, n_jobs) for name in names]
