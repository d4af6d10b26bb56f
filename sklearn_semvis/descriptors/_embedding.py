"""Embeddings from pretrained neural networks."""

import os
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
from PIL import Image

from .._utils import Arrays, Cache, available_threads, check_number, content_key, resolve_device
from ..images import ImageLike, read_image
from ._dinov2 import Dinov2, cut_patches, unsupported
from ._model_files import ModelFiles, local_files
from ._pretrained import Network, PretrainedTransformer


class EmbeddingTransformer(PretrainedTransformer):
    """Describe images with a Hugging Face vision model, in float32.

    Images go through the model's own preprocessing. A row is the model's pooled output where it
    has a trained one, or else its class token, or else the mean of its last layer. DINOv2 runs on
    ONNX Runtime. Other architectures, and GPUs, need the extra ``deep``. The weights are no part
    of a pickle, and a model's own code is never run.

    Parameters
    ----------
    model : str or path-like, default="facebook/dinov2-small"
        A name on the Hugging Face hub, downloaded at first use, or a folder that holds a saved
        model and its image processor.
    device : str, optional
        A PyTorch device. By default a GPU where PyTorch is installed and finds one.
    batch_size : int, default=16
        Images in each pass through PyTorch. A GPU is faster with more.
    image_shape : tuple of int, optional
        The shape of one image, where ``X`` holds flattened rows.
    n_jobs : int, optional
        The least number of threads. The network takes at least as many as BLAS does.
    verbose : bool, default=False
        Show a progress bar.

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
    def _n_features_out(self) -> int:
        """``repr`` and ``dir`` read this, so it must neither download nor load the model."""
        if files := local_files(self.model):
            return int(_width(files, None)) if unsupported(files) else files.config["hidden_size"]
        raise AttributeError("_n_features_out")

    def _check_options(self) -> None:
        check_number(self.batch_size, "batch_size", 1, 65536)

    def _n_threads(self) -> int:
        return max(super()._n_threads(), available_threads())

    def _network(self, files: ModelFiles, n_threads: int) -> Network:
        if not unsupported(files) and (crop := _centre_crop(files)) and _on_the_cpu(self.device):
            return _on_onnx_runtime(files, *crop, n_threads)
        from ._embedding_network import load_network

        network = load_network(files, self.device)
        _width(files, network.n_features)
        return Network(network.embed, network.n_features, ("torch",), self.batch_size)


def _width(files: ModelFiles, measured: int | None) -> np.ndarray:
    """The length of a model's rows. Only running it tells, so it is kept from the first run."""

    def record() -> Arrays:
        if measured is None:
            raise AttributeError("_n_features_out")
        return {"width": np.array(measured)}

    return Cache().arrays(("width", content_key(files.content)), record)["width"]


def _on_the_cpu(device: str | None) -> bool:
    if device is not None:
        return str(device) == "cpu"
    # Importing PyTorch takes seconds, so it is asked only where there may be a GPU.
    has_driver = sys.platform == "darwin" or shutil.which("nvidia-smi") or shutil.which("rocm-smi")
    if not (has_driver and find_spec("torch") and find_spec("transformers")):
        return True
    import torch

    return bool(resolve_device(torch, None).type == "cpu")


def _centre_crop(files: ModelFiles) -> tuple[int, int, int] | None:
    """The shorter side, the crop's side and the filter, if the processor is DINOv2's usual one."""
    settings = files.preprocessing
    size, crop = settings.get("size"), settings.get("crop_size")
    is_usual = (
        str(settings.get("image_processor_type")).startswith("BitImageProcessor")
        and all(settings.get(step, True) for step in ("do_resize", "do_center_crop"))
        and not settings.get("do_pad")
        and {"image_mean", "image_std"} <= set(settings)
    )
    match size, crop:
        case {"shortest_edge": int(shorter), **rest}, {"height": int(side), "width": int(width)}:
            if is_usual and not any(rest.values()) and shorter >= side == width:
                return shorter, side, settings.get("resample", Image.Resampling.BICUBIC)
    return None


def _on_onnx_runtime(
    files: ModelFiles, shorter: int, side: int, resample: int, n_threads: int
) -> Network:
    model = Dinov2.load(files, n_threads=n_threads)

    def class_token(image: ImageLike) -> np.ndarray:
        # As on PyTorch, huge photos are first shrunk to well above what the model sees.
        picture = Image.fromarray(read_image(image, max_side=max(1024, 4 * side)))
        width, height = (int(shorter * length / min(picture.size)) for length in picture.size)
        pixels = np.asarray(picture.resize((width, height), resample))
        top, left = (height - side) // 2, (width - side) // 2
        patches = cut_patches(pixels[top : top + side, left : left + side], model.patch_size)
        grid = side // model.patch_size
        return model(patches, model.positions(grid, grid))[-1][0]

    return Network(lambda images: np.array([*map(class_token, images)]), model.width, ("onnx",))
