"""Unlabelled images under any distance, as Euclidean points and their neighbour graph."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, gen_batches

from .._utils import class_means, needs_classes, progress_bar, sample_rows, unit_rows
from ..copies import copies_among_neighbors
from ..distances import (
    DeepDistance,
    DirectDistance,
    Embedding,
    WhitenedDistance,
    embed,
    fit_model,
    is_built_in,
    running_on,
    unwrap_distance,
)
from ..images import ImageArray
from ..neighbors import MatrixRows, kneighbors, neighbor_graph

_N_NEIGHBORS, _POWER = 7, 3
_MAX_FITTED, _BLOCK_ROWS = 1500, 2048
_HARMLESS_COPIES = 0.05  # As a share of the images.
_MAX_WIDTH, _N_LANDMARKS = 2048, 768  # These bound the memory that a point takes.
_FEW_FEATURES = 16  # With fewer, the cosine would lose much by ignoring a row's length.


class ImageSpace:
    """Fits a clone of ``model`` to validated ``X``, without labels, and takes images to points.

    Under the cosine the points are unit rows. Under any other distance they have unit variance.
    ``points`` are those of ``X``.
    """

    def __init__(
        self,
        model: BaseEstimator | None,
        X: np.ndarray,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        model = running_on(_default_model(X, verbose) if model is None else model, device, n_jobs)
        if needs_classes(model):
            raise ValueError(
                f"This {type(model).__name__} learns from classes, which these images lack. Fit it "
                "on labelled images first, and wrap it in FrozenEstimator."
            )
        sample = _safe_indexing(X, sample_rows(len(X), _MAX_FITTED))
        self._n_jobs, self._verbose = n_jobs, verbose
        points = self._fit(model, sample)
        # A model takes an image's neighbours for its class, and learns little if they are copies.
        is_copy = copies_among_neighbors(*self.nearest(points, _N_NEIGHBORS), points.shape[1])
        if is_copy.mean() > _HARMLESS_COPIES:
            points = self._fit(model, _safe_indexing(sample, np.flatnonzero(~is_copy)))
        self.points = points if len(points) == len(X) else self.embed(X)

    def embed(self, X: np.ndarray) -> np.ndarray:
        """The points of any validated images."""
        blocks = list(gen_batches(len(X), _BLOCK_ROWS))
        for block in progress_bar(blocks, "Embedding", shown=self._verbose and len(blocks) > 1):
            found = self._points(embed(self.model, _safe_indexing(X, block), self._n_jobs))
            if not block.start:
                points = np.empty((len(X), found.shape[1]), np.float32)
            points[block] = found
        return points

    def centres(self, points: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The mean of each class. Under the cosine it is a unit row, as the points are."""
        means = class_means(points, codes)
        return unit_rows(means) if self.metric == "cosine" else means

    def nearest(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each point's similarities to its nearest others, and their positions."""
        count = max(1, min(count, len(points) - 1))
        distances, found = neighbor_graph(points, count, metric=self.metric, n_jobs=self._n_jobs)
        return self.similarities(distances), np.maximum(found, 0)  # A lone point gets itself.

    def similarities(self, distances: np.ndarray) -> np.ndarray:
        """One less half of the squared distance between points. For unit rows, their cosine."""
        return np.maximum(1 - (distances if self.metric == "cosine" else distances**2 / 2), -1)

    def _points(self, images: Embedding) -> np.ndarray:
        if self._landmarks is not None:
            return (self._offset - images.pairwise(self._landmarks)) @ self._axes
        if self.metric == "l2":
            return (images.rows - self._offset) / self._scale
        return unit_rows(np.asarray(images.rows))

    def _fit(self, model: BaseEstimator, X: np.ndarray) -> np.ndarray:
        """Fit to ``X``, and give its points."""
        self.model = fit_model(model, X, None, self._n_jobs, as_fold=True).model
        images = embed(self.model, X, self._n_jobs)
        self._place(images[sample_rows(len(X), _N_LANDMARKS)])
        return self._points(images).astype(np.float32)

    def _place(self, images: Embedding) -> None:
        """Rows serve as points where they can. Otherwise, use landmark scaling (de Silva, 2004)."""
        distance = unwrap_distance(self.model)[1]
        metric = distance._comparison()["metric"] if is_built_in(distance) else None
        is_plain = isinstance(images.rows, np.ndarray) and images.rows.shape[1] <= _MAX_WIDTH
        self._landmarks = None if is_plain and metric in ("cosine", "l2") else images
        self.metric = "cosine" if is_plain and metric == "cosine" else "l2"
        if self._landmarks is None:
            rows = np.asarray(images.rows)
            self._offset, self._scale = rows.mean(axis=0), np.sqrt(rows.var(axis=0).sum()) or 1
            return
        # Like the cosine distance and χ², most distances behave as squares of Euclidean ones.
        distances = images.pairwise().astype(np.float64)
        self._offset = distances.mean(axis=0)
        products = self._offset + self._offset[:, None] - self._offset.mean() - distances
        values, axes = np.linalg.eigh(products)
        kept = values >= max(1e-5 * values[-1], 1e-12)
        self._axes = axes[:, kept] / np.sqrt(values[kept] * values[kept].sum() / len(values))
        if not kept.any():  # All the images are alike.
            self._axes = np.zeros((len(values), 1))


class ImageGraph:
    """Joins each image to its nearest others in an `ImageSpace`, whose arguments it takes.

    ``neighbors`` and ``similarities`` have a row for each image, nearest first.
    """

    def __init__(
        self,
        model: BaseEstimator | None,
        X: np.ndarray,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        n_neighbors: int = _N_NEIGHBORS,
    ) -> None:
        self.space = space = ImageSpace(model, X, device, n_jobs, verbose)
        self.model, self.embed, self.points = space.model, space.embed, space.points
        self.similarities, self.neighbors = space.nearest(self.points, n_neighbors)
        self._rows, self._n_jobs = MatrixRows(self.points, space.metric), n_jobs

    def edges(self) -> csr_array:
        """The weights of the edges from each image to its neighbours, a row for each."""
        return self._edges(self.similarities, self.neighbors)

    def links(self, points: np.ndarray) -> csr_array:
        """The same from other points."""
        count = self.neighbors.shape[1]
        distances, found = kneighbors(self._rows, points, count, n_jobs=self._n_jobs)
        return self._edges(self.space.similarities(distances), found)

    def remoteness(self, links: csr_array) -> np.ndarray:
        """How much less similar points are to their neighbours than those are to their own."""
        own = links.power(1 / _POWER).sum(axis=1) / self.neighbors.shape[1]
        return np.maximum(links @ self.similarities.mean(axis=1) / links.sum(axis=1) - own, 0)

    def _edges(self, similarities: np.ndarray, found: np.ndarray) -> csr_array:
        weights = similarities.clip(0.01) ** _POWER  # Even the most remote image keeps its edges.
        starts = np.arange(0, found.size + 1, found.shape[1])
        return csr_array((weights.ravel(), found.flatten(), starts), (len(found), len(self.points)))


def _default_model(X: np.ndarray, verbose: bool) -> BaseEstimator:
    if isinstance(X, ImageArray):
        return DeepDistance(verbose=verbose)
    return WhitenedDistance() if X.shape[1] >= _FEW_FEATURES else DirectDistance("l2")
