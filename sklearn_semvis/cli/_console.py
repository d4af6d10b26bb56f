"""Text on a console that may lack some characters, and shows others at double width."""

import codecs
import io
import sys
import unicodedata

_SPELL_OUT = "semvis-spell-out"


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


def as_shown(text: str) -> str:
    """The text as standard output will write it."""
    if getattr(sys.stdout, "errors", None) != _SPELL_OUT:
        return text
    return text.encode(sys.stdout.encoding, _SPELL_OUT).decode(sys.stdout.encoding)


def display_width(text: str) -> int:
    """The cells that text takes: two for a CJK character, and none for a combining mark."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in unicodedata.normalize("NFC", text)  # This joins decomposed Hangul.
        if unicodedata.category(character) not in ("Mn", "Me")
    )
