"""Stored files: written whole or not at all, named by content, and checked before use."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from .._utils import (
    Arrays,
    Cache,
    file_checksum,
    file_stamp,
    parallel_map,
    remember_checksum,
    written_file,
)

RESTORE = "Restore it from a copy, or build it again in a new folder."
_LARGE_FILE = 2**20  # Smaller files are quick to read again, in each process that opens them.


class DamagedPoolError(OSError, ValueError):
    """A file of a pool or an index is missing, or does not hold what was written."""


class StoredFile(NamedTuple):
    """A file that a manifest lists."""

    path: Path
    size: int
    sha256: str

    def check_size(self) -> None:
        if not self.path.is_file():  # Reading a pipe would never end.
            raise DamagedPoolError(
                f"The stored file {self.path} is missing. {RESTORE} Under Dask, every worker "
                "must see it at this path."
            )
        if (size := self.path.stat().st_size) != self.size:
            fault = "truncated" if size < self.size else "changed"
            raise DamagedPoolError(
                f"The stored file {self.path} is {fault}: it has {size:,} bytes, not "
                f"{self.size:,}. {RESTORE}"
            )

    def verify(self) -> None:
        self.check_size()
        if file_checksum(self.path) != self.sha256:
            raise DamagedPoolError(
                f"The stored file {self.path} has changed since it was written: its checksum "
                f"differs from the manifest's. {RESTORE}"
            )


def verify_files(files: list[StoredFile], cache: Cache) -> None:
    """Check every file. The checksums of the large ones are cached for as long as none changes."""
    for file in files:
        file.check_size()
    if large := [file.path for file in files if file.size > _LARGE_FILE]:

        def read_all() -> Arrays:
            return {"sha256": np.array(parallel_map(file_checksum, large, n_jobs=-1))}

        stamps = tuple(map(file_stamp, large))
        checksums = cache.arrays(("checksums", stamps), read_all)["sha256"]
        for stamp, checksum in zip(stamps, checksums.tolist(), strict=True):
            remember_checksum(stamp, checksum)
    for file in files:
        file.verify()


def listed_file(root: Path, entry: dict[str, Any]) -> StoredFile:
    """The file of a manifest entry, which must lie inside ``root`` (a resolved path)."""
    if not entry["file"].isprintable():
        raise DamagedPoolError(f"The manifest in {root} lists {entry['file']!r}. {RESTORE}")
    path = Path(os.path.realpath(root / entry["file"]))
    if not path.is_relative_to(root):
        raise DamagedPoolError(
            f"The manifest in {root} lists {entry['file']!r}, which is outside its folder. "
            "Do not use it: get it again from its source, or build it again."
        )
    return StoredFile(path, int(entry["size"]), str(entry["sha256"]))


def write_file(
    root: Path, pattern: str, write: Callable[[IO[bytes]], object], *, scratch: Path
) -> dict[str, Any]:
    """Write a file under ``root``, with its checksum in ``pattern``; return its manifest entry."""
    with written_file(scratch, write) as partial:
        sha256, size = file_checksum(partial), partial.stat().st_size
        target = root / (name := pattern.format(sha256[:24]))
        # An equal file may belong to an open handle, which must not see it replaced.
        if not (target.exists() and file_checksum(target) == sha256):
            partial.replace(target)
    if size > _LARGE_FILE:
        remember_checksum(file_stamp(target), sha256)
    return {"file": name, "size": size, "sha256": sha256}
