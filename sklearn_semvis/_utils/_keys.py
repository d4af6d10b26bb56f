"""Content keys, which say what a result was computed from.

A file's is the checksum of its bytes. As in git's index, it is read again only once its status has
changed. Two values get the same key only if they hold the same data and run the same code, in any
process. A pickle would not do: it names a function without its code, and differs between copies.
"""

import copyreg
import dis
import errno
import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from importlib.util import find_spec
from io import BufferedReader
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import IO, Any

import numpy as np

# A file's absolute path, size, inode, and times of modification and of status change. The last
# moves on every write, even one that keeps the size and restores the modification time.
Stamp = tuple[str, int, int, int, int]

# These parameters say how an estimator runs, and not what it computes.
RUNNING_OPTIONS = ("n_jobs", "verbose", "device")
_IGNORED_STATE = (*RUNNING_OPTIONS, "_sklearn_output_config")
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes)
_PACKAGE = __name__.partition(".")[0]
# Two writes within one tick of a file system's clock leave the same times. FAT ticks every 2 s.
_TICK_NS, _COARSE_TICK_NS = 20 * 10**6, 2 * 10**9
_CHECKSUMS: dict[Stamp, str] = {}
_MAX_CHECKSUMS = 200_000  # About 90 MB.


def open_regular(path: str | os.PathLike[str]) -> BufferedReader:
    """Open a file to read. A pipe or a device, which could block for ever, is refused."""
    at_once = getattr(os, "O_NONBLOCK", 0)  # It has no effect on a regular file.
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | at_once))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "it is a pipe or a device, and not a file", os.fspath(path))
    return file


def file_stamp(path: str | os.PathLike[str], opened: IO[bytes] | None = None) -> Stamp:
    """The stamp of a file. Once it is ``opened``, its path may come to name another."""
    status = os.fstat(opened.fileno()) if opened else os.stat(path)
    times = status.st_mtime_ns, status.st_ctime_ns
    return os.path.abspath(path), status.st_size, status.st_ino, *times


def is_settled(stamp: Stamp) -> bool:
    """Whether any further write to the file is sure to change its stamp.

    On Windows none is, since ``st_ctime`` is the time of creation there.
    """
    return sys.platform != "win32" and is_past_tick(stamp)


def is_past_tick(stamp: Stamp) -> bool:
    """Whether the file is old enough that another write would get another time."""
    changed = max(stamp[3:])
    return abs(time.time_ns() - changed) > (_TICK_NS if changed % 10**9 else _COARSE_TICK_NS)


def known_checksum(stamp: Stamp) -> str | None:
    """The checksum that was remembered for this stamp, if any."""
    return _CHECKSUMS.get(stamp)


def remember_checksum(stamp: Stamp, checksum: str) -> None:
    """Spare the next reading of a file."""
    if len(_CHECKSUMS) >= _MAX_CHECKSUMS:
        _CHECKSUMS.clear()
    _CHECKSUMS[stamp] = checksum


@cache
def source_checksum() -> str:
    """A checksum of this package's code, so that nothing cached outlives an upgrade or an edit."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def content_key(*values: object) -> str | None:
    """A digest of ``values``, or None if they have no reliable one and must not be cached.

    An estimator counts by its class and all of its attributes, private ones too. A user's function
    or class counts by its code and by the variables that the code names. Installed code counts by
    its name and version. A class of this package that stands for content held elsewhere, such as a
    pool or a network's weights, returns that content or its checksum from a method ``_content()``.

    Examples
    --------
    >>> content_key(lambda x: x + 1) == content_key(lambda x: x + 1)
    True
    >>> content_key(lambda x: x + 1) == content_key(lambda x: x + 2)
    False
    """
    try:
        return _Hasher().digest(values).hex()[:32]
    except _NoKeyError:
        return None


class _NoKeyError(Exception):
    pass


class _Hasher:
    def __init__(self) -> None:
        # Each object is kept with its digest, so that its id is not used again.
        self._seen: dict[int, tuple[object, bytes]] = {}
        self._depth = 0

    def digest(self, value: object) -> bytes:
        if isinstance(value, np.generic) and value.dtype.kind in "biufUS":
            value = value.item()
        if isinstance(value, Path):
            value = os.fspath(value)
        if type(value) in _PLAIN:
            return ascii(value).encode() + b"\0"
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if self._depth > 200:
            raise _NoKeyError
        self._seen[id(value)] = value, b"cycle %d\0" % self._depth
        self._depth += 1
        digest = hashlib.sha256()
        if isinstance(value, np.ndarray) and type(value) in (np.ndarray, np.memmap):
            digest.update(ascii((value.dtype.descr, value.shape)).encode())
            flat: Any = value.ravel()
            digest.update(self.digest(flat.tolist()) if flat.dtype.hasobject else flat.view("u1"))
        else:
            for part in self._parts(value):
                digest.update(self.digest(part))
        self._depth -= 1
        self._seen[id(value)] = value, digest.digest()
        return digest.digest()

    def _parts(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if kind in (list, tuple):
            return "sequence", *value
        if kind in (set, frozenset):
            return "set", *sorted(map(self.digest, value))
        if kind in (dict, MappingProxyType):
            return "mapping", *value.items()
        if isinstance(value, ModuleType | type | FunctionType):
            return _installed_name(value) or _definition(value)
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames, value.co_freevars, value.co_argcount
            return value.co_code, value.co_consts, value.co_exceptiontable, value.co_flags, *names
        if isinstance(value, property):
            return "property", value.fget
        if isinstance(value, cached_property):
            return "cached property", value.func
        if isinstance(value, staticmethod | classmethod):
            return kind, value.__func__
        if _library(getattr(getattr(kind, "_content", None), "__module__", None)) == _PACKAGE:
            return kind, value._content()
        if hasattr(kind, "get_params") and hasattr(value, "__dict__"):
            return kind, estimator_state(value)
        return _reduced(value)


def estimator_state(estimator: object) -> list[tuple[str, object]]:
    """The attributes that an estimator's results can depend on, by name."""
    state = vars(estimator)
    return [(name, state[name]) for name in sorted(state) if name not in _IGNORED_STATE]


def _reduced(value: object) -> Iterable[object]:
    """What pickle would store of an object."""
    reduce = copyreg.dispatch_table.get(type(value))
    try:
        parts = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception as error:  # A lock, an open file or a network session refuses in its own way.
        raise _NoKeyError from error
    if isinstance(parts, str):
        return _global(value, parts)
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _global(value: object, name: str) -> Iterable[object]:
    """An object that pickle stores by name, such as a built-in or a decorated function."""
    module, wrapped = getattr(value, "__module__", None), getattr(value, "__wrapped__", None)
    for home in ("numpy", "scipy.special") if isinstance(value, np.ufunc) else ():
        if getattr(sys.modules.get(home), name, None) is value:  # A ufunc may not name its module.
            module = home
    if callable(value) and wrapped is None and not _version(module):
        raise _NoKeyError  # It is a user's compiled code.
    return "global", module, name, _version(module), wrapped


def _installed_name(value: ModuleType | type | FunctionType) -> tuple[str, ...] | None:
    """The name and version of a module, class or function, unless it is a user's own."""
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    name = "" if isinstance(value, ModuleType) else value.__qualname__
    # A name does not cover a lambda, a closure, or a user's wrapper of a library's function.
    written_in = value.__globals__.get("__name__") if isinstance(value, FunctionType) else module
    version = _version(module)
    return (module, name, version) if version and _version(written_in) and "<" not in name else None


def _library(module: str | None) -> str:
    return str(module).partition(".")[0]


@cache
def _version(module: str | None) -> str | None:
    """None unless the module is part of this package, of Python or of an installed library."""
    file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
    checksum = _installed_checksum(_library(module), file)
    return (
        checksum and f"{getattr(sys.modules.get(_library(module)), '__version__', '')} {checksum}"
    )


def _installed_checksum(library: str, file: str) -> str | None:
    """What changes when a library's file is upgraded, or None if the file is a user's own."""
    if library == _PACKAGE:
        return source_checksum()
    if library in sys.stdlib_module_names and (not file or file.startswith(sys.base_prefix)):
        return str(sys.version_info[:2])
    if {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts) or library == "__main__":
        return None
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def _definition(value: ModuleType | type | FunctionType) -> Iterable[object]:
    """The code of a user's module, class or function, with the variables that it uses."""
    if not isinstance(value, FunctionType):
        members = [item for item in sorted(vars(value).items()) if _is_defined(*item)]
        return value.__name__, getattr(value, "__bases__", ()), members
    codes = _with_nested(value.__code__)
    used = [(name, value.__globals__.get(name)) for code in codes for name in code.co_names]
    if not _version(value.__globals__.get("__name__")):
        steps = (step for code in codes for step in dis.get_instructions(code))
        used += [_imported(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    try:
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
    except ValueError as error:  # A variable that has no value yet.
        raise _NoKeyError from error
    return value.__code__, value.__defaults__, value.__kwdefaults__, closure, used, vars(value)


def _imported(module: str) -> tuple[str, str]:
    """A library that a function imports as it runs. A user's module would have to be run too."""
    try:
        spec = find_spec(library := _library(module))
    except ValueError as error:  # A relative import, or a module that no file backs.
        raise _NoKeyError from error
    checksum = spec and _installed_checksum(library, str(spec.origin) if spec.has_location else "")
    if not checksum:
        raise _NoKeyError
    return module, checksum


def _is_defined(name: str, member: object) -> bool:
    """Whether the author wrote this member, as opposed to Python's own bookkeeping."""
    if name.startswith(("__", "_abc_")):
        return isinstance(member, FunctionType | staticmethod | classmethod)
    return True


def _with_nested(code: CodeType) -> list[CodeType]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [code, *(each for nested in inner for each in _with_nested(nested))]
