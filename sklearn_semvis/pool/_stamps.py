"""Checking a pool's files when it is opened, without hashing gigabytes every time.

As in git's index, a file is hashed again only when its times or inode have changed.
"""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._utils import parallel_map
from ._cache import cache_folders, writable_folder
from ._files import Stamp, StoredFile, write_json

STAMPS = "checked.json"
# A small file can be written twice within one tick of the file system's clock, so its times count
# only once they are old.
SMALL_FILE = 2**22
OLD_NS = 2 * 10**9


def _known(root: Path) -> set[tuple[Any, ...]]:
    known: set[tuple[Any, ...]] = set()
    for folder in cache_folders(root):
        with suppress(OSError, ValueError, TypeError):
            known.update(map(tuple, json.loads((folder / STAMPS).read_bytes())))
    return known


def remember_stamps(root: Path, stamps: dict[StoredFile, Stamp]) -> None:
    if sum(file.size for file in stamps) <= SMALL_FILE:
        return
    old = time.time_ns() - OLD_NS
    known = _known(root)
    sound = {
        (file.sha256, *stamp)
        for file, stamp in stamps.items()
        if file.size > SMALL_FILE or max(stamp[:2]) < old
    }
    if sound - known and (folder := writable_folder(cache_folders(root))):
        with suppress(OSError):
            write_json(folder / STAMPS, list(known | sound))


def verify_files(root: Path, files: list[StoredFile]) -> dict[StoredFile, Stamp]:
    """Raise unless each file holds what the manifest says, and return their stamps."""
    known = _known(root)
    stamps = {file: file.stamp() for file in files}
    doubtful = [file for file, stamp in stamps.items() if (file.sha256, *stamp) not in known]
    n_jobs = -1 if sum(file.size for file in doubtful) > 32 * SMALL_FILE else 1
    parallel_map(StoredFile.check_content, doubtful, n_jobs=n_jobs)
    remember_stamps(root, stamps)
    return stamps
