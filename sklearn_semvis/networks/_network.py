"""A model, ready to describe images: where it runs, in what precision, and its loaded weights."""

from __future__ import annotations

import ctypes
import os
import platform
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np

from .._utils import (
    NETWORKS,
    Arrays,
    Cache,
    available_threads,
    check_choice,
    default_gpu,
    torch_device,
    unit_rows,
)
from ._dinov2 import dinov2
from ._eager import EagerEngine, EagerOperations
from ._files import ModelFiles, loading
from ._forward import Encoder, Family, Output, image_weights
from ._hub import cannot_load
from ._patches import Patches, Positions, View, pooling_weights, summarise
from ._siglip import siglip
from ._timm import timm_vit
from ._weights import Weights

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

    from ..images import ImageLike

Engine = Callable[[Sequence[Patches]], np.ndarray]

_FAMILIES = dinov2, timm_vit, siglip
_MAX_BYTES = 1.9e9  # An ONNX file is limited to 2 GiB.
_INT8_MACHINES = "x86_64", "amd64", "arm64", "aarch64"  # ONNX Runtime has quick kernels for these.
_LEAST_HALF_COSINE = 0.9995
_GPU_BATCH_SIZE, _CPU_BATCH_SIZE = 64, 8
_MANY_IMAGES, _MANY_THREADS = 512, 5  # Below these, worker processes do not pay.


def family_of(files: ModelFiles) -> Family | None:
    """The description of a model, or None if `Network` cannot run it."""

    def matches() -> list[Family]:
        with loading(files):
            found = [family for describe in _FAMILIES if (family := describe(files))]
        return [family for family in found if family.encoder.nbytes < _MAX_BYTES]

    if files.adapters or any(file.suffix != ".safetensors" for file in files.weights):
        return None
    return next(iter(NETWORKS.get(("family", files.key), matches)), None)


