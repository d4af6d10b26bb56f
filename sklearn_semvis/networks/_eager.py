"""The operations carried out one by one, in NumPy, straight on the mapped weights.

Nothing has to be converted or loaded, so a text query in a new process is quickest this way. It
also describes images where ONNX Runtime cannot be installed.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from threading import Semaphore

import numpy as np

from ._forward import Encoder, Family, Operations, Output, forward, rotate
from ._patches import Patches, Positions, pooling_weights, summarise
from ._weights import Weights


class EagerOperations(Operations[np.ndarray]):
    """NumPy's operations. A subclass overrides those that its library spells differently."""

    def __init__(self, weights: Weights, encoder: Encoder) -> None:
        super().__init__(weights, encoder)
        self.turns = Semaphore(2**16)  # Any number of threads may run at once.
        self._constant = cache(lambda name: self.upload(weights[name]))
        self._affine = cache(lambda layer: [*map(self.upload, weights.affine(layer))])

    def upload(self, array: np.ndarray) -> np.ndarray:
        return array if array.dtype == bool else np.require(array, np.float32, "A")

    def download(self, x: np.ndarray) -> np.ndarray:
        return x

    def stack(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        return _padded(arrays)

    def join(self, tokens: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(tokens, axis=1)

    def constant(self, name: str) -> np.ndarray:
        return self._constant(name)

    def linear(self, x: np.ndarray, layer: str) -> np.ndarray:
        matrix, bias = self._affine(layer)
        return (x.reshape(-1, len(matrix)) @ matrix + bias).reshape(*x.shape[:-1], -1)

    def normalise(self, x: np.ndarray, layer: str | None) -> np.ndarray:
        gain, bias = self._affine(layer) if layer else (1, 0)
        centred = x - x.mean(axis=-1, keepdims=True)
        variances = np.mean(centred**2, axis=-1, keepdims=True)
        return centred / np.sqrt(variances + self.encoder.epsilon) * gain + bias

    def add(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return x + y

    def gelu(self, x: np.ndarray) -> np.ndarray:
        if self.encoder.tanh_gelu:
            return x * (0.5 + 0.5 * np.tanh((2 / np.pi) ** 0.5 * x * (1 + 0.044715 * x * x)))
        from scipy.special import ndtr

        return x * ndtr(x)

    def split(self, x: np.ndarray) -> Sequence[np.ndarray]:
        width = self.encoder.width
        return x[..., :width], x[..., width:-width], x[..., -width:]

    def attend(
        self, queries: np.ndarray, keys: np.ndarray, values: np.ndarray, mask: np.ndarray | None
    ) -> np.ndarray:
        shape = self.encoder.n_heads, self.encoder.width // self.encoder.n_heads
        q, k, v = (x.reshape(*x.shape[:2], *shape).swapaxes(1, 2) for x in (queries, keys, values))
        mixed = self._attention(q, k, v, None if mask is None else mask[:, None, None])
        return mixed.swapaxes(1, 2).reshape(len(keys), -1, self.encoder.width)

    def _attention(
        self, q: np.ndarray, k: np.ndarray, v: np.ndarray, mask: np.ndarray | None
    ) -> np.ndarray:
        scores = q @ k.swapaxes(2, 3) / q.shape[-1] ** 0.5
        scores = scores if mask is None else np.where(mask, scores, -np.inf)
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds @ v / odds.sum(axis=-1, keepdims=True)

    def first(self, x: np.ndarray) -> np.ndarray:
        return x[:, :1]

    def embed(self, patches: np.ndarray, positions: np.ndarray) -> np.ndarray:
        x = self.linear(patches, "patches") + positions
        if "class_token" not in self.weights:
            return x
        return self.join([self.constant("class_token") + 0 * x[:, :1], x])

    def tap(self, x: np.ndarray) -> np.ndarray:
        return self.normalise(x, None) @ self._rotation

    @cached_property
    def _rotation(self) -> np.ndarray:
        return self.upload(rotate(np.eye(self.encoder.width)))


class EagerEngine:
    """Runs batches of images, whatever their numbers of patches."""

    def __init__(self, ops: EagerOperations, family: Family, output: Output) -> None:
        self._ops, self._family, self._output = ops, family, output
        self.nbytes = family.encoder.nbytes
        self._positions = Positions(ops.weights["positions"], ops.upload)

    def __call__(self, batch: Sequence[Patches]) -> np.ndarray:
        ops, grids = self._ops, [patches.grids for patches in batch]
        pixels = _padded([patches.pixels for patches in batch])
        weights = _padded([pooling_weights(each) for each in grids])
        # Only a model with a class token takes grids of different sizes.
        is_real = np.pad(weights[..., 0] > 0, [(0, 0), (1, 0)], constant_values=True)
        with ops.turns:
            positions = ops.stack([self._positions.of(each) for each in grids])
            mask = None if is_real.all() else ops.upload(is_real)
            inputs = ops.upload(pixels), positions, mask
            pooling = ops.upload(weights)
            outputs = forward(ops, self._family, self._output, *inputs)
            return ops.download(ops.join(summarise(outputs, pooling)))


def _padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """A batch, in which the shorter arrays are padded with zeros."""
    batch = np.zeros((len(arrays), *max(array.shape for array in arrays)), arrays[0].dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[: len(array)] = array
    return batch
