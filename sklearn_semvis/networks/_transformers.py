"""Any other Hugging Face vision model, run by transformers and reduced to one vector an image."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from .._utils import NETWORKS, import_extra, resolve_device
from ..images import ImageLike, read_image
from ._files import ModelFiles, loading

_NEEDED_FOR = "EmbeddingTransformer, with a model of this architecture,"
torch = import_extra("torch", extra="deep", needed_for=_NEEDED_FOR)
transformers = import_extra("transformers", extra="deep", needed_for=_NEEDED_FOR)

_loading = threading.Lock()


class _Model:
    """A loaded model, its preprocessing, and the output that serves as its embedding."""

    def __init__(self, name: str, device: Any) -> None:
        self._processor, model = _from_pretrained(name)
        self._model, self._device = model.to(device).eval(), device
        self.nbytes = sum(parameter.nbytes for parameter in model.parameters())
        # PyTorch spreads one call over the cores itself: other threads only prepare images.
        self._running = threading.Lock()

        inputs = self._prepare(np.full((224, 224, 3), 128, np.uint8))
        # Well above what the model sees, so that shrinking huge photos first changes little.
        self._max_side = max(1024, 4 * max(inputs["pixel_values"].shape[-2:]))
        outputs = self._run([inputs])
        self._pool = self._choose_pooling(outputs)
        self.n_features = int(self._pool(outputs).shape[1])

    def embed(self, images: Sequence[ImageLike]) -> np.ndarray:
        """One float32 row for each image."""
        prepared = [self._prepare(read_image(image, max_side=self._max_side)) for image in images]
        # Only equal shapes run together, since padding would make a row depend on its batch.
        groups = defaultdict(list)
        for row, inputs in enumerate(prepared):
            groups[tuple(value.shape for value in inputs.values())].append(row)
        features = np.empty((len(images), self.n_features), np.float32)
        for rows in groups.values():
            features[rows] = self._pool(self._run([prepared[row] for row in rows])).cpu().numpy()
        return features

    def _prepare(self, pixels: np.ndarray) -> dict[str, Any]:
        inputs = self._processor(
            images=Image.fromarray(pixels), return_tensors="pt", input_data_format="channels_last"
        )
        return {key: value for key, value in inputs.items() if torch.is_tensor(value)}

    def _run(self, prepared: list[dict[str, Any]]) -> Any:
        # Models of both images and text, such as CLIP, have a method for their image half.
        forward = getattr(self._model, "get_image_features", self._model)
        batch = {key: torch.cat([inputs[key] for inputs in prepared]) for key in prepared[0]}
        with self._running, torch.inference_mode():
            return forward(**{key: value.to(self._device) for key, value in batch.items()})

    def _choose_pooling(self, outputs: Any) -> Callable[[Any], Any]:
        """The first summary of the outputs that rests on trained weights alone."""
        if outputs.get("image_embeds") is not None:
            return lambda outputs: outputs["image_embeds"]
        if outputs.get("pooler_output") is not None and _pooled(outputs).isfinite().all():
            return _pooled
        if not outputs["last_hidden_state"].isfinite().all():
            raise ValueError("its files lack weights that the model needs")
        if outputs["last_hidden_state"].ndim == 4:
            return lambda outputs: outputs["last_hidden_state"].mean(dim=(2, 3))
        if any(name.endswith("cls_token") for name, _ in self._model.named_parameters()):
            return lambda outputs: outputs["last_hidden_state"][:, 0]
        return lambda outputs: outputs["last_hidden_state"].mean(dim=1)


class TransformersNetwork:
    """As `Network`, for the pooled output in float32. It is loaded once in each process."""

    precision = "float32"

    def __init__(self, files: ModelFiles, device: str | None, batch_size: int) -> None:
        place = resolve_device(torch, device)
        model = NETWORKS.get(("transformers", files.key, place), lambda: _load(files, place))
        self.describe, self.n_features, self.batch_size = model.embed, model.n_features, batch_size
        self.files, self.key = files, (files.key, "transformers", place.type)

    def expect(self, n_images: int, n_threads: int) -> None:
        """PyTorch spreads each batch over the cores itself."""

    def load(self) -> None:
        """Nothing is left to load: the length of the rows is known only from a loaded model."""


def _load(files: ModelFiles, device: Any) -> _Model:
    # The loader's report of missing weights would mislead: none of them is ever used.
    with _loading, loading(files):
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            return _Model(str(files.folder), device)
        finally:
            transformers.logging.set_verbosity(verbosity)


def _from_pretrained(name: str) -> tuple[Any, Any]:
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if hasattr(config, "mask_ratio"):
        config.mask_ratio = 0.0  # A masked autoencoder would hide random patches.
    # Pillow's backend gives the same rows whether or not torchvision is installed.
    processor = transformers.AutoImageProcessor.from_pretrained(
        name, backend="pil", trust_remote_code=False
    )
    has_decoder = config.model_type == "vision-encoder-decoder"
    loader = transformers.AutoModelForImageTextToText if has_decoder else transformers.AutoModel
    # AutoModel would load the image half of a model such as CLIP without its projection.
    if (saved_as := (config.architectures or [""])[0]).endswith("VisionModelWithProjection"):
        loader = getattr(transformers, saved_as)
    model, report = loader.from_pretrained(
        name,
        config=config,
        dtype=torch.float32,
        trust_remote_code=False,
        weights_only=True,
        output_loading_info=True,
    )
    # Weights that the files lack (the pooler of a ViT classifier, say) are drawn at random, anew
    # in each process. As NaN they mark every output that depends on them.
    # A model that was loaded so and saved again has them, but with a bias that is still all zeros.
    for key, parameter in model.named_parameters():
        is_untrained = key.endswith("pooler.dense.bias") and not parameter.any()
        if is_untrained or key in report["missing_keys"]:
            parameter.data.fill_(torch.nan)
    return processor, model.encoder if has_decoder else model


def _pooled(outputs: Any) -> Any:
    return outputs["pooler_output"].flatten(1)
