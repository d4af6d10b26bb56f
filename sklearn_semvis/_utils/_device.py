"""The choice of device for the estimators that run on PyTorch."""

from typing import Any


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
