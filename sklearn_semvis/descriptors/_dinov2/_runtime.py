"""ONNX Runtime with its usage reports off, and whether this processor should use int8."""

import os
import time
from functools import cache
from typing import Any

import numpy as np

from ..._utils import Arrays, Cache

_PROBE_SHAPE = 128, 384


def onnxruntime() -> Any:
    """The module. By default it reports usage to Microsoft, from the moment that it is imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # In case the user has imported it before us.
    return onnxruntime


def open_session(graph: np.ndarray, n_threads: int) -> Any:
    runtime = onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = n_threads
    options.log_severity_level = 3  # Errors only.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle between runs.
    return runtime.InferenceSession(graph.tobytes(), options, ["CPUExecutionProvider"])


@cache
def int8_is_usable() -> bool:
    """Whether a product in int8 is right here, even at its extremes, and faster than in float32."""
    graphs = Cache().arrays(("probe",), _probe_graphs)
    x = np.full(_PROBE_SHAPE, 255, np.float32)
    sessions = [open_session(graphs[name], 1) for name in ("int8", "float32")]
    # The best of several alternating runs, so that other work on the machine does not decide.
    seconds = np.min([[_seconds(session, x) for session in sessions] for _ in range(8)], axis=0)
    ours, exact = (session.run(None, {"x": x})[0] for session in sessions)
    return bool(np.allclose(ours, exact, rtol=1e-4) and seconds[0] < seconds[1])


def _probe_graphs() -> Arrays:
    from ._graph import Graph

    width = _PROBE_SHAPE[1]
    weight = np.resize([1.0, -1.0], (width, width))  # Each column has one sign, to invite overflow.
    graphs = {}
    for name in ("int8", "float32"):
        graph = Graph()
        x = graph.input("x", _PROBE_SHAPE)
        product = graph.linear(x, weight, np.zeros(width), int8=name == "int8")
        graphs[name] = graph.serialise([product])
    return graphs


def _seconds(session: Any, x: np.ndarray) -> float:
    start = time.perf_counter()
    session.run(None, {"x": x})
    return time.perf_counter() - start
