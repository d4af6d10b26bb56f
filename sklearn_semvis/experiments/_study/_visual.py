"""Brust and Denzler's V1 to V4: the mean similarity of two classes' images, over their pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import comb, isqrt
from typing import NamedTuple

import numpy as np

from ..._utils import progress_bar
from ...images import ImageLike, read_image
from ...pairwise import pairwise_distances
from .._ssim import pairwise_ssim
from ._data import class_cap, map_images, shuffled_by_class

PIXEL_MEASURES = ("mse", "mad", "ssim")

TILE = 2048  # Only one tile of TILE x TILE image pairs is in memory at a time.

# The similarities within one stack of items, or between two. An item's own similarity is 1.
Compare = Callable[..., np.ndarray]


class Measure(NamedTuple):
    """Each image's representation under a visual measure, and the function that compares them."""

    items: np.ndarray
    compare: Compare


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

    def class_means(
        self, items: np.ndarray, compare: Compare, progress: str | None = None
    ) -> np.ndarray:
        """The mean of ``compare`` for each two classes. As in the paper, self-pairs count."""
        sizes, taken = np.bincount(self.codes), np.bincount(self.codes[self.batches[0]])
        sums = np.zeros((len(sizes), len(sizes)))

        tiles = []
        for batch in self.batches:
            sides = np.array_split(batch, -(-len(batch) // TILE))
            tiles += [(rows, columns) for i, rows in enumerate(sides) for columns in sides[i:]]
        for rows, columns in progress_bar(tiles, progress or "", shown=bool(progress)):
            if rows is columns:
                values = compare(items[rows]) / 2  # The transpose is added below.
                np.fill_diagonal(values, 0)
            else:
                values = compare(items[rows], items[columns])
            row_classes, row_starts = np.unique(self.codes[rows], return_index=True)
            column_classes, column_starts = np.unique(self.codes[columns], return_index=True)
            block = np.add.reduceat(values, column_starts, axis=1, dtype=np.float64)
            sums[np.ix_(row_classes, column_classes)] += np.add.reduceat(block, row_starts)
        n_pairs = len(self.batches) * (np.outer(taken, taken) - np.diag(taken))
        means = (sums + sums.T) / np.maximum(n_pairs, 1)
        # Self-pairs are weighted by their share among the pairs of the whole class, not of a batch.
        return means + np.diag((1 - means.diagonal()) / sizes)


def compare_pixels(measure: str, *, white: float = 1.0, n_jobs: int | None = None) -> Compare:
    """V1, V2 or V3 of uint8 stacks. MSE and MAD see pixels from 0 to ``white``."""
    if measure == "ssim":
        return partial(pairwise_ssim, n_jobs=n_jobs)
    metric, power = ("l2", 2) if measure == "mse" else ("l1", 1)

    def compare(*stacks: np.ndarray) -> np.ndarray:
        rows = [stack.reshape(len(stack), -1).astype(np.float32) for stack in stacks]
        total = pairwise_distances(*rows, metric=metric, n_jobs=n_jobs) ** power
        return 1 / (1 + total * ((white / 255) ** power / rows[0].shape[1]))

    return compare


def compare_features(*, unit: float = 1.0, n_jobs: int | None = None) -> Compare:
    """V4: ``1 / (1 + d)`` of the Euclidean distance, measured in ``unit``."""
    return lambda *rows: 1 / (1 + pairwise_distances(*rows, metric="l2", n_jobs=n_jobs) / unit)


def image_measures(
    images: Sequence[ImageLike],
    gist: np.ndarray,
    measures: Sequence[str],
    size: int,
    n_jobs: int | None,
) -> dict[str, Measure]:
    """The named ones of V1 to V4."""
    if set(measures) & set(PIXEL_MEASURES):
        pixels = np.stack(map_images(partial(read_image, size=size), images, n_jobs))
        if (pixels == pixels[..., :1]).all():  # For grey images, one channel gives the same result.
            pixels = pixels[..., :1]
    return {
        name: Measure(gist, compare_features(n_jobs=n_jobs))
        if name == "gist"
        else Measure(pixels, compare_pixels(name, n_jobs=n_jobs))
        for name in measures
    }


def feature_measures(features: np.ndarray, n_jobs: int | None) -> dict[str, Measure]:
    """V4 of any features. Distances are divided by their root mean square, to remove the unit."""
    unit = float(np.sqrt(2 * features.var(axis=0, dtype=np.float64).sum())) or 1.0
    return {"features": Measure(features, compare_features(unit=unit, n_jobs=n_jobs))}
