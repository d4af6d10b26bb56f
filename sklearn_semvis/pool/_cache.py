"""What is computed from a pool and can be computed again: indexes, projections, descriptors."""

import os
import re
import shutil
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock

from .._home import cache_home
from ._files import json_digest

Arrays = dict[str, np.ndarray]
Value = TypeVar("Value")


def cache_folders(root: Path) -> list[Path]:
    """The pool's own cache, and the one to use when the pool is read-only."""
    return [root / "cache", cache_home().absolute() / "pools" / json_digest(str(root))]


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


class Memo:
    """The most recently used values, each computed once however many threads ask."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._values: OrderedDict[str, Any] = OrderedDict()
        self._locks: dict[tuple[int, str], Any] = {}

    def get(self, key: str, compute: Callable[[], Value]) -> Value:
        # A forked child must not wait for a lock that a thread of its parent held.
        with self._locks.setdefault((os.getpid(), key), threading.RLock()):
            value = self._values.get(key)
            if value is None:
                value = self._values[key] = compute()
            with suppress(KeyError):
                self._values.move_to_end(key)
                while self._limit and len(self._values) > self._limit:
                    self._values.popitem(last=False)
            return value


def cached_arrays(folders: Sequence[Path], key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Arrays from the first folder that has them, or else computed by one process and stored."""
    name = entry_name(key)
    for folder in folders:
        if (arrays := _load(folder / name)) is not None:
            return arrays
    writable = writable_folder(folders)
    if writable is None:
        return _read_only(compute())
    with FileLock(writable / f"{name}.lock"):
        if (arrays := _load(writable / name)) is not None:
            return arrays
        arrays = compute()
        with suppress(OSError):  # On a full disk, the result is still good.
            _save(writable / name, arrays)
        return _load(writable / name) or _read_only(arrays)


def _read_only(arrays: Arrays) -> Arrays:
    views = {name: np.asarray(array).view() for name, array in arrays.items()}
    for view in views.values():
        view.flags.writeable = False
    return views


def _save(entry: Path, arrays: Arrays) -> None:
    partial = entry.with_suffix(".partial")
    for stale in (partial, entry):
        shutil.rmtree(stale, ignore_errors=True)
    try:
        partial.mkdir()
        for name, array in arrays.items():
            with (partial / f"{name}.npy").open("wb") as file:
                np.save(file, array, allow_pickle=False)
                file.flush()
                os.fsync(file.fileno())
        (partial / "names").write_text("\n".join([*arrays, "end"]))
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _load(entry: Path) -> Arrays | None:
    """None where the entry is absent or damaged."""
    try:
        *names, end = (entry / "names").read_text().split("\n")
        paths = {name: entry / f"{Path(name).name}.npy" for name in names}
        return {name: _map(path) for name, path in paths.items()} if end == "end" else None
    except (OSError, ValueError, EOFError):
        return None


def _map(path: Path) -> np.ndarray:
    mapped = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    if mapped.nbytes > 2**16:
        return mapped
    small = mapped.copy(order="K")  # Not worth a file descriptor.
    small.flags.writeable = False
    return small
