"""A pickled model names the release that saved it, and any other release refuses it.

Pickles refer to `check_release` and `blank` by this module's name, so neither may ever move.
Descriptors are not refused: their rows never change, and a stored pool may need a pickled one.
"""

import sys
from pickle import UnpicklingError

_VERSION: str = sys.modules["sklearn_semvis"].__version__


class ReleaseMixin:
    """Pickles the release ahead of the class, whose module another release may not have."""

    def __reduce__(self) -> tuple[object, ...]:
        return blank, (_Release(), type(self)), self.__getstate__()


class _Release:
    def __reduce__(self) -> tuple[object, ...]:
        return check_release, (_VERSION,)


def check_release(saved_by: str) -> None:
    if saved_by != _VERSION:
        raise UnpicklingError(
            f"This model was saved by sklearn-semvis {saved_by}, and this is {_VERSION}. Fit it "
            f"again, or load it with release {saved_by}."
        )


def blank(release: object, kind: type) -> object:
    """An object without its state. Unpickling has checked the ``release`` by now."""
    return object.__new__(kind)
