"""Text and tables on a console that may lack some characters, and shows others at double width."""

import codecs
import io
import sys
import unicodedata
from collections.abc import Iterable, Sequence

from .._utils import printable

_SPELL_OUT = "semvis-spell-out"
_SKIPPED_SHOWN = 10


def spell_out_missing_characters() -> None:
    """Keep output from failing on what its encoding lacks, as Windows' cp1252 lacks χ and ρ."""
    codecs.register_error(_SPELL_OUT, _spelled_out)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_SPELL_OUT)


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    """A Greek letter by its name, and any other character by its code."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    _, is_greek, letter = unicodedata.name(character, "").partition("GREEK SMALL LETTER ")
    return letter.lower() if is_greek else ascii(character)[1:-1], error.start + 1


def _as_shown(text: str) -> str:
    """The text as standard output will write it."""
    if getattr(sys.stdout, "errors", None) != _SPELL_OUT:
        return text
    return text.encode(sys.stdout.encoding, _SPELL_OUT).decode(sys.stdout.encoding)


def _display_width(text: str) -> int:
    """The cells that text takes: two for a CJK character, and none for a combining mark."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in unicodedata.normalize("NFC", text)  # This joins decomposed Hangul.
        if unicodedata.category(character) not in ("Mn", "Me")
    )


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns aligned on the left, under a ruled header."""
    lines = [[_as_shown(printable(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(_display_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(_padded, line, widths)).rstrip() for line in lines)


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _display_width(cell))


def format_distance(value: float) -> str:
    """Four digits, without the rounding error in an image's distance from itself."""
    return f"{round(float(value), 6):z.4g}"


def format_skipped(reasons: Sequence[str], listing: str) -> list[str]:
    """Lines on the first few images that were skipped, and on the ``listing`` of any more."""
    more = [f"{listing} lists them all."] if len(reasons) > _SKIPPED_SHOWN else []
    return [f"  {line}" for line in [*reasons[:_SKIPPED_SHOWN], *more]]
