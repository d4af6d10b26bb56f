"""The part of the cache for rows that are slow to compute, such as a network's for each image.

Processes that want overlapping rows at the same time divide them, and each is computed once. The
rows of one job are one cache entry, split by key into buckets. A bucket has a lock, a file that
lists its keys, and a file with the row and checksum of each key at the same position.
"""

import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from ._cache import MEMORY, Cache, Key, cache_limit
from ._parallel import parallel_map, progress_bar

Compute = Callable[[list[int]], np.ndarray]

KEY_BYTES = 16
_N_BUCKETS = 128  # A process may hold every lock at once, and macOS allows it 256 open files.


def cached_rows(
    job: Key,
    keys: Sequence[bytes],
    n_features: int,
    compute: Compute,
    *,
    batch_size: int = 1,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> np.ndarray:
    """One float32 row for each of ``keys``, which are digests of ``KEY_BYTES`` bytes.

    ``compute`` takes up to ``batch_size`` positions in ``keys`` and gives their rows. It is called
    on ``n_jobs`` threads, for the rows that no process has stored under ``job``.
    """

    def from_disk(positions: list[int]) -> np.ndarray:
        rows = np.empty((len(positions), n_features), np.float32)
        store = _Store(job, n_features)

        def fill(batch: list[int], wait: bool) -> list[int]:
            """Fill in these rows, but for those that another worker has locked, and list those."""
            missing = [i for i in batch if not store.read(keys[positions[i]], rows[i])]
            with ExitStack() as locks:
                locked = store.lock({_bucket(keys[positions[i]]) for i in missing}, locks, wait)
                busy = [i for i in missing if _bucket(keys[positions[i]]) not in locked]
                # Another worker may have stored a row just before it released the lock.
                mine = sorted(set(missing).difference(busy))
                if new := [i for i in mine if not store.read(keys[positions[i]], rows[i])]:
                    rows[new] = compute([positions[i] for i in new])
                    for i in new:
                        store.write(keys[positions[i]], rows[i])
            bar.update(len(batch) - len(busy))
            return busy

        pending, wait = list(range(len(rows))), False
        with progress_bar(None, progress or "", shown=bool(progress), total=len(rows)) as bar:
            while pending:
                batches = [pending[i : i + batch_size] for i in range(0, len(pending), batch_size)]
                left = parallel_map(partial(fill, wait=wait), batches, n_jobs=n_jobs)
                busy = [i for batch in left for i in batch]
                pending, wait = busy, len(busy) == len(pending)  # Wait only if nothing was free.
        store.trim()
        return rows

    return MEMORY.rows(job, keys, from_disk)


def _bucket(key: bytes) -> int:
    return key[0] % _N_BUCKETS


class _Store:
    """One job's rows on disk. A failure to read or write only means that a row is not cached."""

    def __init__(self, job: Key, n_features: int) -> None:
        self._job, self._record_bytes = job, 4 * n_features + 4
        # One job takes at most half of the cache, so that it does not evict everything else.
        self._capacity = cache_limit() // (2 * _N_BUCKETS * (self._record_bytes + KEY_BYTES))
        self._has_grown = False
        self._folder: Path | None = None
        if self._capacity:
            self._folder = Cache().find(job, _if_writable) or self._create()

    def _create(self) -> Path | None:
        with suppress(OSError), Cache().writing(self._job) as folder:
            if folder:
                folder.mkdir(exist_ok=True)
            return folder
        return None

    def lock(self, buckets: set[int], locks: ExitStack, wait: bool) -> set[int]:
        """Lock these buckets, or without ``wait`` the free ones, and say which are now ours."""
        busy = set()
        for bucket in sorted(buckets) if self._folder else ():  # One order prevents deadlock.
            lock = FileLock(f"{self._folder}/{bucket}.lock", timeout=-1 if wait else 0)
            with suppress(OSError):
                try:
                    locks.enter_context(lock)
                except Timeout:
                    busy.add(bucket)
        return buckets - busy

    def read(self, key: bytes, out: np.ndarray) -> bool:
        """Copy the key's row into ``out`` if it is stored and intact. This needs no lock."""
        if self._folder is None:
            return False
        with suppress(OSError):
            slot, n_slots = self._find(key)
            if slot < n_slots:
                with open(self._folder / f"{_bucket(key)}.rows", "rb") as file:
                    file.seek(slot * self._record_bytes)
                    record = file.read(self._record_bytes)
                if record == _record(key, record[:-4]) and len(record) == self._record_bytes:
                    out[:] = np.frombuffer(record[:-4], "<f4")
                    return True
        return False

    def write(self, key: bytes, row: np.ndarray) -> None:
        """Store a row, with its bucket locked. In a full bucket it replaces one at random."""
        if self._folder is None:
            return
        with suppress(OSError):
            files = [self._folder / f"{_bucket(key)}.{kind}" for kind in ("rows", "keys")]
            for path in files:
                path.touch()
            slot = self._find(key)[0]
            if slot >= self._capacity:
                slot = int.from_bytes(key[1:]) % self._capacity
            contents = _record(key, row.astype("<f4").tobytes()), key
            for path, content in zip(files, contents, strict=True):
                with open(path, "r+b") as file:
                    file.seek(slot * len(content))
                    file.write(content)
            # Trimming lists the whole cache, which is too slow to follow every single row.
            self._has_grown |= _bucket(key) == 0

    def trim(self) -> None:
        """Evict other entries, if these rows have taken the cache past its limit."""
        if self._has_grown:
            self._create()

    def _find(self, key: bytes) -> tuple[int, int]:
        """The key's slot, or else the first free one, and the number of slots in use."""
        listed = Path(f"{self._folder}/{_bucket(key)}.keys").read_bytes()
        n_slots, start = len(listed) // KEY_BYTES, listed.find(key)
        return start // KEY_BYTES if start >= 0 else n_slots, n_slots


def _record(key: bytes, row: bytes) -> bytes:
    """The row with a checksum that covers its key too, so that no other key's row passes."""
    return row + zlib.crc32(row, zlib.crc32(key)).to_bytes(4)


def _if_writable(folder: Path) -> Path | None:
    return folder if os.access(folder, os.W_OK) else None
