"""The layers of several networks as one descriptor."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from .._utils import with_options
from ..images import ImageLike, Samples
from ._base import ImageTransformer
from ._pretrained import LayerTransformer
from ._runner import joined_rows


class FusedTransformer(ImageTransformer):
    """The rows of several :class:`LayerTransformer`, side by side. An image is decoded once.

    Parameters
    ----------
    networks : list of LayerTransformer
        One for each network.
    device, image_shape, n_jobs, verbose
        As in :class:`LayerTransformer`. They hold for all the networks.
    """

    def __init__(
        self,
        networks: Sequence[LayerTransformer],
        *,
        device: str | None = None,
        image_shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.networks = networks
        self.device = device
        self.image_shape = image_shape
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Samples, y: object = None) -> Self:
        """Record each network's weights and precision, which are then kept. Nothing is learned."""
        self.__dict__.pop("networks_", None)
        self.networks_ = [clone(network).fit(X) for network in self.parts()]
        return self

    def pinned(self) -> Self:
        """A copy that keeps the present weights and precisions, as if it had been fitted."""
        pinned = with_options(self)
        pinned.networks_ = [network.pinned() for network in self.parts()]
        return pinned

    def parts(self) -> list[LayerTransformer]:
        """The transformer of each network, as it runs here."""
        networks = getattr(self, "networks_", self.networks)
        is_list = isinstance(networks, list | tuple) and len(networks) > 0
        if not (is_list and all(isinstance(each, LayerTransformer) for each in networks)):
            raise ValueError(f"networks must be a list of LayerTransformer, not {networks!r:.80}.")
        options = {"device": self.device, "image_shape": self.image_shape, "n_jobs": self.n_jobs}
        return [with_options(network, **options) for network in networks]

    def transform(self, X: Samples) -> np.ndarray:
        """One float32 row for each image."""
        return joined_rows(self.parts(), X, verbose=bool(self.verbose))

    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        return self.transform(images)

    @property
    def _n_features_out(self) -> int:
        return sum(network._n_features_out for network in self.parts())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
