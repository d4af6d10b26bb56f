"""The ``semvis`` command: a thin shell over the library."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext

from .. import __version__
from .._utils import paced_for_a_log
from . import (
    _audit,
    _cache,
    _compare,
    _drift,
    _evaluate,
    _export,
    _group,
    _index,
    _label,
    _pool,
    _study,
)
from ._cluster import scheduler
from ._console import spell_out_missing_characters
from ._options import Parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Results go to standard output, and all else to standard error."""
    spell_out_missing_characters()
    parser = Parser(prog="semvis", description="Visual and semantic similarity between images.")
    parser.add_argument("--version", action="version", version=f"semvis {__version__}")
    jobs = _evaluate, _compare, _index, _audit, _group, _label, _export, _drift, _study
    for module in *jobs, _pool, _cache:
        module.add_parser(parser)
    arguments = parser.parse_args(argv)
    try:
        with warnings.catch_warnings(), nullcontext() if sys.stderr.isatty() else paced_for_a_log():
            warnings.showwarning = _show_warning
            with scheduler(getattr(arguments, "scheduler", None)):
                arguments.run(arguments)
    except (ValueError, OSError, ImportError, MemoryError, RuntimeError) as error:
        print(f"semvis: error: {str(error) or type(error).__name__}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("semvis: interrupted", file=sys.stderr)
        return 130
    return 0


def _show_warning(message: Warning | str, *origin: object, **more: object) -> None:
    print(f"semvis: warning: {message}", file=sys.stderr)
