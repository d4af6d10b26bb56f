"""The labelled background images against which queries are searched."""

from ..images import list_archives
from ._files import DamagedPoolError
from ._handle import BackgroundPool

__all__ = ["BackgroundPool", "DamagedPoolError", "list_archives"]
