"""A pool's files: written whole or not at all, named by content, and checked before use."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG
from typing import IO, Any, NamedTuple
from uuid import uuid4

RESTORE = "Restore it from a copy, or build the pool again in a new folder."

Writer = Callable[[IO[bytes]], object]
Stamp = tuple[int, ...]


class DamagedPoolError(OSError, ValueError):
    """A file of a pool is missing, or does not hold what the pool wrote."""


class StoredFile(NamedTuple):
    """A file that a manifest lists."""

    path: Path
    size: int
    sha256: str

    def stamp(self) -> Stamp:
        """What changes whenever the file is written or replaced."""
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            status = None
        if status is None or not S_ISREG(status.st_mode):  # Reading a pipe would never end.
            raise DamagedPoolError(
                f"The pool's file {self.path} is missing. {RESTORE} Under Dask, every worker "
                "must see the pool at this path."
            )
        if status.st_size != self.size:
            fault = "truncated" if status.st_size < self.size else "changed"
            raise DamagedPoolError(
                f"The pool's file {self.path} is {fault}: it has {status.st_size:,} bytes, not "
                f"{self.size:,}. {RESTORE}"
            )
        return status.st_mtime_ns, status.st_ctime_ns, status.st_ino

    def verify(self, trusted: Stamp = ()) -> Stamp:
        """Check the content, unless the file is untouched since it had the ``trusted`` stamp."""
        stamp = self.stamp()
        if stamp != trusted:
            _check_once(self, stamp)
        return stamp

    def check_content(self) -> None:
        if _sha256(self.path) != self.sha256:
            raise DamagedPoolError(
                f"The pool's file {self.path} has changed since it was written: its checksum "
                f"differs from the manifest's. {RESTORE}"
            )


@lru_cache(maxsize=2**14)
def _check_once(file: StoredFile, stamp: Stamp) -> None:
    file.check_content()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_digest(value: Any) -> str:
    """A short name for a JSON value."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _write_then_name(write: Writer, scratch: Path, name: Callable[[Path], Path]) -> Path:
    partial = scratch / f".{uuid4().hex}.partial"
    try:
        with partial.open("xb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        return partial.replace(name(partial))
    finally:
        with suppress(OSError):
            partial.unlink()


def write_json(path: Path, value: Any, *, scratch: Path | None = None) -> None:
    """Write ``path`` atomically, by way of a temporary file in ``scratch``."""
    content = json.dumps(value, indent=1).encode() + b"\n"
    _write_then_name(lambda file: file.write(content), scratch or path.parent, lambda _: path)


def store(root: Path, pattern: str, write: Writer, *, scratch: Path) -> dict[str, Any]:
    """Write a file under ``root``, with its checksum in ``pattern``; return its manifest entry."""
    entry: dict[str, Any] = {}

    def name(partial: Path) -> Path:
        sha256 = _sha256(partial)
        entry.update(file=pattern.format(sha256[:24]), size=partial.stat().st_size, sha256=sha256)
        target = root / entry["file"]
        # An equal file may belong to an open handle, which must not see it replaced.
        return partial if target.exists() and _sha256(target) == sha256 else target

    _write_then_name(write, scratch, name)
    return entry


def listed_file(root: Path, entry: dict[str, Any]) -> StoredFile:
    """The file of a manifest entry, which must lie inside ``root`` (a resolved path)."""
    path = Path(os.path.realpath(root / entry["file"]))
    if not path.is_relative_to(root):
        raise DamagedPoolError(
            f"The manifest in {root} lists {entry['file']!r}, which is outside the pool's folder. "
            "Do not use this pool: get it again from its source, or build it again."
        )
    return StoredFile(path, int(entry["size"]), str(entry["sha256"]))
