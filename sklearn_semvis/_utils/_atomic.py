"""Writing a file whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from uuid import uuid4


@contextmanager
def written_file(folder: Path, write: Callable[[IO[bytes]], object]) -> Iterator[Path]:
    """A complete temporary file, flushed to disk. It is removed unless the caller renames it."""
    partial = folder / f".{uuid4().hex}.partial"
    try:
        with partial.open("xb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        yield partial
    finally:
        with suppress(OSError):
            partial.unlink()


def check_output_path(
    path: str | os.PathLike[str], what: str, suffixes: tuple[str, ...], inputs: Iterable[str] = ()
) -> None:
    """Fail if `write_output` would, or if it would replace an input or a file of another kind."""
    file = Path(path).expanduser()
    for read in map(os.path.expanduser, inputs):
        if file.is_file() and os.path.exists(read) and file.samefile(read):
            raise FileExistsError(f"The {what} would overwrite {read}. Choose another name.")
    if file.is_dir():
        example = file / (what + suffixes[0])
        raise IsADirectoryError(f"{file} is a folder. Name a file, such as {example}.")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {file}: there is no folder {file.parent}.")
    # A file is replaced by a new one from its own folder.
    places = [file] if file.exists() else []
    if file.is_file() or not file.exists():
        places.append(file.resolve().parent)
    if not all(os.access(place, os.W_OK) for place in places):
        raise PermissionError(f"Cannot write {file}: permission denied. Choose another place.")
    if file.is_file() and file.stat().st_size and file.suffix.lower() not in suffixes:
        raise FileExistsError(
            f"A {what} would overwrite {file}. Choose a name ending in {suffixes[0]}."
        )
    try:
        if file.is_file():  # On Windows, only opening a file shows that another program holds it.
            file.open("r+b").close()
    except PermissionError as error:
        raise PermissionError(f"{_in_use(file)} Close it, or choose another name.") from error


def write_output(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write a user's file, with text as UTF-8. An older one stays whole if that fails.

    A link is followed, and the older file's permissions are kept. A byte of a file name that is
    not UTF-8 is spelled out, as in JSON and on the console.
    """
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    file = Path(path).expanduser()
    if file.exists() and not file.is_file():  # A pipe or a device must not be replaced.
        file.write_bytes(data)
        return
    file = file.resolve()
    with written_file(file.parent, lambda opened: opened.write(data)) as partial:
        if file.exists():
            shutil.copymode(file, partial)
        try:
            partial.replace(file)
        except PermissionError as error:
            spare = partial.rename(file.with_stem(f"{file.stem}-{uuid4().hex[:6]}"))
            raise PermissionError(f"{_in_use(file)} The result is in {spare}.") from error


def _in_use(file: Path) -> str:
    return f"Cannot replace {file}: it may be open in another program, such as Excel."


def write_json(path: Path, value: object, *, scratch: Path | None = None) -> None:
    """Replace ``path`` atomically, by way of a temporary file in ``scratch`` or beside it."""
    content = json.dumps(value, indent=1).encode() + b"\n"
    with written_file(scratch or path.parent, lambda file: file.write(content)) as partial:
        partial.replace(path)
