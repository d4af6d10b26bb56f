"""The cache: results by content key, in memory and in a folder that processes share.

An entry on disk is a folder. One process at a time writes it, and its files are checked against
their checksums when they are read. Past the size limit, the least recently used entries go.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from ._checksums import Stamp, file_checksum, file_stamp, source_checksum
from ._keys import content_key
from ._memory import MEMORY, MemoryCache, without_subtasks

Arrays = dict[str, np.ndarray]
# What kind of result it is, then whatever else it depends on: plain values and content keys.
Key = tuple[Any, ...]

DEFAULT_LIMIT_GB = 10
_MAX_ENTRIES = 2000  # Every write lists the entries, so their number is bounded too.
_LISTING, _PIN = "arrays.json", "pinned"
_ENTRY_NAME = re.compile(r"[a-z-]+-[0-9a-f]{8}-[0-9a-f]{24}")
_IN_USE: WeakKeyDictionary[Any, Path] = WeakKeyDictionary()


def cache_home() -> Path:
    """The folder named by ``SEMVIS_CACHE``, or else the user's cache folder."""
    return Path(os.environ.get("SEMVIS_CACHE") or user_cache_path("sklearn-semvis"))


def cache_limit() -> int:
    """The most bytes that a cache folder keeps, from ``SEMVIS_CACHE_GB``."""
    given = os.environ.get("SEMVIS_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d*\.?\d+", given):
        raise ValueError(f"SEMVIS_CACHE_GB must be a number of gigabytes, not {given!r}.")
    return int(float(given) * 10**9)


class CacheEntry(NamedTuple):
    path: Path
    n_bytes: int
    last_used: float
    pinned: bool


class Cache:
    """Results that can be computed again.

    Parameters
    ----------
    scope : str
        What all of these results derive from, such as a pool's fingerprint.
    beside : Path or None
        A pool's folder. Its ``cache`` subfolder is used ahead of the user's cache folder, so that
        machines which share the pool share the results too.
    allowance : int
        Bytes that ``beside`` may hold on top of the limit.
    memory : MemoryCache or None
        If given, results are kept there alone, and nothing is written to disk.
    """

    def __init__(
        self,
        scope: str = "",
        beside: Path | None = None,
        allowance: int = 0,
        memory: MemoryCache | None = None,
    ) -> None:
        self.scope, self.beside, self.allowance, self._memory = scope, beside, allowance, memory

    def scoped(self, scope: str) -> "Cache":
        """The cache of other results in the same place."""
        return Cache(scope, self.beside, self.allowance, self._memory)

    @property
    def folders(self) -> list[Path]:
        """Where entries are looked for. The first that can be written to takes new ones."""
        if self._memory is not None:
            return []
        # Writing beside a pool that was moved away would bring its folder back.
        own = [self.beside / "cache"] if self.beside and self.beside.is_dir() else []
        return [*own, cache_home().resolve() / "results"]

    def arrays(self, key: Key, compute: Callable[[], Arrays]) -> Arrays:
        """The read-only arrays of ``compute()``. A key that holds None is never cached."""
        if None in key:
            return compute()

        def load_or_compute() -> _Stored:
            if stored := self.find(key, _load):
                return stored
            with self.writing(key) as path:
                if path and (stored := _load(path)):  # Another process was quicker.
                    return stored
                arrays = compute()
                return (path and _save(path, arrays)) or _Stored(_read_only(arrays), None, {})

        memory, place = self._memory or MEMORY, (self.beside, self.scope, key)
        return dict(memory.get(place, load_or_compute, _Stored.is_intact).arrays)

    def find(self, key: Key, load: Callable[[Path], Any]) -> Any:
        """What ``load`` makes of the entry's folder. It returns None if that is absent or bad."""
        for folder in self.folders:
            if (found := load(path := folder / self._name(key))) is not None:
                touch(path)
                return found
        return None

    @contextmanager
    def writing(self, key: Key) -> Iterator[Path | None]:
        """Lock an entry and give the path for its folder, or None if nothing can be written."""
        folder = next(filter(_is_writable, self.folders), None)
        if folder is None:
            yield None
            return
        path = folder / self._name(key)
        with FileLock(f"{path}.lock"), without_subtasks():
            if path.is_symlink():
                path.unlink()
            yield path
            touch(path)
            limit = cache_limit() + (self.allowance if folder.parent == self.beside else 0)
            _trim(folder, limit, newest=path)

    def entries(self, kind: str = "*") -> list[Path]:
        """The folders of this scope's entries, or of those of one kind."""
        pattern = f"{kind}-{self._prefix}-*/"
        return [path for folder in self.folders for path in folder.glob(pattern)]

    @property
    def _prefix(self) -> str:
        return str(content_key(self.scope, source_checksum()))[:8]

    def _name(self, key: Key) -> str:
        kind = re.sub("[^a-z]+", "-", key[0].lower())[:20] or "result"
        return f"{kind}-{self._prefix}-{str(content_key(self.scope, key))[:24]}"


