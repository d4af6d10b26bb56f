"""What all descriptors share: checking the images, batches, threads and feature names."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._utils import parallel_map, row_blocks
from ..images import ImageLike, Samples, check_images

BATCHES_PER_THREAD = 4  # This minimum keeps every thread busy, even with a few large photos.


class ImageTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, metaclass=ABCMeta
):
    """Base class of the descriptors: images in, one float32 row each.

    A subclass stores ``image_shape``, ``n_jobs`` and ``verbose``, and defines ``_describe`` and
    ``_n_features_out``. A subclass that overrides ``fit`` must be fitted before ``transform``.
    """

    image_shape: Sequence[int] | None = None
    n_jobs: int | None = None
    verbose: bool | int = False
    _batch_size = 128

    @property
    @abstractmethod
    def _n_features_out(self) -> int:
        """The length of a row."""

    @abstractmethod
    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        """The rows of one batch. Several threads call this at once."""

    def _check_parameters(self) -> None:
        """Refuse bad parameters. Called by ``transform`` too, since ``fit`` may be skipped."""

    def fit(self, X: Samples, y: object = None) -> Self:
        """Check the parameters and the form of ``X``. There is nothing to learn.

        Parameters
        ----------
        X : sequence of images
            Paths, Pillow images or arrays, of any sizes.
        y : None
            Ignored.

        Returns
        -------
        self : object
            This transformer.
        """
        self._check_parameters()
        if not isinstance(X, Iterator):  # Checking an iterator would exhaust it.
            check_images(X, self.image_shape)
        return self

    def fit_transform(self, X: Samples, y: object = None, **fit_params: object) -> np.ndarray:
        """Fit to the images, and describe them: see :meth:`transform`."""
        images = list(X) if isinstance(X, Iterator) else X
        return self.fit(images, y, **fit_params).transform(images)

    def transform(self, X: Samples) -> np.ndarray:
        """Describe each image.

        Parameters
        ----------
        X : sequence of images
            Paths, Pillow images or arrays, of any sizes, in a list, an object array, a pandas
            column or a stacked array. With ``image_shape``, also flattened rows.

        Returns
        -------
        features : ndarray of float32, of shape (n_images, n_features)
            One row for each image.
        """
        check_is_fitted(self)
        self._check_parameters()
        images = check_images(X, self.image_shape)
        features = np.empty((len(images), self._n_features_out), np.float32)

        def describe(rows: slice) -> None:
            features[rows] = self._describe([images[i] for i in range(rows.start, rows.stop)])

        batch_size, n_threads = self._batch_size, effective_n_jobs(self.n_jobs)
        if n_threads > 1 or self.verbose:
            batch_size = min(batch_size, -(-len(images) // (BATCHES_PER_THREAD * n_threads)))
        batches = row_blocks(len(images), features[0].nbytes, max_rows=batch_size)
        title = type(self).__name__.removesuffix("Transformer") if self.verbose else None
        parallel_map(describe, batches, n_jobs=self.n_jobs, progress=title)
        return features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = type(self).fit is not ImageTransformer.fit
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
