"""Plain-text tables."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._utils import printable


def format_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Columns aligned on the left, under a ruled header."""
    lines = [[printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
