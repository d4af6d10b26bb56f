"""The operations as an ONNX graph, with matrix products in float32 or in 8-bit integers.

A few channels of a transformer's tokens are far larger than the others, which would leave those
few levels in int8. So the graph holds its tokens in a rotated basis, which spreads such outliers
over all channels (Ashkboos et al., 2024). The rotation is folded into the weights.
"""

import re
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .._utils import Arrays
from ._forward import Family, Operations, Output, forward, rotate
from ._weights import Affine, Weights

# x86 processors without VNNI add two products of an 8-bit activation and a weight in 16 bits.
# With weights of 7 bits that sum cannot saturate, so every processor gets the same integers.
_MAX_WEIGHT = 63
_LARGEST_NEGATIVE_GELU = 0.17
_CONTRIB = "com.microsoft"  # The domain of ONNX Runtime's own fused operators.


def convert(weights: Weights, family: Family, output: Output, int8: bool) -> Arrays:
    """The ``graph``, and the square table of ``positions`` from which its second input is taken."""
    ops = _GraphOperations(weights, family, int8)
    width, n_pixels = weights["patches.weight"].shape
    inputs = ops.graph.input("patches", [1, "n", n_pixels]), ops.graph.input("places", ["n", width])
    return {
        "graph": ops.graph.serialise(forward(ops, family, output, *inputs)),
        "positions": rotate(weights["positions"]).astype(np.float32),
    }


def int8_product(matrix: np.ndarray) -> Arrays:
    """A ``graph`` that only multiplies its input ``x`` by this matrix."""
    graph, layer = _Graph(), Affine(matrix, np.zeros(matrix.shape[1]))
    product = graph.linear(graph.input("x", ["n", len(matrix)]), layer, int8=True)
    return {"graph": graph.serialise([product])}


class _Graph:
    """A graph under construction. Values are referred to by name."""

    def __init__(self) -> None:
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB, 1)]
        graph = helper.make_graph([], "network", [], [])
        self._model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        self._graph = self._model.graph

    def input(self, name: str, shape: Sequence[int | str]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def constant(self, value: np.ndarray | list[float], dtype: type = np.float32) -> str:
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def apply(self, operator: str, *inputs: str, **attributes: object) -> str:
        return self.apply_many(operator, inputs, 1, attributes)[0]

    def apply_many(
        self, operator: str, inputs: Sequence[str], n_outputs: int, attributes: dict
    ) -> list[str]:
        outputs = [f"{operator}{len(self._graph.node)}.{i}" for i in range(n_outputs)]
        self._graph.node.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def linear(self, x: str, layer: Affine, *, int8: bool = False) -> str:
        """In int8, ``x`` gets one scale a run, and each column of the matrix its own."""
        if not int8:
            product = self.apply("MatMul", x, self.constant(layer.matrix))
            return self.apply("Add", product, self.constant(layer.bias))
        scales = np.maximum(np.abs(layer.matrix).max(axis=0), 1e-30) / _MAX_WEIGHT
        codes = self.constant(np.rint(layer.matrix / scales), np.int8)
        inputs = x, codes, self.constant(scales), "", self.constant(layer.bias)  # No zero point.
        return self.apply("DynamicQuantizeMatMul", *inputs, domain=_CONTRIB)

    def linear_by_token(self, x: str, layer: Affine) -> str:
        """The same in int8 with a scale for each token, for an ``x`` that comes from a GELU."""
        largest = self.apply("ReduceMax", x, self.constant([-1], np.int64))
        scales = self.apply("Max", largest, self.constant([_LARGEST_NEGATIVE_GELU]))
        unbiased = Affine(layer.matrix, np.zeros_like(layer.bias))
        product = self.linear(self.apply("Div", x, scales), unbiased, int8=True)
        return self.apply("Add", self.apply("Mul", product, scales), self.constant(layer.bias))

    def serialise(self, outputs: Sequence[str]) -> np.ndarray:
        """The bytes of the ONNX file."""
        for name in map(self.apply, ["Identity"] * len(outputs), outputs):  # Two may be the same.
            self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return np.frombuffer(self._model.SerializeToString(), np.uint8)


class _GraphOperations(Operations[str]):
    def __init__(self, weights: Weights, family: Family, int8: bool) -> None:
        super().__init__(weights, family.encoder)
        self.graph, self._scales_by_token = _Graph(), family.scales_by_token
        self._float_layers = family.float_layers if int8 else ""  # That matches every layer.
        self._taps: dict[str, str] = {}

    def constant(self, name: str) -> str:
        return self.graph.constant(self.weights[name])

    def linear(self, x: str, layer: str) -> str:
        return self.graph.linear(x, self.weights.affine(layer))

    def normalise(self, x: str, layer: str) -> str:
        gain, bias = map(self.graph.constant, self.weights.affine(layer))
        return self.graph.apply("LayerNormalization", x, gain, bias, epsilon=self.encoder.epsilon)

    def add(self, x: str, y: str) -> str:
        return self.graph.apply("Add", x, y)

    def gelu(self, x: str) -> str:
        operator = "FastGelu" if self.encoder.tanh_gelu else "Gelu"
        return self.graph.apply(operator, x, domain=_CONTRIB)

    def split(self, x: str) -> list[str]:
        return self.graph.apply_many("Split", [x], 3, {"axis": -1, "num_outputs": 3})

    def attend(self, queries: str, keys: str, values: str, mask: str | None) -> str:
        inputs, n_heads = (queries, keys, values), self.encoder.n_heads  # One image needs no mask.
        return self.graph.apply("MultiHeadAttention", *inputs, num_heads=n_heads, domain=_CONTRIB)

    def first(self, x: str) -> str:
        return self.graph.apply("Gather", x, self.graph.constant([0], np.int64), axis=1)

    def embed(self, patches: str, positions: str) -> str:
        projection = Affine(*map(rotate, self.weights.affine("patches")))
        x = self.add(self.graph.linear(patches, projection), positions)
        if "class_token" not in self.weights:
            return x
        token = self.graph.constant(rotate(self.weights["class_token"]))
        return self.graph.apply("Concat", token, x, axis=1)

    def tap(self, x: str) -> str:
        # Tokens have zero mean here, so this is layer normalisation without its gain and bias.
        if x not in self._taps:
            ones = self.graph.constant(np.ones(self.encoder.width))
            self._taps[x] = self.graph.apply(
                "SimplifiedLayerNormalization", x, ones, axis=-1, epsilon=self.encoder.epsilon
            )
        return self._taps[x]

    def read(self, x: str, norm: str, layer: str | None = None) -> str:
        gain, shift = (part.astype(np.float64) for part in self.weights.affine(norm))
        identity = Affine(np.eye(len(gain)), np.zeros(len(gain)))
        matrix, bias = self.weights.affine(layer) if layer else identity
        folded = Affine(rotate(matrix.T * gain).T, bias + shift @ matrix)
        return self.graph.linear(self.tap(x), folded, int8=self._is_int8(layer))

    def write(self, x: str, y: str, layer: str) -> str:
        rotated, int8 = Affine(*map(rotate, self.weights.affine(layer))), self._is_int8(layer)
        if int8 and layer.endswith("fc2") and self._scales_by_token:
            return self.add(x, self.graph.linear_by_token(y, rotated))
        return self.add(x, self.graph.linear(y, rotated, int8=int8))

    def _is_int8(self, layer: str | None) -> bool:
        return layer is not None and not re.match(self._float_layers, layer)
