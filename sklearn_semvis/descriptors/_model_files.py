"""A pretrained model's files, in a user's folder or in the Hugging Face cache."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._utils import file_checksum

Model = str | os.PathLike[str]

_HUB_TIMEOUT_SECONDS = 10
_IMAGENET: dict[str, Any] = {
    "rescale_factor": 1 / 255,
    "image_mean": (0.485, 0.456, 0.406),
    "image_std": (0.229, 0.224, 0.225),
}
# In order of preference. A large model has shards, listed in a file that ends in .index.json.
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class ModelFiles:
    """The folder that holds a model, and the name that the user gave for it."""

    name: str
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._read("config.json")

    @cached_property
    def preprocessing(self) -> dict[str, Any]:
        """The image processor's settings. They are empty if none was saved."""
        nested = self._read("processor_config.json").get("image_processor")
        return nested or self._read("preprocessor_config.json")

    @cached_property
    def weights(self) -> list[Path]:
        """The files of weights, or none if any is missing."""
        for name in _WEIGHT_FILES:
            if (self.folder / name).is_file():
                return [self.folder / name]
            shards = sorted(set(self._read(f"{name}.index.json").get("weight_map", {}).values()))
            if shards and all((self.folder / shard).is_file() for shard in shards):
                return [self.folder / shard for shard in shards]
        return []

    @cached_property
    def adapters(self) -> list[Path]:
        """The files of a fine-tuned adapter, which transformers applies on loading."""
        return sorted(self.folder.glob("adapter_*.*"))

    @cached_property
    def normalisation(self) -> tuple[list[float], list[float]]:
        """Each channel's mean and standard deviation in 0-255. ImageNet's by default."""
        settings = _IMAGENET | self.preprocessing
        scale = settings["rescale_factor"] if settings.get("do_rescale", True) else 1
        given = settings["image_mean"], settings["image_std"]
        mean, std = given if settings.get("do_normalize", True) else (0, 1)
        return (np.full(3, mean) / scale).tolist(), (np.full(3, std) / scale).tolist()

    @cached_property
    def checksums(self) -> list[str]:
        return [file_checksum(file) for file in self.weights + self.adapters]

    @property
    def content(self) -> tuple[Any, ...]:
        """All that the model's output depends on: its settings and its weights' checksums."""
        return self.config, self.preprocessing, self.checksums

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError) as error:
            raise cannot_load(self.name, f"its {name} is damaged ({error})") from error


def cannot_load(model: Model, cause: object) -> OSError:
    reason = " ".join(str(cause).split())[:300].rstrip(".")
    return OSError(
        f"Cannot load {os.fspath(model)!r} as a vision model: {reason}. Give the name of one on "
        "the Hugging Face hub, or a folder with a saved model and its image processor."
    )


def model_files(model: Model) -> ModelFiles:
    """The model's files. Those of a name on the hub are downloaded if they are not here yet."""
    if not isinstance(model, str | os.PathLike):
        raise ValueError(
            f"model must be a name or a folder, not a {type(model).__name__}. Write a loaded "
            "model and its image processor to a folder with save_pretrained."
        )
    files = local_files(model) or _download(model)
    if not files.config or not files.weights:
        lacking = "model.safetensors" if files.config else "config.json"
        raise cannot_load(model, f"there is no {lacking} in {files.folder}")
    return files


def local_files(model: Model) -> ModelFiles | None:
    """The user's folder or a whole earlier download. This never asks the hub, even for updates."""
    if not isinstance(model, str | os.PathLike):
        return None
    name, folder = os.fspath(model), Path(model).expanduser()
    if folder.is_dir():
        return ModelFiles(name, folder.resolve())
    with suppress(ValueError):  # It is no valid name on the hub.
        if isinstance(config := _hub().try_to_load_from_cache(name, "config.json"), str):
            files = ModelFiles(name, Path(config).parent)
            # A timm model has its preprocessing in its config.
            if files.weights and (files.preprocessing or "pretrained_cfg" in files.config):
                return files
    return None


def _download(model: Model) -> ModelFiles:
    hub, name = _hub(), os.fspath(model)
    try:
        # Unlike a download, this is not retried, so it fails quickly where there is no network.
        listing = hub.model_info(name, timeout=_HUB_TIMEOUT_SECONDS)
        for file in _needed([sibling.rfilename for sibling in listing.siblings]):
            hub.hf_hub_download(name, file)
        return ModelFiles(name, Path(hub.hf_hub_download(name, "config.json")).parent)
    except hub.errors.HFValidationError as error:
        raise cannot_load(model, "there is no such folder") from error
    except (hub.errors.RepositoryNotFoundError, hub.errors.RemoteEntryNotFoundError) as error:
        cause = "there is no such folder, and the hub has no such model that you may read"
        raise cannot_load(model, cause) from error
    except Exception as error:  # The HTTP client's errors have no base class that the hub exports.
        reason = " ".join(str(error).split())[:200].rstrip(".")
        raise ConnectionError(
            f"The model {name!r} is not on this machine, and downloading it failed ({reason}). "
            f"Connect to the internet once, or run `hf download {name} --local-dir FOLDER` on "
            "another machine, copy the folder here, and give it as the model."
        ) from error


def _needed(names: list[str]) -> list[str]:
    """The settings, and the weights in one format. A repository often has them in several."""
    settings = [
        name for name in names if name.endswith("processor_config.json") and "/" not in name
    ]
    for weights in _WEIGHT_FILES:
        if weights in names:
            return [*settings, weights]
        if (index := f"{weights}.index.json") in names:
            stem, suffix = os.path.splitext(weights)
            shards = [n for n in names if n.startswith(f"{stem}-") and n.endswith(suffix)]
            return [*settings, index, *shards]
    return settings


def _hub() -> Any:
    """huggingface_hub, with its usage reports off."""
    import huggingface_hub.constants
    import huggingface_hub.errors

    # Setting HF_HUB_DISABLE_TELEMETRY would come too late if the user had imported it already.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    return huggingface_hub
