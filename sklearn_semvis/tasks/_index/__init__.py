"""A stored, searchable collection of images. docs/index-format.md describes its files."""

from ._handle import Changes, ImageIndex, OutgrownModelWarning

__all__ = ["Changes", "ImageIndex", "OutgrownModelWarning"]
