"""Embeddings from pretrained neural networks."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._utils import check_number
from ..images import ImageLike
from ._base import ImageTransformer

if TYPE_CHECKING:
    from ._embedding_network import Network


class EmbeddingTransformer(ImageTransformer):
    """Describe images with a Hugging Face vision model. It needs the extra ``deep``.

    Images go through the model's own preprocessing. A row is the model's pooled output where it
    has a trained one, or else its class token, or else the mean of its last layer. The weights
    are loaded once in each process, and are no part of a pickle. A model's own code is never run.

    Parameters
    ----------
    model : str or path-like, default="facebook/dinov2-small"
        A name on the Hugging Face hub, downloaded at first use, or a folder that holds a saved
        model and its image processor.
    device : str, optional
        A PyTorch device. By default a GPU where there is one.
    batch_size : int, default=16
        Images in each pass through the network. A GPU is faster with more.
    image_shape : tuple of int, optional
        The shape of one image, where ``X`` holds flattened rows.
    n_jobs : int, optional
        Threads that read and prepare images. The network itself uses PyTorch's threads.
    verbose : bool, default=False
        Show a progress bar.

    Examples
    --------
    >>> from sklearn_semvis import EmbeddingTransformer
    >>> EmbeddingTransformer().transform(["a.jpg", "b.jpg"]).shape  # doctest: +SKIP
    (2, 384)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "facebook/dinov2-small",
        *,
        device: str | None = None,
        batch_size: int = 16,
        image_shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.device = device
        self.batch_size = batch_size
        self.image_shape = image_shape
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _batch_size(self) -> int:  # type: ignore[override]
        return self.batch_size

    @property
    def _n_features_out(self) -> int:
        return self._network().n_features

    def _check_parameters(self) -> None:
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(
                f"model must be a name or a folder, not a {type(self.model).__name__}. Write a "
                "loaded model and its image processor to a folder with save_pretrained."
            )
        check_number(self.batch_size, "batch_size", 1, 65536)
        self._network()

    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        return self._network().embed(images)

    def _network(self) -> "Network":
        from ._embedding_network import load_network

        return load_network(os.fspath(self.model), self.device)
