"""The forward pass of a pre-norm transformer, written against a few operations.

Layers go by timm's names, such as ``blocks.0.attn.qkv``. A family of models renames its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isqrt
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from ._files import ModelFiles
from ._patches import COLOUR_BINS, Preprocessing
from ._weights import Weights

Tensor = TypeVar("Tensor")
# The pooled output; that after the tokens at an early, a middle and a late depth; or every token.
Output = Literal["pooled", "layers", "tokens"]

_DEPTHS = 4 / 12, 8 / 12, 11 / 12


@dataclass(frozen=True)
class Encoder:
    """A stack of blocks. ``renames`` are regular expressions, applied in turn to weights' names."""

    renames: dict[str, str]
    width: int
    depth: int
    n_heads: int
    epsilon: float = 1e-6
    tanh_gelu: bool = False

    @property
    def nbytes(self) -> int:
        """About the size of its weights in float32."""
        return 48 * self.depth * self.width**2


class Operations(ABC, Generic[Tensor]):
    """What a runtime carries out. A tensor has the axes (image or text, token, channel)."""

    def __init__(self, weights: Weights, encoder: Encoder) -> None:
        self.weights, self.encoder = weights, encoder

    @abstractmethod
    def constant(self, name: str) -> Tensor:
        """One of the weights."""

    @abstractmethod
    def linear(self, x: Tensor, layer: str) -> Tensor:
        """A dense layer."""

    @abstractmethod
    def normalise(self, x: Tensor, layer: str) -> Tensor:
        """A layer normalisation."""

    @abstractmethod
    def add(self, x: Tensor, y: Tensor) -> Tensor:
        """The sum."""

    @abstractmethod
    def gelu(self, x: Tensor) -> Tensor:
        """The activation function."""

    @abstractmethod
    def split(self, x: Tensor) -> Sequence[Tensor]:
        """The queries, keys and values, which are a third of the channels each."""

    @abstractmethod
    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        """Multi-head attention. ``mask`` is false for the keys that only pad a batch."""

    @abstractmethod
    def first(self, x: Tensor) -> Tensor:
        """The first token alone."""

    # Only the four below touch the residual stream, so a runtime may hold it in any basis.

    @abstractmethod
    def embed(self, patches: Tensor, positions: Tensor) -> Tensor:
        """The stream's start: any class token, and then each patch's token plus its position."""

    @abstractmethod
    def tap(self, x: Tensor) -> Tensor:
        """The stream's tokens at a variance of one, in the basis of `rotate`."""

    def read(self, x: Tensor, norm: str, layer: str | None = None) -> Tensor:
        """A layer normalisation of the stream, and then any dense layer."""
        return self.linear(self.normalise(x, norm), layer) if layer else self.normalise(x, norm)

    def write(self, x: Tensor, y: Tensor, layer: str) -> Tensor:
        """The stream plus a dense layer of ``y``."""
        return self.add(x, self.linear(y, layer))


@dataclass
class Family:
    """What tells one vision transformer from another.

    Attributes
    ----------
    normalisation
        Each channel's mean and standard deviation, in 0-255.
    preprocessing
        The model's own, or None if only transformers can carry it out.
    whole_image
        How its layers see an image. With None, the model takes any grid of patches.
    float_layers
        A regular expression for the dense layers that int8 would harm most. A blank patch enters as
        a very short token, which the first block's rounding would swamp.
    scales_by_token
        Whether the MLP gives a few tokens huge values (Darcet et al., 2024). In int8, one scale
        for all tokens would round the others to zero. A scale for each is slower.
    pooling
        From the last block's tokens to the output. With None, it is the class token.
    """

    encoder: Encoder
    patch_size: int
    normalisation: tuple[Sequence[float], Sequence[float]]
    preprocessing: Preprocessing | None
    whole_image: Preprocessing | None
    float_layers: str = r"blocks\.0\."
    scales_by_token: bool = True
    pooling: Callable[[Operations[Any], Any], Any] | None = None
    text: Encoder | None = None
    is_classifier: bool = False

    @property
    def block_sizes(self) -> list[int]:
        return [self.encoder.width] * 6 + [COLOUR_BINS**3]


def encode(
    ops: Operations[Tensor], x: Tensor, mask: Tensor | None, *, first_only: bool
) -> list[Tensor]:
    """The residual stream before each block, and after the last."""
    states = [x]
    for block in range(ops.encoder.depth):
        at = f"blocks.{block}."
        queries, keys, values = ops.split(ops.read(x, at + "norm1", at + "attn.qkv"))
        if first_only and block == ops.encoder.depth - 1:  # The rest are only keys and values.
            x, queries = ops.first(x), ops.first(queries)
        x = ops.write(x, ops.attend(queries, keys, values, mask), at + "attn.proj")
        x = ops.write(x, ops.gelu(ops.read(x, at + "norm2", at + "mlp.fc1")), at + "mlp.fc2")
        states.append(x)
    return states


def forward(
    ops: Operations[Tensor],
    family: Family,
    output: Output,
    patches: Tensor,
    positions: Tensor,
    mask: Tensor | None = None,
) -> list[Tensor]:
    """From the pixels of patches, and their position embeddings, to the ``output``."""
    pooling, depth = None if output == "tokens" else family.pooling, family.encoder.depth
    first_only = output != "tokens" and pooling is None
    states = encode(ops, ops.embed(patches, positions), mask, first_only=first_only)
    depths = [min(round(share * depth), depth - 1) for share in _DEPTHS if output == "layers"]
    last = pooling(ops, states[-1]) if pooling else ops.read(states[-1], "norm")
    return [*(ops.tap(states[each]) for each in depths), last]


def rotate(rows: np.ndarray) -> np.ndarray:
    """Centre and rotate each row. Its mean is the first coefficient of its cosine transform."""
    from scipy.fft import dct

    rotated = dct(np.asarray(rows, np.float64), norm="ortho")
    rotated[..., 0] = 0
    return rotated


def image_weights(files: ModelFiles, family: Family) -> Weights:
    """The image tower's weights, with three more that are derived from them.

    The layer ``patches`` takes a patch's pixels in 0-255, by row, column and channel. Any
    ``class_token`` includes its position, and ``positions`` is the square table of the others.
    """
    weights, width = Weights(files.weights, family.encoder.renames), family.encoder.width
    mean, std = map(np.array, family.normalisation)
    kernel = weights["patch_embed.proj.weight"].transpose(2, 3, 1, 0) / std[:, None]
    weights["patches.weight"] = kernel.reshape(-1, width).T
    weights["patches.bias"] = weights["patch_embed.proj.bias"] - mean @ kernel.sum(axis=(0, 1))
    positions = weights["pos_embed"].reshape(-1, width).astype(np.float64)
    if family.pooling is None:
        weights["class_token"], positions = weights["cls_token"] + positions[0], positions[1:]
    weights["positions"] = positions.reshape(isqrt(len(positions)), -1, width)
    return weights
