"""``semvis cache info`` and ``semvis cache clear``."""

import argparse
from pathlib import Path
from typing import Any

import sklearn_semvis as sv

from .. import _utils
from .._utils import counted, printable
from ._options import Parser


def add_parser(semvis: Parser) -> None:
    about = "inspect or clear the results that can be computed again"
    actions = semvis.add_command("cache", None, about)
    info = actions.add_command("info", _info, "show the cache's folder, size and limit")
    clear = actions.add_command("clear", _clear, "remove all results that no saved model needs")
    about = "this pool's cache, not the user's"
    for parser in info, clear:
        parser.add_argument("pool", nargs="?", type=Path, metavar="POOL", help=about)
    clear.add_argument("--all", action="store_true", help="even those that a saved model needs")


def _info(arguments: argparse.Namespace) -> None:
    folder = _folder(arguments.pool)
    entries = _utils.list_entries(folder)
    limit = f"{_utils.cache_limit() / 1e9:g} GB (SEMVIS_CACHE_GB)"
    facts = {
        "Folder": printable(folder),
        "Results": _amount([entry for entry in entries if not entry.pinned]),
        "Pinned": f"{_amount([entry for entry in entries if entry.pinned])}, for saved models",
        "Limit": f"{limit}, plus four times the pool's size" if arguments.pool else limit,
    }
    print("\n".join(f"{name:<8} {text}" for name, text in facts.items()))


def _clear(arguments: argparse.Namespace) -> None:
    folder = _folder(arguments.pool)
    removed = [
        e for e in _utils.list_entries(folder) if _utils.evict(e.path, even_if_pinned=arguments.all)
    ]
    print(f"Removed {_amount(removed)}.")
    if kept := _utils.list_entries(folder):
        hint = "" if arguments.all else " --all removes those that saved models need."
        print(f"Kept {_amount(kept)}, pinned or in use.{hint}")


def _folder(pool: Path | None) -> Path:
    if pool is not None:
        sv.pool.POOL_FORMAT.read(pool := pool.expanduser().resolve())  # It refuses other folders.
    return _utils.Cache(beside=pool).folders[0]


def _amount(entries: list[Any]) -> str:
    count = counted(len(entries), "entry", "entries")
    return f"{sum(entry.n_bytes for entry in entries) / 1e6:,.1f} MB in {count}"
