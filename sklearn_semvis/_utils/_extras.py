"""Import of the packages that only an extra installs."""

from importlib import import_module
from typing import Any


def import_extra(module: str, *, extra: str, needed_for: str) -> Any:
    """Import ``module``, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{needed_for} needs {error.name or module}, which is not installed. In a clone of "
            f"sklearn-semvis, run: pip install '.[{extra}]' (the extra sklearn-semvis[{extra}]).",
            name=error.name,
        ) from error
