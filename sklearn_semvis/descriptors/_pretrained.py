"""The descriptors that run a pretrained network. Each image goes through it only once."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from .. import networks
from .._utils import Arrays, Cache, available_threads, check_choice, check_number, estimator_state
from ..images import ImageLike
from ..networks import Model, ModelFiles, Network, family_of, local_files, model_files
from ._base import ImageTransformer
from ._runner import NetworkRunner

_RECORDED = "checksum_", "revision_", "precision_"


class PretrainedTransformer(NetworkRunner, ImageTransformer):
    """Base class of the descriptors that run a ``model``.

    Rows are cached by image, also on disk, so that folds and worker processes share them.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the weights and the precision, which are then kept. Nothing is learned."""
        for name in vars(self).keys() & _RECORDED:
            delattr(self, name)
        return super().fit(X, y)._record()

    def pinned(self) -> Self:
        """A copy that keeps the present weights and precision, as if it had been fitted."""
        return copy(self)._record()

    def checksum(self) -> str:
        """A SHA-256 digest of the weights and of how they are used, wherever they are stored."""
        return model_files(self.model, *self._recorded_weights()).checksum

    def transform(self, X: Any) -> np.ndarray:
        return self._rows(X, type(self).__name__.removesuffix("Transformer"))

    def _record(self) -> Self:
        network = self._network()
        self.checksum_, self.revision_ = network.files.checksum, network.files.revision
        self.precision_ = network.precision
        return self

    def _check_parameters(self) -> None:
        self._network().load()

    def _describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        return self._network().describe(images)

    def _content(self) -> object:
        # Fitting changes nothing while the weights and the precision stay the same.
        files = model_files(self.model, *self._recorded_weights())
        ignored = "precision", "batch_size", *_RECORDED
        state = [(name, value) for name, value in estimator_state(self) if name not in ignored]
        precision = self._precision() or clone(self)._network().precision
        return state, files.key, getattr(self, "checksum_", files.checksum), precision

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class EmbeddingTransformer(PretrainedTransformer):
    """Describe images with a Hugging Face vision model.

    Images go through the model's own preprocessing. A row is the model's pooled output where it
    has a trained one, or else its class token, or else the mean of its last layer. DINOv2, SigLIP
    and timm's plain ViTs run in the core install. Other architectures, and GPUs, need the extra
    ``deep``. The weights are no part of a pickle, and a model's own code is never run.

    Parameters
    ----------
    model : str or path-like, default="facebook/dinov2-small"
        A name on the Hugging Face hub, downloaded at first use, or a folder that holds a saved
        model and its image processor.
    device : str, optional
        A PyTorch device. By default a GPU where PyTorch finds one, and otherwise ONNX Runtime.
    precision : {"float32", "float16", "int8"}, optional
        By default float32, or on a GPU float16 where the rows agree. int8 is for the CPU, and is
        faster and less exact. Other architectures run in float32 only.
    batch_size : int, optional
        Images in each pass through PyTorch. By default up to 64, which suits a GPU.
    image_shape : tuple of int, optional
        The shape of one image, where ``X`` holds flattened rows.
    n_jobs : int, optional
        The least number of threads. The network takes at least as many as BLAS does.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    checksum_, revision_, precision_ : str
        The weights' checksum, their commit on the hub (None for a folder), and the precision.

    Notes
    -----
    A model of images and text, such as CLIP, gives its image embedding. Photos are first shrunk to
    1,024 pixels, or to four times the model's input if that is more.

    Examples
    --------
    >>> from sklearn_semvis import EmbeddingTransformer
    >>> EmbeddingTransformer().transform(["a.jpg", "b.jpg"]).shape  # doctest: +SKIP
    (2, 384)
    """

    def __init__(
        self,
        model: Model = "facebook/dinov2-small",
        *,
        device: str | None = None,
        precision: str | None = None,
        batch_size: int | None = None,
        image_shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.device = device
        self.precision = precision
        self.batch_size = batch_size
        self.image_shape = image_shape
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _n_features_out(self) -> int:
        """``repr`` and ``dir`` read this, so it must neither download nor load the model."""
        if (files := local_files(self.model, *self._recorded_weights())) is None:
            raise AttributeError("_n_features_out")
        return family.encoder.width if (family := family_of(files)) else _width(files, None)

    def _n_threads(self) -> int:
        return max(super()._n_threads(), available_threads())

    def _network(self) -> "Network | networks.TransformersNetwork":
        check_number(self.batch_size, "batch_size", 1, 65536, also=[None])
        files, precision = self._files(), self._precision()
        if (family := family_of(files)) and family.preprocessing:
            return Network(
                files, "pooled", device=self.device, precision=precision, batch_size=self.batch_size
            )
        check_choice(precision, "precision, for this architecture,", (None, "float32"))
        network = networks.TransformersNetwork(files, self.device, self.batch_size or 16)
        _width(files, network.n_features)
        return network


def _width(files: ModelFiles, measured: int | None) -> int:
    """The length of a model's rows. Only running it tells, so it is kept from the first run."""

    def record() -> Arrays:
        if measured is None:
            raise AttributeError("_n_features_out")
        return {"width": np.array(measured)}

    return int(Cache().arrays(("width", files.key), record)["width"])


