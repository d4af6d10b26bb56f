"""A converted DINOv2 model, ready to run."""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np

from ..._utils import NETWORKS, Arrays, Cache, content_key
from .._model_files import ModelFiles, cannot_load
from ._runtime import open_session

_MAX_FILE_BYTES = 2 * 10**9  # An ONNX file is limited to 2 GiB.


def unsupported(files: ModelFiles) -> str | None:
    """Why ``Dinov2`` cannot run this model, or None if it can."""
    config = files.config
    if config.get("model_type") != "dinov2":
        return f"it is of the type {config.get('model_type')!r}, and not DINOv2"
    if any(file.suffix != ".safetensors" for file in files.weights) or files.adapters:
        return "its weights are not all in model.safetensors"
    if config.get("use_swiglu_ffn") or config.get("hidden_act", "gelu") != "gelu":
        return "its blocks differ from those of DINOv2 small, base and large"
    if sum(file.stat().st_size for file in files.weights) > _MAX_FILE_BYTES:
        return "it is larger than 2 GB"
    return None


class Dinov2:
    """The network, as a function from one image's patches to its tokens. Threads may share it."""

    def __init__(self, arrays: Arrays, patch_size: int, n_threads: int) -> None:
        self._session = open_session(arrays["graph"], n_threads)
        self._positions = np.array(arrays["positions"])
        self.patch_size, self.width = patch_size, self._positions.shape[-1]
        self.nbytes = 2 * arrays["graph"].nbytes  # The session keeps the file beside the weights.
        self.positions = lru_cache(maxsize=64)(self._resized_positions)

    @classmethod
    def load(
        cls,
        files: ModelFiles,
        layers: Sequence[int] = (),
        *,
        int8: bool = False,
        n_threads: int = 1,
    ) -> Self:
        """Converted once on each machine, and loaded once in each process.

        ``layers`` are the blocks, counted from 1, whose tokens are wanted beside the output.
        """

        def converted() -> Arrays:
            from ._convert import convert  # Importing onnx is slow, and is seldom needed.

            try:
                return convert(files, layers, int8)
            except MemoryError:
                raise
            except Exception as error:  # safetensors has an error of its own for a damaged file.
                raise cannot_load(files.name, error) from error

        key = "network", content_key(files.content), tuple(layers), int8
        # A forked child has none of its parent's threads, so it cannot use their session.
        owner = os.getpid() if n_threads > 1 else None
        patch_size = files.config.get("patch_size", 14)
        return NETWORKS.get(
            (key, n_threads, owner),
            lambda: cls(Cache().arrays(key, converted), patch_size, n_threads),
        )

    def __call__(
        self, patches: np.ndarray, positions: np.ndarray, *, all_outputs: bool = False
    ) -> list[np.ndarray]:
        """The tokens at each wanted layer and at the output, with the class token first in each.

        Without ``all_outputs`` the last block computes the class token alone. A run takes one
        image: in int8 its activations share a scale, so images would affect each other's tokens.
        """
        inputs = {
            "patches": patches[None].astype(np.float32),
            "positions": positions,
            "n_outputs": np.array([1 + len(patches) * all_outputs], np.int64),
        }
        return [tokens[0] for tokens in self._session.run(None, inputs)]

    def _resized_positions(self, n_rows: int, n_columns: int) -> np.ndarray:
        """The position embedding of each patch of a grid, row by row."""
        side, _, width = self._positions.shape
        by_row = _bicubic(side, n_rows) @ self._positions.reshape(side, -1)
        return (_bicubic(side, n_columns) @ by_row.reshape(n_rows, side, width)).reshape(-1, width)


def cut_patches(pixels: np.ndarray, side: int) -> np.ndarray:
    """The whole patches of an RGB image, row by row, each flattened."""
    n_rows, n_columns = pixels.shape[0] // side, pixels.shape[1] // side
    grid = pixels[: n_rows * side, : n_columns * side].reshape(n_rows, side, n_columns, side, 3)
    return grid.swapaxes(1, 2).reshape(n_rows * n_columns, -1)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix that resizes one axis as PyTorch does: Keys' kernel at -0.75, not widened."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t, a = np.abs(centres - taps), -0.75
    kernel = np.where(t <= 1, ((a + 2) * t - a - 3) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), kernel)
    return matrix
