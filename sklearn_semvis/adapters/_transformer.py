"""Distances to the training images, for estimators that take precomputed input."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    MetaEstimatorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._utils import check_choice, check_labels, check_number, needs_classes
from ..distances import Embedding, JobMixin, embed, fit_model, refuse_leaks
from ..images import Samples, validate_inner_input
from ..metrics import pair_blocks
from ..model_selection import ClassLabels

_MAX_GAMMA_IMAGES = 1000


class DistanceTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetaEstimatorMixin, JobMixin, BaseEstimator
):
    """Turn each image into its distances from the training images, or a kernel or graph of them.

    This feeds estimators with ``metric="precomputed"`` or ``kernel="precomputed"``.

    Parameters
    ----------
    model : estimator
        A distance, or a pipeline or search that ends in one. A clone is fitted; wrap a fitted
        model in ``FrozenEstimator`` to keep it.
    output : {"distance", "kernel", "graph"}, default="distance"
        The distances, the kernel ``exp(-gamma * distance)``, or a sparse graph of the nearest
        training images, as ``KNeighborsTransformer`` makes it.
    n_neighbors : int, default=5
        For the graph. One more is stored, since a training image is its own nearest.
    gamma : float or "auto", default="auto"
        For the kernel. ``"auto"`` is one over the mean distance between training images.
    correction : {None, "clip", "flip"}, default=None
        Make the training kernel positive semi-definite, by setting its negative eigenvalues to
        zero or by changing their sign. New rows go through the same linear map. Only semantic
        ImageNet distances and unconstrained max-margin weights can need it.

    Attributes
    ----------
    model_ : estimator
        The fitted model.
    n_samples_fit_ : int
        The number of training images, which is the width of the output.
    gamma_ : float
        The kernel's ``gamma``. Only with ``output="kernel"``.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> from sklearn_semvis import DirectDistance, DistanceTransformer
    >>> kernel = DistanceTransformer(DirectDistance(), output="kernel")
    >>> svm = make_pipeline(kernel, SVC(kernel="precomputed"))
    >>> svm.fit([[9, 1], [8, 2], [1, 9], [2, 8]], [0, 0, 1, 1]).predict([[3, 7]])
    array([1])
    """

    def __init__(
        self,
        model: BaseEstimator,
        output: str = "distance",
        *,
        n_neighbors: int = 5,
        gamma: float | str = "auto",
        correction: str | None = None,
    ) -> None:
        self.model = model
        self.output = output
        self.n_neighbors = n_neighbors
        self.gamma = gamma
        self.correction = correction

    def fit(self, X: Samples, y: ArrayLike | None = None) -> Self:
        """Fit the model to ``X`` and its classes ``y``, and remember ``X``."""
        check_choice(self.output, "output", ("distance", "kernel", "graph"))
        check_choice(self.correction, "correction", (None, "clip", "flip"))
        check_number(self.gamma, "gamma", 1e-300, also=["auto"])
        check_number(self.n_neighbors, "n_neighbors", 1)
        X = validate_inner_input(self, X, reset=True)
        # Several targets for each image are meant for a later step.
        is_for_model = y is not None and (np.asarray(y).ndim == 1 or needs_classes(self.model))
        labels = ClassLabels(check_labels(y, len(X))) if is_for_model else None
        fitted = fit_model(self.model, X, labels)
        # The rows are copied, as they may be the caller's X.
        self.model_, self._training = fitted.model, fitted.embedding()[np.arange(len(X))]
        self.n_samples_fit_ = self._n_features_out = len(X)
        if self.output == "graph" and self.n_neighbors >= self.n_samples_fit_:
            raise ValueError(
                f"A graph of n_neighbors={self.n_neighbors} needs more training images than that, "
                f"but n_samples = {self.n_samples_fit_}. Lower n_neighbors."
            )
        if self.output == "kernel":
            self._fit_kernel()
        return self

    def transform(self, X: Samples) -> np.ndarray | sparse.csr_matrix:
        """A row for each image of ``X``, and a column for each training image."""
        check_is_fitted(self)
        X = validate_inner_input(self, X, reset=False)
        refuse_leaks(self.model_, X)
        return self._output(embed(self.model_, X))

    def fit_transform(
        self, X: Samples, y: ArrayLike | None = None
    ) -> np.ndarray | sparse.csr_matrix:
        """Fit, and give the training images' square matrix."""
        return self.fit(X, y)._output(self._training)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = needs_classes(self.model)
        tags.transformer_tags.preserves_dtype = []  # That is up to the model.
        return tags

    def _fit_kernel(self) -> None:
        if self.gamma == "auto":
            chosen = np.random.default_rng(0).permutation(self.n_samples_fit_)[:_MAX_GAMMA_IMAGES]
            distances = self._training[chosen].pairwise()[~np.eye(len(chosen), dtype=bool)]
            mean = float(np.abs(distances).mean(dtype=np.float64)) if distances.size else 0
            self.gamma_ = 1 / mean if mean else 1.0
        else:
            self.gamma_ = float(self.gamma)
        self._negative_space = np.empty((self.n_samples_fit_, 0))
        if self.correction is not None:
            values, vectors = np.linalg.eigh(self._output(self._training))
            self._negative_space = vectors[:, values < 0]

    def _output(self, images: Embedding) -> np.ndarray | sparse.csr_matrix:
        if self.output == "graph":
            return self._graph(images)
        distances = images.pairwise(None if images is self._training else self._training)
        if self.output == "distance":
            return distances
        kernel = np.multiply(distances, -self.gamma_, dtype=np.float64)
        np.exp(kernel, out=kernel)
        if (negative := self._negative_space).size:
            kernel -= (2 if self.correction == "flip" else 1) * (kernel @ negative) @ negative.T
        return kernel

    def _graph(self, images: Embedding) -> sparse.csr_matrix:
        """Rows sorted by distance, with zeros stored, as the neighbour estimators expect."""
        n_rows, width, k = len(images), self.n_samples_fit_, self.n_neighbors + 1
        data, indices = [], []
        for block in pair_blocks(n_rows, width):
            distances = images[block].pairwise(self._training)
            nearest = np.sort(np.argpartition(distances, k - 1, axis=1)[:, :k], axis=1)
            kept = np.take_along_axis(distances, nearest, axis=1)
            order = np.argsort(kept, axis=1, kind="stable")
            data.append(np.take_along_axis(kept, order, axis=1).ravel())
            indices.append(np.take_along_axis(nearest, order, axis=1).ravel())
        parts = np.concatenate(data), np.concatenate(indices), k * np.arange(n_rows + 1)
        return sparse.csr_matrix(parts, shape=(n_rows, width))
