"""DINOv2's weights, as an ONNX graph from patches and their position embeddings to tokens.

A few channels of a transformer's tokens are far larger than the others, which would leave those
few levels in int8. So the graph holds its tokens in a rotated basis, which spreads such outliers
over all channels (Ashkboos et al., 2024). The rotation is folded into the weights.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np
from safetensors import safe_open
from scipy.fft import dct

from ..._utils import Arrays
from .._model_files import ModelFiles
from ._graph import Graph

Weights = Callable[[str], np.ndarray]
Affine = tuple[np.ndarray, np.ndarray]  # A matrix of inputs by outputs, and a bias.

# In models wider than this, the MLP gives a few tokens huge values (Darcet et al., 2024). One scale
# for all tokens would round the others to zero. A scale for each is slower.
_SMALL_WIDTH = 384


def convert(files: ModelFiles, layers: Sequence[int], int8: bool) -> Arrays:
    """The ``graph``, and the square table of ``positions`` from which its second input is taken.

    The graph's outputs are the normalised tokens after each of ``layers`` (counted from 1) in the
    rotated basis, and then the model's own output.
    """
    with ExitStack() as stack:
        opened = [stack.enter_context(safe_open(path, "numpy")) for path in files.weights]
        # A classifier or a backbone holds the same weights, perhaps under a prefix.
        found = {key.removeprefix("dinov2."): (key, f) for f in opened for key in f.keys()}  # noqa: SIM118

        def weights(name: str) -> np.ndarray:
            if name not in found:
                raise ValueError(f"its files lack weights that the model needs, such as {name}")
            key, file = found[name]
            return file.get_tensor(key).astype(np.float64)

        return _build(weights, files, layers, int8)


def _build(weights: Weights, files: ModelFiles, layers: Sequence[int], int8: bool) -> Arrays:
    config = files.config
    graph, width = Graph(), config["hidden_size"]
    depth, n_heads = config["num_hidden_layers"], config["num_attention_heads"]
    ones = graph.constant(np.ones(width))

    def normalise(x: str) -> str:
        # Tokens have zero mean here, so this is layer normalisation without its gain and bias.
        epsilon = config.get("layer_norm_eps", 1e-6)
        return graph.apply("SimplifiedLayerNormalization", x, ones, axis=-1, epsilon=epsilon)

    def dense(name: str) -> Affine:
        matrix = weights(f"{name}.weight").T
        has_bias = config.get("qkv_bias", True) or "attention.attention" not in name
        return matrix, weights(f"{name}.bias") if has_bias else np.zeros(matrix.shape[1])

    def reading(norm: str, matrix: np.ndarray, bias: np.ndarray) -> Affine:
        """A map that follows a layer normalisation, as one of normalised, rotated tokens."""
        scaled = weights(f"{norm}.weight")[:, None] * matrix
        return _rotate(scaled.T).T, bias + weights(f"{norm}.bias") @ matrix

    def writing(scale: str, matrix: np.ndarray, bias: np.ndarray) -> Affine:
        """A map whose scaled result is added to the tokens."""
        gain = weights(f"{scale}.lambda1")
        return _rotate(matrix * gain), _rotate(bias * gain)

    projection, offset = _patch_projection(weights, files)
    positions = weights("embeddings.position_embeddings")[0]
    class_token = _rotate(weights("embeddings.cls_token") + positions[0])
    x = graph.input("patches", [1, "n", len(projection)])
    x = graph.linear(x, _rotate(projection), _rotate(offset))
    x = graph.apply("Add", x, graph.input("positions", ["n", width]))
    x = graph.apply("Concat", graph.constant(class_token), x, axis=1)

    normalised = [normalise(x)]
    for layer in range(depth):
        at = f"encoder.layer.{layer}."
        # A blank patch enters as a very short token, which the first block's rounding would swamp.
        quantised = int8 and layer > 0
        parts = (dense(f"{at}attention.attention.{name}") for name in ("query", "key", "value"))
        joined = reading(at + "norm1", *map(np.hstack, zip(*parts, strict=True)))
        queries, *others = graph.split(graph.linear(normalised[-1], *joined, int8=quantised), 3)
        if layer == depth - 1:  # Tokens that are not wanted serve only as keys and values.
            start, axis = (graph.constant(np.array([i]), np.int64) for i in (0, 1))
            wanted = start, graph.input("n_outputs", [1], np.int64), axis
            x, queries = graph.apply("Slice", x, *wanted), graph.apply("Slice", queries, *wanted)
        y = graph.fused("MultiHeadAttention", queries, *others, num_heads=n_heads)
        output = writing(at + "layer_scale1", *dense(at + "attention.output.dense"))
        x = graph.apply("Add", x, graph.linear(y, *output, int8=quantised))
        y = graph.linear(normalise(x), *reading(at + "norm2", *dense(at + "mlp.fc1")), int8=int8)
        output = writing(at + "layer_scale2", *dense(at + "mlp.fc2"))
        y = graph.fused("Gelu", y)
        if quantised and width > _SMALL_WIDTH:
            y = graph.linear_by_token(y, *output)
        else:
            y = graph.linear(y, *output, int8=quantised)
        x = graph.apply("Add", x, y)
        normalised.append(normalise(x))

    final = graph.linear(normalised[-1], *reading("layernorm", np.eye(width), np.zeros(width)))
    side = round((len(positions) - 1) ** 0.5)
    return {
        "graph": graph.serialise([*(normalised[layer] for layer in layers), final]),
        "positions": _rotate(positions[1:]).reshape(side, side, width).astype(np.float32),
    }


def _rotate(rows: np.ndarray) -> np.ndarray:
    """Centre and rotate each row. Its mean is the first coefficient of its cosine transform."""
    rotated = dct(rows, norm="ortho")
    rotated[..., 0] = 0
    return rotated


def _patch_projection(weights: Weights, files: ModelFiles) -> Affine:
    """From a patch's pixels in 0-255, by row, column and channel, to its token."""
    mean, std = map(np.array, files.normalisation)
    name = "embeddings.patch_embeddings.projection"
    kernel = weights(f"{name}.weight").transpose(2, 3, 1, 0) / std[:, None]
    offset = weights(f"{name}.bias") - mean @ kernel.sum(axis=(0, 1))
    return kernel.reshape(-1, len(offset)), offset
