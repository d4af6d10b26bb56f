"""A pretrained model's files, in a user's folder or in the Hugging Face cache."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._utils import file_checksum
from ._hub import TOKENIZER, WEIGHT_FILES, cannot_load, download

Model = str | os.PathLike[str]

DEFAULT_SIGLIP = "google/siglip-base-patch16-224"
# The revision and checksum of each default model, so that a change on the hub changes no result.
_PINNED = {
    "facebook/dinov2-small": (
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "92dba3a3f576ba21a7ae019d603074ae78c0fa858cc1bbc3447b105f0e09b9a7",
    ),
    DEFAULT_SIGLIP: (
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "4e1d772cdc3fdc88b37861d958d328c8bc4ec372e48e73b1fadb57a9660e1ae5",
    ),
    "timm/vit_small_patch16_224.augreg_in21k": (
        "e92009a28e352478c6e975418e05faa03b337559",
        "8430e0177fe1cde7b705487079952208ca4ae4f214560bdd530893a00c5c7ce6",
    ),
    "timm/vit_base_patch16_224.augreg_in21k": (
        "bb70896cd6bffdd579c3d4f7284f39d0c4ab46c3",
        "85ce9e2c25dfb50d8f0dcd25a6921ee40334ba57bdfba17b877f227320e12a07",
    ),
}
_IMAGENET: dict[str, Any] = {
    "rescale_factor": 1 / 255,
    "image_mean": (0.485, 0.456, 0.406),
    "image_std": (0.229, 0.224, 0.225),
}
_ARCHITECTURE = ("num_hidden_layers", "num_attention_heads", "layer_norm_eps")


@dataclass(frozen=True)
class ModelFiles:
    """The folder that holds a model, the name that the user gave for it, and its commit."""

    name: str
    folder: Path
    revision: str | None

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
        for name in WEIGHT_FILES:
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

    @cached_property
    def checksum(self) -> str:
        """A digest of the weights and of how they are used. Pools and indexes store it."""
        architecture = [self.config.get(name) for name in _ARCHITECTURE]
        return _digest(self.checksums, architecture, self.normalisation)

    @cached_property
    def key(self) -> str:
        """A digest of all that the model's output depends on, for the cache."""
        return _digest(self.config, self.preprocessing, self.checksums)

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError) as error:
            raise cannot_load(self.name, f"its {name} is damaged ({error})") from error


def _digest(*content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


@contextmanager
def loading(files: ModelFiles) -> Iterator[None]:
    """Name the model in any error, since each architecture and file fails in a way of its own."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise cannot_load(files.name, error) from error


def model_files(
    model: Model, revision: str | None = None, checksum: str | None = None, *, text: bool = False
) -> ModelFiles:
    """The model's files, downloaded if need be. With ``text``, they include its tokenizer.

    A fitted model gives the ``revision`` and ``checksum`` that it recorded. If no files have that
    checksum, others are returned, which the caller must refuse.
    """
    if not isinstance(model, str | os.PathLike):
        raise ValueError(
            f"model must be a name or a folder, not a {type(model).__name__}. Write a loaded "
            "model and its image processor to a folder with save_pretrained."
        )
    name, files = os.fspath(model), local_files(model, revision, checksum)
    if files is None or (text and files.revision and not (files.folder / TOKENIZER).exists()):
        folder = download(name, files.revision if files else _pin(name, revision, checksum)[0])
        files = ModelFiles(name, folder, folder.name)
    if not files.config or not files.weights:
        lacking = "model.safetensors" if files.config else "config.json"
        raise cannot_load(name, f"there is no {lacking} in {files.folder}")
    return files


def local_files(
    model: Model, revision: str | None = None, checksum: str | None = None
) -> ModelFiles | None:
    """The model's files, if all are on this machine. This never asks the hub, even for updates."""
    if not isinstance(model, str | os.PathLike):
        return None
    name, folder = os.fspath(model), Path(model).expanduser()
    if folder.is_dir():
        return ModelFiles(name, folder.resolve(), None)
    revision, checksum = _pin(name, revision, checksum)
    for snapshot in sorted(_snapshots(name), key=lambda path: path.name != revision):
        files = ModelFiles(name, snapshot, snapshot.name)
        # A timm model has its preprocessing in its config.
        has_settings = files.config and (files.preprocessing or "pretrained_cfg" in files.config)
        if not (files.weights and has_settings):
            continue
        if checksum is None or files.revision == revision or files.checksum == checksum:
            return files
    return None


def _pin(name: str, revision: str | None, checksum: str | None) -> tuple[str | None, str | None]:
    """The revision and the checksum to look for: those recorded, or else a default model's."""
    if revision is None and name in _PINNED and checksum in (None, _PINNED[name][1]):
        return _PINNED[name]
    return revision, checksum


def _snapshots(name: str) -> list[Path]:
    """The folders of a model's downloaded revisions: that of main, and then the newest first."""
    from huggingface_hub.constants import HF_HUB_CACHE

    with suppress(OSError, ValueError):  # It was never downloaded, or is no name on the hub.
        home = Path(HF_HUB_CACHE, "models--" + name.replace("/", "--"))
        main = [file.read_text().strip() for file in home.glob("refs/main")]
        folders = home.glob("snapshots/*/")
        return sorted(folders, key=lambda path: (path.name not in main, -path.stat().st_mtime))
    return []