class Network:
    """From images to their ``output``. It is cheap to make, and threads may share it.

    ONNX Runtime runs it on the CPU, and PyTorch on a named ``device`` or a GPU. The weights are
    loaded at first use, and once in each process.

    Attributes
    ----------
    precision
        As it was given. By default, float16 on a GPU where that agrees with float32; int8 for
        layers on ONNX Runtime; and otherwise float32.
    key
        All that the rows depend on, besides the images.
    """

    def __init__(
        self,
        files: ModelFiles,
        output: Output,
        *,
        n_patches: int = 0,
        skip_ground: bool = False,
        device: str | None = None,
        precision: str | None = None,
        batch_size: int | None = None,
    ) -> None:
        check_choice(precision, "precision", (None, "int8", "float16", "float32"))
        if (family := family_of(files)) is None:
            raise cannot_load(
                files.name,
                "it is no DINOv2, SigLIP or timm ViT of the usual kind, in safetensors and under "
                "2 GB. EmbeddingTransformer runs such models",
            )
        self.files, self.family, self.output = files, family, output
        self._n_threads = self._n_processes = 1
        square = family.preprocessing if output == "pooled" else family.whole_image
        if square:  # A fixed square ignores these two, so they must not change the key.
            n_patches, skip_ground = 0, False
        self.view = View(family.patch_size, square, n_patches, output, skip_ground)

        if precision == "int8":
            _check_int8(device)
            self.device = None
        else:
            self.device = default_gpu() if device is None else torch_device(device)
        self._is_on_gpu = self.device not in (None, "cpu")
        self.precision = precision or self._default_precision()
        usual = _GPU_BATCH_SIZE if self._is_on_gpu else _CPU_BATCH_SIZE
        self.batch_size = (batch_size or usual) if self.device else 1
        self.key = files.key, self.view, self.precision, str(self.device).partition(":")[0]

    def expect(self, n_images: int, n_threads: int) -> None:
        """Choose how to use the cores, for a caller that spreads batches over ``n_threads``."""
        if n_images == 1:  # With more, a thread for each is faster than sharing each product.
            self._n_threads = min(n_threads, available_threads())
        if self._is_on_gpu:
            self.batch_size = min(self.batch_size, -(-n_images // n_threads))
            if n_images >= _MANY_IMAGES and n_threads >= _MANY_THREADS:
                self._n_processes = min(n_threads, os.cpu_count() or 1)

    def describe(self, images: Sequence[ImageLike]) -> np.ndarray:
        """One float32 row for each of up to ``batch_size`` images."""
        if self._n_processes > 1:
            from ._feed import cut_on_a_worker

            batch = cut_on_a_worker(self.view, images, self._n_processes)
        else:
            batch = [self.view.cut(image) for image in images]
        blocks = self.load()(batch)
        if not np.isfinite(blocks).all():
            raise ValueError(
                f"{self.files.name!r} gave NaN or infinity in {self.precision}. Pass "
                "precision='float32', and if that fails too, its weights are damaged."
            )
        if self.output == "pooled":
            return blocks[:, 0]
        units = unit_rows(blocks)
        if self.family.is_classifier:  # Its logits depend on the length of its output.
            units[:, 0] = blocks[:, 0] / self.family.encoder.width**0.5
        colours = unit_rows(np.array([patches.colours for patches in batch]))
        return np.hstack([units.reshape(len(batch), -1), colours])

    def tokens(self, image: ImageLike) -> np.ndarray:
        """For the output "tokens": an array of (rows, columns, width), without any class token."""
        patches = self.view.cut(image)
        tokens = self.load()([patches])[0, -len(patches.pixels) :]
        return tokens.reshape(*patches.grids[0][:2], -1)

    def load(self, precision: str | None = None) -> Engine:
        precision, n_threads = precision or self.precision, self._n_threads
        if self.device is None and _onnxruntime():  # Half precision gains nothing on a CPU.
            key = "network", self.files.key, self.output, precision == "int8"
            return NETWORKS.get(
                # A forked child has none of its parent's threads, so it cannot use their session.
                (key, n_threads, n_threads > 1 and os.getpid()),
                lambda: _OnnxEngine(Cache().arrays(key, self._converted), n_threads),
            )
        eager = "eager", self.files.key, self.output, self.device, precision
        return NETWORKS.get(eager, lambda: self._eager_engine(precision))

    def _converted(self) -> Arrays:
        from ._onnx import convert  # Importing onnx is slow, and is needed once on each machine.

        with loading(self.files):
            weights = image_weights(self.files, self.family)
            return convert(weights, self.family, self.output, self.precision == "int8")

    def _eager_engine(self, precision: str) -> EagerEngine:
        with loading(self.files):
            weights = image_weights(self.files, self.family)
            ops = eager_operations(weights, self.family.encoder, self.device, precision)
            engine = EagerEngine(ops, self.family, self.output)
            engine([self.view.cut(np.eye(9))])  # The first run sends the weights to the device.
        return engine

    def _default_precision(self) -> str:
        if self._is_on_gpu:
            key = "half", self.files.key, self.output, self.device
            return "float16" if NETWORKS.get(key, self._half_agrees) else "float32"
        wants_int8 = self.device is None and self.output != "pooled"
        has_kernels = platform.machine().lower() in _INT8_MACHINES
        return "int8" if wants_int8 and has_kernels and _int8_is_right() else "float32"

    def _half_agrees(self) -> bool:
        """Whether float16 is as good as float32 on a line drawing and on a colourful pattern."""
        y, x, channel = np.ogrid[:224, :224, 1:4]
        images = 1 - np.eye(99), ((x * x + y * y) * channel // 64 % 256).astype(np.uint8)
        batch = [self.view.cut(image) for image in images]
        half, full = (unit_rows(self.load(each)(batch)[:, 0]) for each in ("float16", "float32"))
        return bool(np.all(np.sum(half * full, axis=1) > _LEAST_HALF_COSINE))


def eager_operations(
    weights: Weights, encoder: Encoder, device: str | None, precision: str
) -> EagerOperations:
    """PyTorch's operations on a device, or for None NumPy's."""
    if device is None:
        return EagerOperations(weights, encoder)
    from ._torch import TorchOperations

    return TorchOperations(weights, encoder, device, precision)


class _OnnxEngine:
    """Runs one image at a time: in int8, the images of a batch would share their scales."""

    def __init__(self, arrays: Arrays, n_threads: int) -> None:
        self._session = _open_session(arrays["graph"], n_threads)
        self._positions = Positions(arrays["positions"], np.asarray)
        self.nbytes = 2 * arrays["graph"].nbytes  # The session keeps the file beside the weights.

    def __call__(self, batch: Sequence[Patches]) -> np.ndarray:
        return np.vstack([self._run(patches) for patches in batch])

    def _run(self, patches: Patches) -> np.ndarray:
        pixels, places = patches.pixels[None].astype(np.float32), self._positions.of(patches.grids)
        outputs = self._session.run(None, {"patches": pixels, "places": places})
        return np.hstack(summarise(outputs, pooling_weights(patches.grids)[None]))


@cache
def _onnxruntime() -> ModuleType | None:
    """ONNX Runtime if it is installed, without the usage reports that its import would start."""
    if not (find_spec("onnxruntime") and find_spec("onnx")):
        return None
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # In case the user has imported it before us.
    return onnxruntime


def _open_session(graph: np.ndarray, n_threads: int) -> InferenceSession:
    runtime = _onnxruntime()
    assert runtime is not None
    options = runtime.SessionOptions()
    options.intra_op_num_threads = n_threads
    options.log_severity_level = 3  # Errors only.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle between runs.
    session = runtime.InferenceSession(graph.tobytes(), options, ["CPUExecutionProvider"])
    _SESSIONS.add(session)
    return session


def _keep_sessions() -> None:
    """Keep a forked child from closing sessions, which would wait for threads that it lacks."""
    for session in _SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


_SESSIONS: WeakSet[InferenceSession] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_sessions)


@cache
def _int8_is_right() -> bool:
    """Whether ONNX Runtime is installed, and its int8 products are right at their extremes."""
    matrix = np.resize([1.0, -1.0], (384, 384))  # Each column has one sign, to invite overflow.

    def graph() -> Arrays:
        from ._onnx import int8_product

        return int8_product(matrix)

    if not _onnxruntime():
        return False
    x = np.full((128, 384), 255, np.float32)
    (product,) = _open_session(Cache().arrays(("probe",), graph)["graph"], 1).run(None, {"x": x})
    return np.allclose(product, 255 * matrix.sum(axis=0), rtol=1e-4)


def _check_int8(device: str | None) -> None:
    if not _int8_is_right():
        raise ValueError(
            "This model runs in int8, which needs onnxruntime and onnx, and a processor on which "
            "their products are right. Install them, or fit it again with precision='float32'."
        )
    if str(device) not in ("None", "cpu"):
        warnings.warn(
            f"This model keeps to int8, so it runs on the CPU and not on {device!r}. To use that "
            "device, fit it again there.",
            stacklevel=2,
        )
