"""Text that people read or type."""

import re
import unicodedata


def printable(text: object) -> str:
    """The text with line breaks and terminal codes spelled out, so that it stays text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 image" and "2,000 images"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def spelling_key(name: str) -> str:
    """The same for each way to type a label. A lone letter keeps its case, and 007 its zeros."""
    text = " ".join(re.sub("[\u200b\u2060\ufeff]", "", unicodedata.normalize("NFC", name)).split())
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", text.casefold() if len(text) > 1 else text)
