"""The cache: results by content key, in memory and in a folder that processes share.

An entry on disk is a folder, with arrays or with an SQLite table of rows. Whatever is read from it
is checked against a checksum. Past the size limit, the least recently used entries go.
"""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain
from mmap import mmap
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

import numpy as np
from platformdirs import user_cache_path

from ._arrays import read_only
from ._keys import (
    Stamp,
    content_key,
    file_stamp,
    is_past_tick,
    is_settled,
    known_checksum,
    open_regular,
    remember_checksum,
    source_checksum,
)
from ._parallel import without_subtasks

if sys.platform != "win32":
    import fcntl

Value = TypeVar("Value")
Arrays = dict[str, np.ndarray]
# What kind of result it is, then whatever else it depends on: plain values and content keys.
Key = tuple[Any, ...]

DEFAULT_LIMIT_GB = 10
_MAX_ENTRIES = 2000  # Every write lists the entries, so their number is bounded too.
_SLOW_TO_HASH_BYTES = 2**22
_LISTING, _PIN = "arrays.json", "pinned"
_ENTRY_NAME = re.compile(r"[a-z-]+-[0-9a-f]{8}-[0-9a-f]{24}")
_IN_USE: WeakKeyDictionary[object, Path] = WeakKeyDictionary()

MEMORY_LIMIT = 256 * 2**20
_ENTRY_OVERHEAD = 400  # The key, the array header and the dictionary's slot.
_MAP_BYTES = 2**21  # A memory map holds a file descriptor, so it counts as if it were this large.
_MEMORIES: "WeakSet[MemoryCache]" = WeakSet()

_WRITES_ROWS = ContextVar("writes_rows", default=True)
_USING_SQLITE = threading.Lock()
_SELECT = "SELECT key, CAST(record AS BLOB) FROM rows WHERE key IN ({})"
_ROWS_AT_ONCE = 256  # Older versions of SQLite allow a statement 999 values.
_MARK_BYTES = 7  # No row's record has an odd length.
_MAX_WAIT_SECONDS = 60  # A suspended process keeps its locks, and must not stop the others.
_NOT_DAMAGE = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN


def cache_home() -> Path:
    """The folder named by ``SEMVIS_CACHE``, or else the user's cache folder."""
    return Path(os.environ.get("SEMVIS_CACHE") or user_cache_path("sklearn-semvis"))


def cache_limit() -> int:
    """The most bytes that a cache folder keeps, from ``SEMVIS_CACHE_GB``."""
    given = os.environ.get("SEMVIS_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d*\.?\d+", given):
        raise ValueError(f"SEMVIS_CACHE_GB must be a number of gigabytes, not {given!r}.")
    return int(float(given) * 10**9)


class MemoryCache:
    """Values by key. The least recently used are dropped when ``max_bytes`` is passed."""

    def __init__(self, max_bytes: int = MEMORY_LIMIT) -> None:
        self.max_bytes = max_bytes
        self._lock = threading.Lock()
        _MEMORIES.add(self)
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._n_bytes = 0
        self._computing: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def find(self, key: Hashable) -> Any:
        """The value under ``key``, or None."""
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def keep(self, key: Hashable, value: object) -> None:
        """Store a value. The newest one stays even if it is over the limit by itself."""
        size = _size(value) + _ENTRY_OVERHEAD
        with self._lock:
            self._n_bytes += size - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size
            while self._n_bytes > self.max_bytes and len(self._entries) > 1:
                self._n_bytes -= self._entries.popitem(last=False)[1][1]

    def get(
        self,
        key: Hashable,
        compute: Callable[[], Value],
        is_valid: Callable[[Value], bool] = lambda _: True,
    ) -> Value:
        """The value under ``key``, computed once however many threads ask for it."""
        with self._lock:
            computing = self._computing.setdefault(key, threading.RLock())
        with computing:
            value = self.find(key)
            if value is None or not is_valid(value):
                with without_subtasks():
                    value = compute()
                self.keep(key, value)
            return value

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._n_bytes = 0


MEMORY = MemoryCache()
# Loaded networks have a limit of their own, since one can be larger than all other results.
NETWORKS = MemoryCache(2 * 2**30)


def _size(value: object) -> int:
    """The bytes of the arrays in a value. Any other object may give its own as ``nbytes``."""
    if isinstance(value, dict):
        return _size(tuple(value.values()))
    if isinstance(value, tuple):
        return sum(map(_size, value))
    return getattr(value, "nbytes", 0) if memory_map(value) is None else _MAP_BYTES


def memory_map(value: object) -> Any:
    """The `numpy.memmap` of the file that an array views, or None."""
    while isinstance(value, np.ndarray) and not isinstance(value.base, mmap):
        value = value.base
    return value if isinstance(value, np.memmap) else None


