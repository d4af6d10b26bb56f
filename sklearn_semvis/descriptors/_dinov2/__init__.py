"""DINOv2 (Oquab et al., 2024) on ONNX Runtime, straight from its safetensors file."""

from ._network import Dinov2, cut_patches, unsupported
from ._runtime import int8_is_usable

__all__ = ["Dinov2", "cut_patches", "int8_is_usable", "unsupported"]
