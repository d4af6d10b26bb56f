"""What the descriptors that run a network share: each image goes through it only once."""

import hashlib
import json
import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import Tags

from .._utils import (
    Key,
    available_threads,
    cached_rows,
    content_key,
    estimator_state,
    one_blas_thread,
)
from ..images import ImageLike, check_images
from ._base import ImageTransformer
from ._describe import image_keys
from ._model_files import Model, ModelFiles, model_files

_ARCHITECTURE = ("num_hidden_layers", "num_attention_heads", "layer_norm_eps")


class Network(NamedTuple):
    """A function from a batch of images to their rows."""

    describe: Callable[[Sequence[ImageLike]], np.ndarray]
    n_features: int
    settings: Key  # Whatever the rows depend on besides the model's files.
    batch_size: int = 1


class PretrainedTransformer(ImageTransformer):
    """Base class of the descriptors that run a ``model``. A subclass defines ``_network``.

    Rows are cached by image, also on disk, so that folds and worker processes share them.
    """

    model: Model

    @abstractmethod
    def _network(self, files: ModelFiles, n_threads: int) -> Network:
        """The network, which spreads each call over ``n_threads``."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the weights' checksum, so that other weights are refused. Nothing is learned."""
        super().fit(X, y)
        self.checksum_ = self.checksum()
        return self

    def checksum(self) -> str:
        """A SHA-256 digest of the weights and of how they are used, wherever they are stored."""
        files = model_files(self.model)
        architecture = [files.config.get(name) for name in _ARCHITECTURE]
        content = [files.checksums, architecture, files.normalisation]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def _check_weights(self, checksum: str | None) -> None:
        if checksum is not None and checksum != self.checksum():
            raise ValueError(
                f"The weights in {os.fspath(self.model)!r} are not those that this model was "
                f"fitted with (checksum {checksum[:12]}). Put those back, or set model to a folder "
                "with them. To use the new ones, fit the model or build the pool again."
            )

    def transform(self, X: Any) -> np.ndarray:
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
        self._check_options()
        self._check_weights(getattr(self, "checksum_", None))
        images, files = check_images(X, self.image_shape), model_files(self.model)
        n_threads = self._n_threads()
        # A thread for each image is faster than threads that share each product.
        network = self._network(
            files, min(n_threads, available_threads()) if len(images) == 1 else 1
        )
        title = type(self).__name__.removesuffix("Transformer")
        with one_blas_thread():  # Its idle threads would spin on the cores that the network needs.
            return cached_rows(
                (title, content_key(files.content), *network.settings),
                image_keys(images, n_threads),
                network.n_features,
                lambda positions: network.describe([images[i] for i in positions]),
                batch_size=network.batch_size,
                n_jobs=n_threads,
                progress=title if self.verbose else None,
            )

    def _check_options(self) -> None:
        """Refuse bad parameters, without loading the model."""

    def _check_parameters(self) -> None:
        self._check_options()
        self._network(model_files(self.model), 1)

    def _n_threads(self) -> int:
        """``n_jobs``, or by default as many threads as NumPy's own products would take."""
        asked = effective_n_jobs(self.n_jobs)
        return max(asked, available_threads()) if self.n_jobs is None else asked

    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        return self._network(model_files(self.model), 1).describe(images)

    def _content(self) -> Any:
        # Fitting changes nothing while the weights stay the same.
        state = dict(estimator_state(self))
        checksum = state.pop("checksum_", None) or self.checksum()
        return state, checksum, model_files(self.model).content

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
