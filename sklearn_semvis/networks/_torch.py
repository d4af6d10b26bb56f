"""The operations in PyTorch, on any of its devices."""

import os
from collections.abc import Sequence
from threading import Semaphore

import numpy as np
import torch
from torch.nn import functional

from ._eager import EagerOperations
from ._forward import Encoder
from ._weights import Weights

if hasattr(os, "register_at_fork"):  # A child would wait for its parent's OpenMP threads for ever.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class TorchOperations(EagerOperations):
    def __init__(self, weights: Weights, encoder: Encoder, device: str, precision: str) -> None:
        super().__init__(weights, encoder)
        self._device, self._dtype = torch.device(device), getattr(torch, precision)
        # With CUDA, one batch is sent and queued while the one before it runs.
        self.turns = Semaphore(2 if self._device.type == "cuda" else 1)

    def upload(self, array: np.ndarray) -> torch.Tensor:
        """Pixels travel as bytes, from pinned memory so that the device need not stop for them."""
        x = torch.from_numpy(np.array(array, np.float32) if array.dtype.kind == "f" else array)
        is_cuda = self._device.type == "cuda"
        x = (x.pin_memory() if is_cuda else x).to(self._device, non_blocking=is_cuda)
        return x if array.dtype == bool else x.to(self._dtype)

    def download(self, x: torch.Tensor) -> np.ndarray:
        return x.cpu().float().numpy()

    def stack(self, arrays: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(list(arrays), batch_first=True)

    def join(self, tokens: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.cat(list(tokens), dim=1)

    def linear(self, x: torch.Tensor, layer: str) -> torch.Tensor:
        matrix, bias = self._affine(layer)
        return functional.linear(x, matrix.T, bias)

    def normalise(self, x: torch.Tensor, layer: str | None) -> torch.Tensor:
        gain, bias = self._affine(layer) if layer else (None, None)
        return functional.layer_norm(x, x.shape[-1:], gain, bias, self.encoder.epsilon)

    def gelu(self, x: torch.Tensor) -> torch.Tensor:
        return functional.gelu(x, approximate="tanh" if self.encoder.tanh_gelu else "none")

    def _attention(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: torch.Tensor | None
    ) -> torch.Tensor:
        q = q if len(q) == len(k) else q.repeat(len(k), 1, 1, 1)  # A probe serves every image.
        return functional.scaled_dot_product_attention(q, k, v, mask)
