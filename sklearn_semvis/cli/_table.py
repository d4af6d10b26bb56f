"""Plain-text tables."""

from collections.abc import Iterable, Sequence

from .._utils import printable
from ._console import as_shown, display_width


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns aligned on the left, under a ruled header."""
    lines = [[as_shown(printable(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(display_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(_padded, line, widths)).rstrip() for line in lines)


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - display_width(cell))


def format_distance(value: float) -> str:
    """Four digits, without the rounding error in an image's distance from itself."""
    return f"{round(float(value), 6):z.4g}"
