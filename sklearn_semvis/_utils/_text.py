"""Users' text on a terminal."""

from typing import Any


def printable(text: Any) -> str:
    """The text with line breaks and terminal codes spelled out, so that it stays text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
