"""Checksums of files. As in git's index, a file is read again only once its status has changed."""

import hashlib
import os
import time
from functools import cache
from pathlib import Path

from ._memory import MemoryCache

# A file's absolute path, size, inode, and times of modification and of status change. The last
# moves on every write, even one that keeps the size and restores the modification time.
Stamp = tuple[str, int, int, int, int]

_CHECKSUMS = MemoryCache(64 * 2**20)
# Two writes within one tick of a file system's clock leave the same times. FAT ticks every 2 s.
_TICK_NS, _COARSE_TICK_NS = 20 * 10**6, 2 * 10**9


def file_stamp(path: str | os.PathLike[str]) -> Stamp:
    status = os.stat(path)
    times = status.st_mtime_ns, status.st_ctime_ns
    return os.path.abspath(path), status.st_size, status.st_ino, *times


def is_settled(stamp: Stamp) -> bool:
    """Whether the file is old enough that another write is sure to change its stamp."""
    changed = max(stamp[3:])
    return abs(time.time_ns() - changed) > (_TICK_NS if changed % 10**9 else _COARSE_TICK_NS)


def file_checksum(path: str | os.PathLike[str]) -> str:
    """The SHA-256 of a file's content, in hexadecimal."""
    stamp = file_stamp(path)
    checksum = _CHECKSUMS.find(stamp)
    if checksum is None:
        settled, digest = is_settled(stamp), hashlib.sha256()
        with open(path, "rb", buffering=0) as file:
            while block := file.read(min(stamp[1] + 1, 2**18)):
                digest.update(block)
        checksum = digest.hexdigest()
        if settled:
            remember_checksum(stamp, checksum)
    return checksum


def remember_checksum(stamp: Stamp, checksum: str) -> None:
    """Spare the reading of a file whose checksum is known from elsewhere."""
    _CHECKSUMS.keep(stamp, checksum)


@cache
def source_checksum() -> str:
    """A checksum of this package's code, so that nothing cached outlives an upgrade or an edit."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()
