"""The choice of device for the estimators that run on PyTorch."""

import shutil
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

from ._validation import import_extra


def resolve_device(torch: Any, device: str | None) -> Any:
    """The named device, or for None the GPU where there is one."""
    if device is None:
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:  # It varies by backend.
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"PyTorch cannot use device={device!r} ({reason}). Pass 'cpu', or None to take a GPU "
            "where there is one."
        ) from error


def torch_device(device: str) -> str | None:
    """The full name of a PyTorch device, or None for the CPU where PyTorch is not installed."""
    if str(device) == "cpu" and not find_spec("torch"):
        return None
    torch = import_extra("torch", extra="deep", needed_for=f"device={device!r}")
    return str(resolve_device(torch, device))


@cache
def default_gpu() -> str | None:
    """The GPU that PyTorch finds, if both are there."""
    # Importing PyTorch takes seconds, so it is asked only where there may be a GPU.
    has_driver = sys.platform == "darwin" or shutil.which("nvidia-smi") or shutil.which("rocm-smi")
    if not (has_driver and find_spec("torch")):
        return None
    import torch

    device = resolve_device(torch, None)
    return None if device.type == "cpu" else torch_device(device.type)
