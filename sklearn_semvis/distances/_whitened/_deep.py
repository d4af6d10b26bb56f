"""Several layers of DINOv2, whitened and weighted for the images at hand."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import Tags

from ..._utils import estimator_state, one_blas_thread, progress_bar, row_blocks
from ...descriptors import LayerTransformer
from ...images import ImageArray, validate_input
from .._leaks import training_sample
from .._plain import Step
from ._distance import BaseWhitenedDistance, HeldOut

# For the blocks of `LayerTransformer`, before the images have been seen.
_PRIOR_WEIGHTS = [0.5, 0.125, 0.1, 0.075, 0.1, 0.05, 0.05]
_MAX_COLUMNS = 768  # At 3 KB a row, a large collection can be stored and searched.


class DeepDistance(BaseWhitenedDistance):
    """The most accurate distance: DINOv2's layers, whitened and weighted for your images.

    It takes images, and fits with or without ``y``, on at most 1,500 of them. ``transform`` gives
    rows to compare by cosine, of 768 values with the default model. That is downloaded at first use
    (88 MB), runs on the CPU, and is no part of a pickle. In place of images, it also takes the rows
    of :meth:`descriptor`.

    Parameters
    ----------
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    n_jobs : int or None, default=None
        Number of threads. By default the network takes as many as BLAS does, usually one a core.
    model : str or path-like, default="facebook/dinov2-small"
        DINOv2 small, base or large: its name on the Hugging Face hub, or a folder. After ``fit``,
        it may be set to another place that holds the same weights.
    n_patches : int, default=176
        The most patches of an image that the network sees, from 36 to 1,024. Fewer are faster and
        less accurate.
    image_shape : tuple of int, optional
        The shape of one image, where ``X`` holds flattened rows.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    weights_ : ndarray of shape (7,)
        The share of each of :class:`~sklearn_semvis.descriptors.LayerTransformer`'s blocks.
    checksum_ : str
        The checksum of the network's weights. Other weights are refused.
    threshold_ : float
        The largest distance that is called the same category.

    Examples
    --------
    >>> from sklearn_semvis import DeepDistance, datasets
    >>> mine = datasets.load_image_folder("photos")  # doctest: +SKIP
    >>> model = DeepDistance().fit(mine.images, mine.target)  # doctest: +SKIP
    >>> model.predict_pairs(["a.jpg"], ["b.jpg"])  # doctest: +SKIP
    array([ True])
    """

    def __init__(
        self,
        false_positive_rate: float | None = None,
        n_jobs: int | None = None,
        *,
        model: str | os.PathLike[str] = "facebook/dinov2-small",
        n_patches: int = 176,
        image_shape: Sequence[int] | None = None,
        verbose: bool = False,
    ) -> None:
        self.false_positive_rate = false_positive_rate
        self.n_jobs = n_jobs
        self.model = model
        self.n_patches = n_patches
        self.image_shape = image_shape
        self.verbose = verbose

    def descriptor(self) -> LayerTransformer:
        """The transformer that gives this distance's rows before whitening, and patch tokens."""
        descriptor = LayerTransformer(self.model, n_patches=self.n_patches, n_jobs=self.n_jobs)
        if hasattr(self, "checksum_"):
            descriptor._check_weights(self.checksum_)
            descriptor.set_params(n_patches=self.n_patches_)
        return descriptor

    def _fit_space(self, X: Any, y: Any) -> HeldOut:
        X, labels = training_sample(X, y)
        descriptor = LayerTransformer(
            self.model, n_patches=self.n_patches, n_jobs=self.n_jobs, verbose=self.verbose
        )
        features, sizes = _features(descriptor, X), descriptor.block_sizes()
        max_columns = max(_MAX_COLUMNS, 2 * sizes[0])  # A wider model needs room for its layers.
        held_out = self._learn(features, labels, sizes, _PRIOR_WEIGHTS, max_columns=max_columns)
        self.checksum_, self.n_patches_ = descriptor.checksum(), self.n_patches
        return held_out

    def _embed(self, X: Any) -> np.ndarray:
        descriptor, space = self.descriptor(), self._space
        rows = np.empty((len(X), self._n_features_out), np.float32)
        with progress_bar(None, "Network", shown=self.verbose, total=len(X)) as bar:
            for block in row_blocks(len(X), 32 * len(space.mean), max_rows=256):
                features = _features(descriptor, X[block])
                with one_blas_thread():  # Or its idle threads would slow the next images.
                    rows[block] = space(features)
                bar.update(block.stop - block.start)
        return rows

    def _plain_steps(self) -> list[Step]:
        from .._plain import transformer_steps  # It is slow to import.

        return transformer_steps(self.descriptor()) + super()._plain_steps()

    def _validate(self, X: Any, *, reset: bool) -> Any:
        shape = self.image_shape
        return validate_input(self, X, reset=reset, image_shape=shape, dtype=np.float32, order="C")

    def _content(self) -> Any:
        return estimator_state(self), LayerTransformer(self.model).checksum()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _features(descriptor: LayerTransformer, X: Any) -> np.ndarray:
    if isinstance(X, ImageArray):
        return np.asarray(descriptor.transform(X))
    if X.shape[1] != (width := sum(descriptor.block_sizes())):
        raise ValueError(
            f"DeepDistance takes images, or the {width} features of its descriptor(), but X has "
            f"{X.shape[1]} features. For flattened images, set image_shape. For features of your "
            "own, use WhitenedDistance."
        )
    return X
