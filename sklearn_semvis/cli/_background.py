"""The ``--background`` option of ``evaluate`` and ``compare``."""

import argparse
from pathlib import Path
from typing import Any

from ..recipes import methods_needing

# For the commands that have no such option.
METHODS_WITHOUT_POOL = methods_needing("network", "nothing", "vocabulary")


def add_background_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--background",
        metavar="FOLDER_OR_POOL",
        type=Path,
        help="labelled images to look up in: class folders, a table, or a pool",
    )
    parser.add_argument(
        "--synsets",
        metavar="CSV",
        type=Path,
        help="the WordNet concept of each background label, for imagenet-jc",
    )


def read_mapping(arguments: argparse.Namespace) -> dict[Any, Any] | None:
    """The WordNet concepts of the background's labels, if a file of them was named."""
    from ..taxonomy import read_synsets

    return None if arguments.synsets is None else read_synsets(arguments.synsets)


def add_method_option(
    parser: argparse.ArgumentParser, purpose: str, default: str | None = "deep-learned"
) -> None:
    """Add ``--method``, which chooses among the methods that need no pool."""
    about = f"{purpose}: {', '.join(METHODS_WITHOUT_POOL)} (default: the first)"
    parser.add_argument(
        "--method", metavar="NAME", choices=METHODS_WITHOUT_POOL, default=default, help=about
    )
