"""The part of the cache that lives in this process's memory."""

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from mmap import mmap
from typing import Any, TypeVar
from weakref import WeakSet, WeakValueDictionary

import numpy as np
from joblib import parallel_config

Value = TypeVar("Value")

MEMORY_LIMIT = 256 * 2**20
_ENTRY_OVERHEAD = 400  # The key, the array header and the dictionary's slot.
_MAP_BYTES = 2**21  # A memory map holds a file descriptor, so it counts as if it were this large.


class MemoryCache:
    """Values by key. The least recently used are dropped when ``max_bytes`` is passed."""

    def __init__(self, max_bytes: int = MEMORY_LIMIT) -> None:
        self.max_bytes = max_bytes
        self._lock = threading.Lock()
        _INSTANCES.add(self)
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

    def keep(self, key: Hashable, value: Any) -> None:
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

    def rows(
        self, job: Hashable, keys: Sequence[Hashable], compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """One row for each key. ``compute`` gets the positions of the keys that are new to ``job``.

        Cross-validation regroups the same images, so results are kept by image and not by batch.
        """
        found = {key: self.find((job, key)) for key in keys}
        missing = {key: position for position, key in enumerate(keys) if found[key] is None}
        if missing:
            for key, row in zip(missing, compute(list(missing.values())), strict=True):
                found[key] = row
                self.keep((job, key), row.copy())  # A view would keep its whole batch alive.
        return np.stack([found[key] for key in keys])

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._n_bytes = 0


def _unlock_all() -> None:
    """A thread that held a lock when the process forked does not exist in the child."""
    for cache in _INSTANCES:
        cache._lock, cache._computing = threading.Lock(), WeakValueDictionary()


_INSTANCES: WeakSet[MemoryCache] = WeakSet()
MEMORY = MemoryCache()
# Loaded networks have a limit of their own, since one can be larger than all other results.
NETWORKS = MemoryCache(2 * 2**30)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)


def _size(value: Any) -> int:
    """The bytes of the arrays in a value. Any other object may give its own as ``nbytes``."""
    if isinstance(value, dict):
        return _size(tuple(value.values()))
    if isinstance(value, tuple):
        return sum(map(_size, value))
    return getattr(value, "nbytes", 0) if memory_map(value) is None else _MAP_BYTES


def memory_map(value: Any) -> Any:
    """The `numpy.memmap` of the file that an array views, or None."""
    while isinstance(value, np.ndarray) and not isinstance(value.base, mmap):
        value = value.base
    return value if isinstance(value, np.memmap) else None


@contextmanager
def without_subtasks() -> Iterator[None]:
    """Keep a Dask task's work on its own worker while it holds a lock.

    Tasks that wait for the lock may fill every worker, and then subtasks would never run.
    """
    backend: Any = nullcontext()
    with suppress(KeyError, ValueError):
        sys.modules["distributed"].get_worker()
        backend = parallel_config(backend="threading", n_jobs=1)
    with backend:
        yield
