"""What is computed from a pool and can be computed again: indexes, projections, descriptors."""

import json
import os
import re
import shutil
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from filelock import FileLock
from joblib import parallel_config

from .._utils import cache_home
from ._files import json_digest, write_json

Arrays = dict[str, np.ndarray]
Value = TypeVar("Value")


def cache_folders(root: Path) -> list[Path]:
    """The pool's own cache, and the one to use when the pool is read-only."""
    own = [root / "cache"] if root.is_dir() else []  # Writing would bring a moved folder back.
    return [*own, cache_home().absolute() / "pools" / json_digest(str(root))]


def writable_folder(folders: Sequence[Path]) -> Path | None:
    for folder in folders:
        with suppress(OSError):
            # A link in a pool from elsewhere must not steer writes out of it.
            if not folder.is_symlink() and not folder.parent.is_symlink():
                folder.mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return folder
    return None


def entry_name(key: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', key)[:24]}-{json_digest(key)[:20]}"


def while_others_wait() -> AbstractContextManager[Any]:
    """Keep a Dask task's work on its own worker while it holds a lock.

    Tasks that wait for the lock may fill every worker, and then tasks sent out would never run.
    """
    with suppress(KeyError, ValueError):
        sys.modules["distributed"].get_worker()
        return parallel_config(backend="threading", n_jobs=1)
    return nullcontext()


class Memo:
    """The most recently used values, each computed once however many threads ask."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._values: OrderedDict[str, Any] = OrderedDict()
        self._locks: dict[tuple[int, str], Any] = {}

    def get(
        self, key: str, compute: Callable[[], Value], valid: Callable[[Value], bool] = bool
    ) -> Value:
        # A forked child must not wait for a lock that a thread of its parent held.
        with self._locks.setdefault((os.getpid(), key), threading.RLock()):
            value = self._values.get(key)
            if value is None or not valid(value):
                with while_others_wait():
                    value = self._values[key] = compute()
            with suppress(KeyError):
                self._values.move_to_end(key)
                while self._limit and len(self._values) > self._limit:
                    self._values.popitem(last=False)
            return value


class Entry(NamedTuple):
    """Cached arrays, and the size and time that each of their files must have."""

    arrays: Arrays
    files: dict[str, list[int]]

    def is_intact(self) -> bool:
        """A map of a file that has since been truncated would crash the process."""
        try:
            return all(_stamp(path) == stamp for path, stamp in self.files.items())
        except OSError:
            return False


def cached_entry(folders: Sequence[Path], key: str, compute: Callable[[], Arrays]) -> Entry:
    """Arrays from the first folder that has them, or else computed by one process and stored."""
    name = entry_name(key)
    for folder in folders:
        if entry := _load(folder / name):
            return entry
    writable = writable_folder(folders)
    if writable is None:
        return _unstored(compute())
    with FileLock(writable / f"{name}.lock"):
        if entry := _load(writable / name):
            return entry
        arrays = compute()
        with suppress(OSError):  # On a full disk, the result is still good.
            _save(writable / name, arrays)
        return _load(writable / name) or _unstored(arrays)


def _stamp(path: str | Path) -> list[int]:
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns]


def _read_only(array: np.ndarray) -> np.ndarray:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _unstored(arrays: Arrays) -> Entry:
    return Entry({name: _read_only(array) for name, array in arrays.items()}, {})


def _save(folder: Path, arrays: Arrays) -> None:
    """The listing comes last, so an entry without one counts as absent."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        for number, array in enumerate(arrays.values()):
            with (folder / f"{number}.npy").open("wb") as file:
                np.save(file, array, allow_pickle=False)
                file.flush()
                os.fsync(file.fileno())
        listing = {name: _stamp(folder / f"{number}.npy") for number, name in enumerate(arrays)}
        write_json(folder / "arrays.json", listing)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _load(folder: Path) -> Entry | None:
    """None where the entry is absent or damaged."""
    with suppress(OSError, ValueError, EOFError, AttributeError):
        listing = json.loads((folder / "arrays.json").read_bytes())
        files = {str(folder / f"{n}.npy"): stamp for n, stamp in enumerate(listing.values())}
        if Entry({}, files).is_intact():
            return Entry(dict(zip(listing, map(_map, files), strict=True)), files)
    return None


def _map(path: str) -> np.ndarray:
    mapped = np.lib.format.open_memmap(path, mode="r")
    # A small array is not worth a file descriptor.
    return _read_only(mapped if mapped.nbytes > 2**16 else np.array(mapped))