class LayerTransformer(PretrainedTransformer):
    """The rows that :class:`DeepDistance` whitens: seven blocks, each of unit length.

    They are the network's pooled output; the mean of its patch tokens at a late, a middle and an
    early layer; their standard deviation and their trend from top to bottom at the middle layer;
    and a colour histogram. The network sees the whole image, and patches near the centre weigh
    most. A classifier's pooled output keeps its own length, on which its :meth:`logits` depend.

    Parameters
    ----------
    model : str or path-like, default="facebook/dinov2-small"
        A DINOv2, a SigLIP or one of timm's plain ViTs: its name on the Hugging Face hub, or a
        folder.
    n_patches : int, default=176
        The most patches of an image that DINOv2 sees. Its time is about proportional. The others
        see the number that they were trained on.
    skip_ground : bool, default=False
        Where over half of an image is a plain ground, as in a drawing, spend DINOv2's patches on
        the rest. :class:`DeepDistance` does.
    device : str, optional
        A PyTorch device. By default a GPU where PyTorch finds one, and otherwise ONNX Runtime.
    precision : {"int8", "float16", "float32"}, optional
        By default int8 on ONNX Runtime, float16 on a GPU where the rows agree, or else float32.
    image_shape : tuple of int, optional
        The shape of one image, where ``X`` holds flattened rows.
    n_jobs : int, optional
        Number of threads. By default as many as BLAS uses, which is usually one for each core.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    checksum_, revision_, precision_ : str
        The weights' checksum, their commit on the hub (None for a folder), and the precision.

    Examples
    --------
    >>> from sklearn_semvis.descriptors import LayerTransformer
    >>> LayerTransformer().transform(["a.jpg", "b.jpg"]).shape  # doctest: +SKIP
    (2, 2647)
    """

    def __init__(
        self,
        model: Model = "facebook/dinov2-small",
        *,
        n_patches: int = 176,
        skip_ground: bool = False,
        device: str | None = None,
        precision: str | None = None,
        image_shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.n_patches = n_patches
        self.skip_ground = skip_ground
        self.device = device
        self.precision = precision
        self.image_shape = image_shape
        self.n_jobs = n_jobs
        self.verbose = verbose

    def block_sizes(self) -> list[int]:
        """The number of columns in each block. The pooled output comes first."""
        return self._layers("layers").family.block_sizes

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """A classifier's logits, from the rows of :meth:`transform` or from their first block."""
        return networks.class_logits(self._files(), rows)

    def patch_tokens(self, image: ImageLike) -> np.ndarray:
        """The network's output for an even grid of patches over the whole image.

        Its shape is (rows, columns, width). Regions that match have tokens of high cosine.
        """
        return self._layers("tokens").tokens(image)

    @property
    def _n_features_out(self) -> int:
        """``repr`` and ``dir`` read this, so it must neither download nor load the model."""
        files = local_files(self.model, *self._recorded_weights())
        if files and (family := family_of(files)):
            return sum(family.block_sizes)
        raise AttributeError("_n_features_out")
