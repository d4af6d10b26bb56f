"""Running a descriptor's network. It needs no scikit-learn, which is slow to import."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .. import descriptors, networks
from .._utils import (
    Arrays,
    available_threads,
    check_number,
    n_workers,
    one_blas_thread,
    progress_bar,
    unfreeze,
)
from ..images import ImageLike, Samples, check_images, image_key, read_image
from ..networks import Model, ModelFiles, Network, model_files
from ._describe import cached_rows

Pictures = dict[tuple[bytes, int], np.ndarray]  # Decoded images, by content key and longest side.

_MAX_PICTURES = 256  # So many are held while the networks take their turns: up to 170 MB.


class NetworkRunner:
    """Runs the network that these attributes describe. By default its rows are its layers."""

    model: Model
    n_patches: int
    skip_ground: bool = False
    device: str | None
    precision: str | None
    image_shape: Sequence[int] | None
    n_jobs: int | None
    verbose: bool | int

    def transform_text(self, texts: Sequence[str]) -> np.ndarray:
        """A SigLIP model's row for each text, to compare by cosine with an image's pooled output.

        Texts are cut at 64 tokens. They run in float32, and on the CPU unless a device is named.
        """
        return networks.embed_texts(self._files(text=True), texts, self.device)

    def _rows(self, X: Samples, kind: str, pictures: Pictures | None = None) -> np.ndarray:
        network, images = self._network(), check_images(X, self.image_shape)
        describe: Callable[[list[ImageLike]], np.ndarray] = network.describe
        if pictures is not None and isinstance(network, Network):
            describe = partial(_sharing, pictures, network)
        network.expect(len(images), n_threads := self._n_threads())
        with one_blas_thread():  # Its idle threads would spin on the cores that the network needs.
            return cached_rows(
                (kind, *network.key),
                images,
                describe,
                batch_size=network.batch_size,
                n_jobs=n_threads,
                progress="Describing" if self.verbose else None,
            )

    def _network(self) -> "Network | networks.TransformersNetwork":
        """The network, once the other parameters have been checked."""
        return self._layers("layers")

    def _layers(self, output: "networks.Output") -> Network:
        check_number(self.n_patches, "n_patches", 36, 1024)
        return Network(
            self._files(),
            output,
            n_patches=self.n_patches,
            skip_ground=bool(self.skip_ground),
            device=self.device,
            precision=self._precision(),
        )

    def _recorded_weights(self) -> tuple[str | None, str | None]:
        return getattr(self, "revision_", None), getattr(self, "checksum_", None)

    def _precision(self) -> str | None:
        return getattr(self, "precision_", self.precision)

    def _files(self, *, text: bool = False) -> ModelFiles:
        revision, checksum = self._recorded_weights()
        files = model_files(self.model, revision, checksum, text=text)
        if checksum is not None and checksum != files.checksum:
            raise ValueError(
                f"The weights in {os.fspath(self.model)!r} are not those that this model was "
                f"fitted with (checksum {checksum[:12]}). Put those back, or set model to a folder "
                "with them. To use the new ones, fit the model or build the pool again."
            )
        return files

    def _n_threads(self) -> int:
        """``n_jobs``, or by default as many threads as NumPy's own products would take."""
        asked = n_workers(self.n_jobs)
        return max(asked, available_threads()) if self.n_jobs is None else asked


@dataclass
class StoredLayers(NetworkRunner):
    """A stored `LayerTransformer`, which runs without scikit-learn. It has its record's fields."""

    model: Model
    precision_: str | None = None
    checksum_: str | None = None
    revision_: str | None = None
    n_patches: int = 176
    skip_ground: bool = False
    precision: str | None = None
    image_shape: Sequence[int] | None = None
    device: str | None = None
    n_jobs: int | None = None
    verbose: bool | int = False

    def transform(self, X: Samples) -> np.ndarray:
        return self._rows(X, "Layer")

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        return vars(self)

    def set_params(self, **options: Any) -> Self:
        return replace(self, **options)


def joined_rows(runners: Sequence[NetworkRunner], X: Samples, verbose: bool = False) -> np.ndarray:
    """The layers of several networks side by side, from one decoding of each image."""
    images, rows = check_images(X, runners[0].image_shape), []
    for start in progress_bar(range(0, len(images), _MAX_PICTURES), "Describing", shown=verbose):
        pictures: Pictures = {}
        some = [images[i] for i in range(len(images))[start : start + _MAX_PICTURES]]
        rows.append(np.hstack([runner._rows(some, "Layer", pictures) for runner in runners]))
    return np.vstack(rows)


def _sharing(pictures: Pictures, network: Network, images: list[ImageLike]) -> np.ndarray:
    """The network's rows. An image is decoded only if ``pictures`` does not hold it yet."""
    keys = [(image_key(image), network.view.max_side) for image in images]
    for key, image in zip(keys, images, strict=True):
        if key not in pictures:
            pictures[key] = read_image(image, max_side=key[1])
    return network.describe([pictures[key] for key in keys])


def restored(record: dict[str, Any], arrays: Arrays) -> Any:
    """The extractor of a `to_plain` record. A network's layers come back as `StoredLayers`."""
    if record["name"] == "LayerTransformer":
        return StoredLayers(**record["parameters"], **record["scalars"])
    return unfreeze(descriptors.from_plain(record, arrays))
