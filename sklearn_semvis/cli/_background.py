"""The ``--background`` option of ``evaluate`` and ``compare``."""

import argparse
from pathlib import Path
from typing import Any


def add_background_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--background",
        metavar="FOLDER_OR_POOL",
        type=Path,
        help="labelled images to look up in: a folder of class folders, or a pool",
    )
    parser.add_argument(
        "--synsets",
        metavar="CSV",
        type=Path,
        help="the WordNet concept of each background label, for imagenet-jc",
    )


def open_background(arguments: argparse.Namespace) -> tuple[Any, dict[Any, Any] | None]:
    """The pool, if one was named, and the WordNet concepts of its labels."""
    from ..recipes._background import as_pool
    from ..taxonomy import read_synsets

    mapping = None if arguments.synsets is None else read_synsets(arguments.synsets)
    if arguments.background is None:
        return None, mapping
    return as_pool(arguments.background, n_jobs=-1, verbose=True), mapping
