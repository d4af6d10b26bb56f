"""How every hot loop is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function for numba: compiled on first call, cached on disk, free of the GIL."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
        # With neither the package nor the home folder writable, each process compiles anew.
        with suppress(RuntimeError):
            compiled.enable_caching()
        return compiled

    return decorate
