"""A stored, searchable collection of images. docs/index-format.md describes its files."""

from ._handle import ImageIndex, OutgrownModelWarning
from ._state import Hit
from ._update import Changes

__all__ = ["Changes", "Hit", "ImageIndex", "OutgrownModelWarning"]