def list_entries(folder: Path) -> list[CacheEntry]:
    """The entries of a cache folder, least recently used first. Other files are not ours."""
    entries = []
    for path in folder.glob("*/"):
        with suppress(OSError):  # Another process may be removing it.
            if _ENTRY_NAME.fullmatch(path.name) and not path.is_symlink():
                n_bytes = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
                pinned = (path / _PIN).exists()
                entries.append(CacheEntry(path, n_bytes, path.stat().st_mtime, pinned))
    return sorted(entries, key=lambda entry: entry.last_used)


def evict(path: Path, *, even_if_pinned: bool = False) -> bool:
    """Remove an entry, unless it is pinned, in use here or being written. Says whether it did."""
    if not even_if_pinned and ((path / _PIN).exists() or path in list(_IN_USE.values())):
        return False
    with suppress(OSError), FileLock(f"{path}.lock", timeout=0):
        shutil.rmtree(path)
        Path(f"{path}.lock").unlink(missing_ok=True)
    return not path.exists()


def pin(path: Path) -> None:
    """Exempt an entry from eviction, because a saved model needs it."""
    with suppress(OSError):
        (path / _PIN).touch()


def hold(path: Path, user: Any) -> None:
    """Keep this process from evicting an entry for as long as ``user`` lives."""
    _IN_USE[user] = path


def _trim(folder: Path, limit: int, newest: Path) -> None:
    entries = [entry for entry in list_entries(folder) if not entry.pinned]
    n_bytes, count = sum(entry.n_bytes for entry in entries), len(entries)
    for entry in entries:
        if n_bytes <= limit and count <= _MAX_ENTRIES:
            return
        if entry.path != newest and evict(entry.path):
            n_bytes, count = n_bytes - entry.n_bytes, count - 1


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        if not folder.is_symlink():  # A link in a pool from elsewhere must not steer our writes.
            folder.mkdir(parents=True, exist_ok=True)
            return os.access(folder, os.W_OK)
    return False


def touch(path: Path) -> None:
    """Mark an entry as just used."""
    with suppress(OSError):
        os.utime(path)


class _Stored(NamedTuple):
    """Cached arrays, their entry, and the stamps of those files that are memory-mapped."""

    arrays: Arrays
    path: Path | None
    mapped: dict[Path, Stamp]

    def is_intact(self) -> bool:
        if self.path:
            touch(self.path)
        try:  # A file that was written or replaced since is not the one that was checked.
            return all(file_stamp(file) == stamp for file, stamp in self.mapped.items())
        except OSError:
            return False


def _read_only(arrays: Arrays) -> Arrays:
    views = {name: np.asarray(array).view() for name, array in arrays.items()}
    for view in views.values():
        view.flags.writeable = False
    return views


def _files(path: Path, names: Sequence[str]) -> list[Path]:
    return [path / f"{number}.npy" for number in range(len(names))]


def _save(path: Path, arrays: Arrays) -> _Stored | None:
    """None if the disk is full. The checksum finds a torn write, so nothing is flushed."""
    names = list(arrays)
    shutil.rmtree(path, ignore_errors=True)
    try:
        path.mkdir()
        for file, array in zip(_files(path, names), arrays.values(), strict=True):
            np.save(file, array, allow_pickle=False)
        checksum = content_key(names, list(map(file_checksum, _files(path, names))))
        (path / _LISTING).write_text(json.dumps({"names": names, "checksum": checksum}))
    except OSError:
        shutil.rmtree(path, ignore_errors=True)
    return _load(path)


def _load(path: Path) -> _Stored | None:
    """None if the entry is absent or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError, EOFError):
        listing = json.loads((path / _LISTING).read_bytes())
        checksums = {file: file_checksum(file) for file in _files(path, listing["names"])}
        if listing["checksum"] != content_key(listing["names"], list(checksums.values())):
            return None
        # A small array is not worth a file descriptor.
        mapped = {file: file_stamp(file) for file in checksums if file.stat().st_size > 2**16}
        arrays = (np.load(file, "r" if file in mapped else None) for file in checksums)
        named = dict(zip(listing["names"], arrays, strict=True))
        return _Stored(_read_only(named), path, mapped)
    return None