@dataclass(frozen=True, eq=False)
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

    scope: str = ""
    beside: Path | None = None
    allowance: int = 0
    memory: MemoryCache | None = None

    @property
    def folders(self) -> list[Path]:
        """Where entries are looked for. The first that can be written to takes new ones."""
        if self.memory is not None:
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

        memory, place = self.memory or MEMORY, (self.beside, self.scope, key)
        return dict(memory.get(place, load_or_compute, _Stored.is_intact).arrays)

    def find(self, key: Key, load: Callable[[Path], Value | None]) -> Value | None:
        """What ``load`` makes of the entry's folder. It returns None if that is absent or bad."""
        for folder in self.folders:
            if (found := load(path := folder / self._name(key))) is not None:
                _touch(path)
                return found
        return None

    @contextmanager
    def writing(self, key: Key) -> Iterator[Path | None]:
        """Lock an entry and give the path for its folder, or None if nothing can be written."""
        from filelock import FileLock

        folder = next(filter(_is_usable, self.folders), None)
        if folder is None:
            yield None
            return
        path = folder / self._name(key)
        with FileLock(f"{path}.lock"), without_subtasks():
            if path.is_symlink():
                path.unlink()
            yield path
            _touch(path)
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


class RowCache:
    """One job's rows by content key: in memory, and with ``on_disk`` in a table too.

    Cross-validation regroups the same images, so rows are kept by image and not by batch. A failure
    of the table only means that rows are computed again. Close it after use.
    """

    def __init__(self, job: Key, *, on_disk: bool) -> None:
        self._job, self._memory = job, MemoryCache() if None in job else MEMORY
        # One job takes at most half of the cache, so that it does not evict everything else.
        self._max_bytes = cache_limit() // 2 if on_disk and None not in job else 0
        self._writes = bool(self._max_bytes) and _WRITES_ROWS.get()
        self._table: sqlite3.Connection | None = None

    def find(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        """The rows of those keys that have an intact one."""
        rows = {key: self._memory.find((self._job, key)) for key in keys}
        for key, record in self._records(k for k in rows if rows[k] is None):
            if record and key in rows and record[:4] == _crc(key, memoryview(record)[4:]):
                rows[key] = np.frombuffer(record, "<f4", offset=4)
                self._memory.keep((self._job, key), rows[key])
        return {key: row for key, row in rows.items() if row is not None}

    @contextmanager
    def claim(self, keys: Collection[bytes]) -> Iterator[set[bytes]]:
        """Mark these rows as being computed, and give the keys that another worker has taken.

        The mark names a lock, which is held until the block ends or the process dies.
        """
        if not (keys and self._writes and self._table):
            yield set()
            return
        with self._locked(mark := os.urandom(_MARK_BYTES)), without_subtasks():
            self._execute("INSERT OR IGNORE INTO rows VALUES {}", [(key, mark) for key in keys])
            yield {key for key, held in self._records(keys) if held != mark}

    def wait_for(self, keys: Iterable[bytes]) -> None:
        """Wait until the workers that claimed these rows have finished, failed or died."""
        for mark in {held for _, held in self._records(keys) if held and len(held) == _MARK_BYTES}:
            with self._locked(mark) as is_free:
                if not is_free:
                    return

    def keep(self, rows: Mapping[bytes, np.ndarray]) -> None:
        for key, row in rows.items():
            self._memory.keep((self._job, key), row.copy())  # A view would keep its whole batch.
        if self._writes:
            contents = ((key, row.astype("<f4").tobytes()) for key, row in rows.items())
            records = [(key, _crc(key, row) + row) for key, row in contents]
            self._execute("REPLACE INTO rows VALUES {}", records)

    def close(self) -> None:
        if self._table:
            with _USING_SQLITE:
                self._table.close()
            # Trimming lists the whole cache, which is too slow to follow every single row.
            step = self._max_bytes // 64 + 1
            if self._writes and _file_size(self._file) // step != self._first_size // step:
                _trim(self._file.parents[1], cache_limit(), newest=self._file.parent)

    @contextmanager
    def _locked(self, mark: bytes) -> Iterator[bool]:
        """Hold a mark's lock if it can be had, and say whether it could."""
        from filelock import FileLock

        lock = FileLock(path := self._file.with_name(f"{mark.hex()}.lock"))
        with suppress(OSError):  # A timeout is one too.
            lock.acquire(_MAX_WAIT_SECONDS)
        try:
            yield lock.is_locked
        finally:
            with suppress(OSError):
                lock.release()
                path.unlink()  # No mark is used twice.

    def _records(self, keys: Iterable[bytes]) -> list[tuple[bytes, bytes]]:
        """Those keys that are in the table, each with its row's record or a worker's mark."""
        return self._execute(_SELECT, [(key,) for key in keys])

    def _execute(
        self, statement: str, rows: Sequence[tuple[bytes, ...]]
    ) -> list[tuple[bytes, bytes]]:
        """Run a statement on many rows at once. ``executemany`` waits for the GIL after each."""
        found: list[tuple[bytes, bytes]] = []
        for start in range(0, len(rows) if self._max_bytes else 0, _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            places = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
            with _USING_SQLITE:
                try:
                    if self._max_bytes and (table := self._table or self._open()):
                        found += table.execute(statement.format(places), [*chain(*part)])
                except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
                    self._recover(error)
        return found

    def _open(self) -> sqlite3.Connection | None:
        [folder] = (cache := Cache()).folders
        self._file = folder / cache._name(self._job) / "rows.sqlite"
        self._first_size = _file_size(self._file)
        if not ((self._writes or self._first_size > 0) and _is_usable(self._file.parent)):
            self._max_bytes = 0
            return None
        if self._first_size > self._max_bytes:  # The limit has been lowered.
            self._file.unlink()
        _touch(self._file.parent)
        self._table = sqlite3.connect(self._file, isolation_level=None, check_same_thread=False)
        # No write-ahead log, which does not work on a network's file system. Nothing is flushed,
        # since the checksums find a torn write.
        self._table.executescript(
            "PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF; PRAGMA journal_mode = TRUNCATE;"
            f"PRAGMA page_size = 4096; PRAGMA max_page_count = {self._max_bytes // 4096 or 1};"
            "CREATE TABLE IF NOT EXISTS rows (key BLOB PRIMARY KEY, record BLOB)"
        )
        return self._table

    def _recover(self, error: Exception) -> None:
        """Make room in a full table, and start a damaged one anew. Otherwise go without it."""
        code = getattr(error, "sqlite_errorcode", 0)
        with suppress(OSError, sqlite3.Error):
            if self._table and code == sqlite3.SQLITE_FULL:
                # At random, so that each pass over too many images still finds some of them.
                self._table.execute("DELETE FROM rows WHERE random() % 8 = 0")
                return
            if self._table and code & 0xFF not in _NOT_DAMAGE:
                self._table.close()
                self._table = None
                if code != sqlite3.SQLITE_READONLY_DBMOVED:  # Or another process replaced it.
                    self._file.unlink(missing_ok=True)
                return
        self._max_bytes = 0


@contextmanager
def rows_in_memory_only() -> Iterator[None]:
    """Write no rows to the cache folder, for an index or a pool, which stores its own."""
    token = _WRITES_ROWS.set(False)
    try:
        yield
    finally:
        _WRITES_ROWS.reset(token)


def file_checksum(path: str | os.PathLike[str]) -> str:
    """The SHA-256, in hexadecimal, of a file that no one edits in place, such as a network's.

    A large file's is cached for other processes too. Such files are asked about too often to be
    read each time, so within a process their stamps are trusted even on Windows.
    """
    if checksum := known_checksum(file_stamp(path)):
        return checksum
    with open_regular(path) as file:
        stamp = file_stamp(path, file)
        is_old, key = is_past_tick(stamp), hashlib.sha256(ascii(stamp).encode()).digest()
        is_shared = stamp[1] > _SLOW_TO_HASH_BYTES and is_settled(stamp)
        with closing(RowCache(("checksums",), on_disk=is_shared)) as cache:
            if is_shared and (found := cache.find([key])):
                digest = found[key].astype(np.uint8).tobytes()
            else:
                digest = hashlib.file_digest(file, "sha256").digest()
                cache.keep({key: np.frombuffer(digest, np.uint8)} if is_shared else {})
    if is_old:
        remember_checksum(stamp, digest.hex())
    return digest.hex()


def _crc(key: bytes, row: bytes | memoryview) -> bytes:
    """A checksum of the row that covers its key too, so that no other key's row passes."""
    return zlib.crc32(row, zlib.crc32(key)).to_bytes(4)


def _file_size(file: Path) -> int:
    return os.path.getsize(file) if os.path.isfile(file) else -1


class CacheEntry(NamedTuple):
    path: Path
    n_bytes: int
    last_used: float
    pinned: bool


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
    from filelock import FileLock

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


def hold(path: Path, user: object) -> None:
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


def _is_usable(folder: Path) -> bool:
    """Whether files can be written and locked there, which some file systems do not allow."""
    with suppress(OSError):
        if not folder.is_symlink():  # A link in a pool from elsewhere must not steer our writes.
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder) as probe:
                if sys.platform != "win32":
                    fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def _touch(path: Path) -> None:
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
            _touch(self.path)
        try:  # A file that was written or replaced since is not the one that was checked.
            return all(file_stamp(file) == stamp for file, stamp in self.mapped.items())
        except OSError:
            return False


def _read_only(arrays: Arrays) -> Arrays:
    return {name: read_only(np.asarray(array)) for name, array in arrays.items()}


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


def _after_fork() -> None:
    """A thread that held a lock when the process forked does not exist in the child."""
    _USING_SQLITE.release()
    for cache in _MEMORIES:
        cache._lock, cache._computing = threading.Lock(), WeakValueDictionary()


if sys.platform != "win32":  # A fork waits for SQLite, whose own locks would stay held too.
    os.register_at_fork(
        before=_USING_SQLITE.acquire,
        after_in_parent=_USING_SQLITE.release,
        after_in_child=_after_fork,
    )
