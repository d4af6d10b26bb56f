"""Writing an ONNX graph, with matrix products in float32 or in 8-bit integers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# x86 processors without VNNI add two products of an 8-bit activation and a weight in 16 bits.
# With weights of 7 bits that sum cannot saturate, so every processor gets the same integers.
MAX_WEIGHT = 63
_LARGEST_NEGATIVE_GELU = 0.17
_CONTRIB = "com.microsoft"  # The domain of ONNX Runtime's own fused operators.


class Graph:
    """A graph under construction. Values are referred to by name."""

    def __init__(self) -> None:
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB, 1)]
        graph = helper.make_graph([], "network", [], [])
        self._model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        self._graph = self._model.graph

    def input(self, name: str, shape: Sequence[int | str], dtype: Any = np.float32) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, value: np.ndarray, dtype: Any = np.float32) -> str:
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(value.astype(dtype), name))
        return name

    def apply(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self._add(operator, inputs, 1, attributes)[0]

    def fused(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.apply(operator, *inputs, domain=_CONTRIB, **attributes)

    def split(self, x: str, n_parts: int) -> list[str]:
        return self._add("Split", [x], n_parts, {"axis": -1, "num_outputs": n_parts})

    def linear(self, x: str, weight: np.ndarray, bias: np.ndarray, *, int8: bool = False) -> str:
        """``x @ weight + bias``. In int8, ``x`` gets one scale a run, and each column its own."""
        if not int8:
            product = self.apply("MatMul", x, self.constant(weight))
            return self.apply("Add", product, self.constant(bias))
        scales = np.maximum(np.abs(weight).max(axis=0), 1e-30) / MAX_WEIGHT
        codes = self.constant(np.rint(weight / scales), np.int8)
        inputs = x, codes, self.constant(scales), "", self.constant(bias)  # No zero point.
        return self.fused("DynamicQuantizeMatMul", *inputs)

    def linear_by_token(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """The same in int8 with a scale for each token, for an ``x`` that comes from a GELU."""
        largest = self.apply("ReduceMax", x, self.constant(np.array([-1]), np.int64))
        scales = self.apply("Max", largest, self.constant(np.array(_LARGEST_NEGATIVE_GELU)))
        product = self.linear(self.apply("Div", x, scales), weight, np.zeros_like(bias), int8=True)
        return self.apply("Add", self.apply("Mul", product, scales), self.constant(bias))

    def serialise(self, outputs: Sequence[str]) -> np.ndarray:
        """The bytes of the ONNX file."""
        for name in outputs:
            self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return np.frombuffer(self._model.SerializeToString(), np.uint8)

    def _add(
        self, operator: str, inputs: Sequence[str], n_outputs: int, attributes: dict[str, Any]
    ) -> list[str]:
        outputs = [f"{operator}{len(self._graph.node)}.{i}" for i in range(n_outputs)]
        self._graph.node.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs
