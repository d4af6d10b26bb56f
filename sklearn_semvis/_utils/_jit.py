"""How every hot loop is compiled, and the arrays that it is given."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import numba
import numpy as np
from numba.extending import register_jitable

from ._keys import source_checksum


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function for numba: compiled on first call, cached on disk, free of the GIL."""

    def decorate(function: Callable[..., Any]) -> Any:
        if numba.config.DISABLE_JIT:
            return _refuse
        compiled = numba.njit(
            function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options
        )
        # With neither the package nor the home folder writable, each process compiles anew.
        with suppress(RuntimeError):
            compiled.enable_caching()
            # numba watches only the kernel's own file, and so misses a change to what it inlines.
            compiled._cache._cache_file._source_stamp = source_checksum()
        return compiled

    return decorate


def subroutine(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function that only kernels call, and that makes no array.

    It needs no wrapper for Python and no cache file, which saves much of the time to compile it.
    Nor does it count references, whose atomic operations would stall a short loop.
    """
    return register_jitable(_nrt=False, error_model="numpy", no_cfunc_wrapper=True, **options)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that starts on a cache line: a vector load across two lines costs double."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def _refuse(*arguments: Any, **options: Any) -> NoReturn:
    raise RuntimeError(
        "sklearn-semvis cannot run with NUMBA_DISABLE_JIT set: its kernels use vector instructions "
        "that exist only in compiled code. Unset the variable."
    )
