"""Brust and Denzler's V1 to V4: the mean similarity of two classes' images, over every pair."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .._parallel import parallel_map
from ..images import ImageLike, read_image
from ..pairwise import pairwise_distances
from ._ssim import pairwise_ssim
from ._study_data import map_images

PIXEL_MEASURES = ("mse", "mad", "ssim")

TILE = 2048  # Images a side. Only one tile of image pairs is in memory at a time.

# The similarities between two stacks of items, or within the first if the second is None.
Compare = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


def class_means(
    items: np.ndarray, codes: np.ndarray, compare: Compare, *, progress: str | None = None
) -> np.ndarray:
    """The mean of a symmetric ``compare`` over each block of classes, self-pairs included."""
    order = np.argsort(codes, kind="stable")
    tiles = [order[start : start + TILE] for start in range(0, len(order), TILE)]
    counts = np.bincount(codes)
    sums = np.zeros((len(counts), len(counts)))

    def add_tile(tile: tuple[np.ndarray, np.ndarray]) -> None:
        rows, columns = tile
        values = compare(items[rows], None if rows is columns else items[columns])
        row_classes, row_starts = np.unique(codes[rows], return_index=True)
        column_classes, column_starts = np.unique(codes[columns], return_index=True)
        block = np.add.reduceat(values, column_starts, axis=1, dtype=np.float64)
        block = np.add.reduceat(block, row_starts, axis=0)
        sums[np.ix_(row_classes, column_classes)] += block / 2 if rows is columns else block

    upper = [(rows, columns) for i, rows in enumerate(tiles) for columns in tiles[i:]]
    list(parallel_map(add_tile, upper, n_jobs=1, progress=progress))
    return (sums + sums.T) / np.outer(counts, counts)


def pixel_similarity(
    pixels: np.ndarray,
    codes: np.ndarray,
    measure: str,
    *,
    white: float = 1.0,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> np.ndarray:
    """V1, V2 or V3 of a uint8 stack. MSE and MAD see pixels from 0 to ``white``."""
    n_values, step = pixels[0].size, white / 255

    def compare(a: np.ndarray, b: np.ndarray | None) -> np.ndarray:
        if measure == "ssim":
            return pairwise_ssim(a, b, n_jobs=n_jobs)
        rows = [s.reshape(len(s), -1).astype(np.float32) for s in (a, b) if s is not None]
        if measure == "mad":
            error = pairwise_distances(*rows, metric="l1", n_jobs=n_jobs) * (step / n_values)
        else:
            error = pairwise_distances(*rows, metric="l2", n_jobs=n_jobs) ** 2 * (
                step**2 / n_values
            )
        return 1 / (1 + error)

    return class_means(pixels, codes, compare, progress=progress)


def feature_similarity(
    features: np.ndarray,
    codes: np.ndarray,
    *,
    unit: float = 1.0,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> np.ndarray:
    """V4: ``1 / (1 + d)`` of the Euclidean distance, measured in ``unit``."""

    def compare(a: np.ndarray, b: np.ndarray | None) -> np.ndarray:
        return 1 / (1 + pairwise_distances(a, b, metric="l2", n_jobs=n_jobs) / unit)

    return class_means(features, codes, compare, progress=progress)


def of_images(
    images: Sequence[ImageLike],
    gist: np.ndarray,
    codes: np.ndarray,
    measures: Sequence[str],
    size: int,
    n_jobs: int | None,
    verbose: bool,
) -> dict[str, np.ndarray]:
    """The class-by-class matrix of each of ``measures``."""
    if set(measures) & set(PIXEL_MEASURES):
        pixels = np.stack(map_images(partial(read_image, size=size), images, n_jobs))
        if (pixels == pixels[..., :1]).all():  # Grey images give the same for a third of the work.
            pixels = pixels[..., :1]
    matrices = {}
    for measure in measures:
        title = f"All pairs: {measure.upper()}" if verbose else None
        if measure == "gist":
            matrices[measure] = feature_similarity(gist, codes, n_jobs=n_jobs, progress=title)
        else:
            matrices[measure] = pixel_similarity(
                pixels, codes, measure, n_jobs=n_jobs, progress=title
            )
    return matrices


def of_features(
    features: np.ndarray, codes: np.ndarray, n_jobs: int | None, verbose: bool
) -> dict[str, np.ndarray]:
    """V4 over any features, in units of their root mean square distance, which for GIST is about 1."""
    unit = float(np.sqrt(2 * features.var(axis=0, dtype=np.float64).sum())) or 1.0
    title = "All pairs" if verbose else None
    return {
        "features": feature_similarity(features, codes, unit=unit, n_jobs=n_jobs, progress=title)
    }
