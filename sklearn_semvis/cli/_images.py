"""What the commands that read images share: their options, their loader, and skipping."""

import argparse
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import sklearn_semvis as sv

from .._utils import printable

Result = TypeVar("Result")

LABELLED_HELP = "class folders, a CSV or Parquet table of images and labels, or a known data set"


def add_label_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--label-column", metavar="NAME", help="the classes, if IMAGES is a table (default: label)"
    )


def load_labelled(arguments: argparse.Namespace, *, boxes: bool = False) -> Any:
    """The data set that IMAGES names, or the embedded sample if it names none."""
    if arguments.images is None:
        return sv.datasets.load_fashion_sample()
    return sv.datasets.load_dataset(
        arguments.images, boxes=boxes, label_column=arguments.label_column
    )


def skipping_unreadable(job: Callable[[Any], Result], data: Any) -> tuple[Result, list[str]]:
    """``job(data)`` without any unreadable images, and a note on those if there are some.

    The images are checked only once the job has failed on one, so sound data is decoded no more
    often than the job needs.
    """
    try:
        return job(data), []
    except sv.images.UnreadableImageError:
        readable = sv.datasets.drop_unreadable(data, n_jobs=-1, verbose=True)
        if not readable.skipped:
            raise
    count = f"Skipped {len(readable.skipped):,} of {len(data.images):,} images as unreadable."
    print(f"semvis: warning: {count}", file=sys.stderr)
    for reason in readable.skipped:
        print(f"  {printable(reason)}", file=sys.stderr)
    return job(readable), [printable(f"{count} The first: {readable.skipped[0]}")]
