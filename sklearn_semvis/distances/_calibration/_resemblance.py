"""Whether images are of the same kind as a pool's, so that a threshold from the pool holds.

Descriptors are made to ignore how a picture was taken, and from two of them it is seldom clear that
they come from elsewhere. Sharpness, contrast, brightness and colourfulness show it much better.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from ..._utils import Arrays, leading_axes, one_blas_thread, sample_rows
from ...descriptors import describe
from ...images import ImageArray, ImageLike, UnreadableImageError, read_image

if TYPE_CHECKING:
    from ...pool import BackgroundPool

_POOL_SAMPLE, _QUERY_SAMPLE = 400, 8
_SIDE = 192  # Large enough to show that a small image was enlarged.
_N_COMPONENTS = 16
# In standard deviations: how far chance may move one image's statistic, and the shift allowed.
_CHANCE, _ALLOWED_SHIFT = 2.5, 0.3


class Resemblance:
    """The distribution of a few statistics over a pool's images, and over its rows."""

    def __init__(self, pool: "BackgroundPool") -> None:
        sample = sample_rows(len(pool), _POOL_SAMPLE)
        self._extractor, self._root = pool.extractor, pool.metric == "chi2"

        def of_rows() -> Arrays:
            rows = np.sqrt(pool.take(sample)) if self._root else pool.take(sample)
            with one_blas_thread():
                # Other rows give the axes, since a row is nearer to axes that were fitted to it.
                rank = min(_N_COMPONENTS, rows.shape[1] // 2)
                mean, fitted, measured = rows.mean(axis=0), rows[::2], rows[1::2]
                axes = leading_axes((fitted - mean).T, rank)[1]
                return {"mean": mean, "axes": axes, "found": _row_statistics(measured, mean, axes)}

        def of_images() -> Arrays:
            images: Any = pool.images
            return {"found": np.array(list(map(_appearance, images[sample])))}

        self._rows, self._images = pool.cached("row statistics", of_rows), None
        if pool.images is not None:
            with suppress(UnreadableImageError):  # A pool often travels without its images.
                self._images = pool.cached("appearance", of_images)["found"]

    def holds_for(self, X: np.ndarray) -> bool:
        """Whether a sample of validated input lies where the pool's images do."""
        X = X[sample_rows(len(X), _QUERY_SAMPLE)]
        if isinstance(X, ImageArray) and self._images is not None:
            with suppress(UnreadableImageError):  # A user's extractor may read other formats.
                return _are_typical(np.array(list(map(_appearance, X))), self._images)
        if isinstance(X, ImageArray):
            if self._extractor is None:
                return False
            X = describe(self._extractor, X)
        mean, axes, found = (self._rows[name] for name in ("mean", "axes", "found"))
        if X.shape[1] != len(mean) or (self._root and X.min() < 0):
            return False
        return _are_typical(_row_statistics(np.sqrt(X) if self._root else X, mean, axes), found)


def _appearance(image: ImageLike) -> tuple[float, ...]:
    pixels = read_image(image, size=_SIDE).astype(np.float32)
    grey = pixels.mean(axis=2)
    fine, coarse = (
        sum(np.abs(np.diff(grey[::step, ::step], 2, axis)).mean() for axis in (0, 1))
        for step in (1, 3)
    )
    colourfulness = np.abs(pixels - grey[..., None]).mean()
    return fine / (coarse + 1e-3), grey.std(), grey.mean(), colourfulness


def _row_statistics(rows: np.ndarray, mean: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Each row's mean, its distance from the pool's mean, and the share of that along ``axes``."""
    offsets = rows - mean
    squares = np.square(offsets, dtype=np.float64).sum(axis=1)
    along = np.square(offsets @ axes, dtype=np.float64).sum(axis=1) / np.maximum(squares, 1e-300)
    return np.column_stack([rows.mean(axis=1), squares, along])


def _are_typical(found: np.ndarray, reference: np.ndarray) -> bool:
    """Whether the mean normal score of each statistic is near zero."""
    found = np.unique(found, axis=0)  # A repeated image is no further evidence.
    ties = np.isclose(found[:, None], reference, rtol=1e-4, atol=1e-6)
    ranks = np.where(ties, 0.5, found[:, None] > reference).sum(axis=1)
    scores = ndtri((ranks + 0.5) / (len(reference) + 1))
    return bool(np.abs(scores.mean(axis=0)).max() <= _CHANCE / len(found) ** 0.5 + _ALLOWED_SHIFT)
