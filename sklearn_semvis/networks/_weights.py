"""A model's weights by name, mapped from its safetensors files so that only those in use are read.

The safetensors library would copy each, which doubles the time of a first text query.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Affine(NamedTuple):
    """A dense layer's matrix of inputs by outputs, or a layer normalisation's gain; and a bias."""

    matrix: np.ndarray
    bias: np.ndarray


class Weights:
    def __init__(self, paths: Sequence[Path], renames: dict[str, str]) -> None:
        self._entries = {}
        self._derived: dict[str, np.ndarray] = {}
        for path in paths:
            content = np.asarray(np.memmap(path, mode="r"))
            start = 8 + int.from_bytes(content[:8].tobytes(), "little")
            if start > len(content):
                raise ValueError(f"the header of {path.name} is damaged")
            for name, entry in json.loads(content[8:start].tobytes()).items():
                for pattern, replacement in renames.items():
                    name = re.sub(pattern, replacement, name)
                self._entries[name] = entry, content[start:]

    def __contains__(self, name: str) -> bool:
        return name in self._entries or name in self._derived

    def __setitem__(self, name: str, values: np.ndarray) -> None:
        self._derived[name] = values

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self._derived:
            return self._derived[name]
        if name not in self:
            raise ValueError(f"its files lack weights that the model needs, such as {name}")
        entry, content = self._entries[name]
        values = content[slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]])
        if entry["dtype"] == "BF16":  # It is the upper half of a float32.
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.reshape(entry["shape"])

    def affine(self, layer: str) -> Affine:
        """A layer, with its queries, keys and values joined, and any layer scale folded in."""
        if f"{layer}.q.weight" in self:
            matrices, biases = zip(*(self.affine(f"{layer}.{part}") for part in "qkv"), strict=True)
            return Affine(np.vstack([matrix.T for matrix in matrices]).T, np.hstack(biases))
        matrix = self[f"{layer}.weight"].T
        is_unbiased = ".qkv" in layer and f"{layer}.bias" not in self
        bias = np.zeros(matrix.shape[-1], np.float32) if is_unbiased else self[f"{layer}.bias"]
        if f"{layer}.scale" not in self:
            return Affine(matrix, bias)
        scale = self[f"{layer}.scale"].astype(np.float64)
        return Affine(matrix * scale, bias * scale)
