"""Progress bars, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

_pace: dict[str, Any] = {}


def progress_bar(items: Any, title: str, *, shown: bool, **options: Any) -> Any:
    """A tqdm bar that vanishes when it is done."""
    return tqdm(items, title, leave=False, disable=not shown, **(_pace | options))


@contextmanager
def paced_for_a_log() -> Iterator[None]:
    """Show only slow steps, and seldom: a file keeps every redrawing of a bar."""
    _pace.update(delay=3, mininterval=3)
    try:
        yield
    finally:
        _pace.clear()
