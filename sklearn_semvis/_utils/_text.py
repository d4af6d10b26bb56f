"""Text for people to read."""


def printable(text: object) -> str:
    """The text with line breaks and terminal codes spelled out, so that it stays text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 image" and "2,000 images"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
