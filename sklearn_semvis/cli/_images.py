"""Loading the images that a command is given, and skipping the unreadable ones."""

import argparse
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import sklearn_semvis as sv

from .._utils import printable
from ._options import raster_options

if TYPE_CHECKING:
    from sklearn.utils import Bunch

Data: TypeAlias = "Bunch"  # As from a loader. A quick command cannot wait to import the class.
Result = TypeVar("Result")


def load_images(path: str, arguments: argparse.Namespace, **options: Any) -> Data:
    """`datasets.load_dataset`, with images that are read by the command's raster options."""
    data = sv.datasets.load_dataset(path, **options)
    data.images = sv.images.as_rasters(data.images, **raster_options(arguments))
    return data


def load_labelled(arguments: argparse.Namespace, *, boxes: bool = False) -> Data:
    """The data set that IMAGES names, or the embedded sample if it names none."""
    if arguments.images is None:
        return sv.datasets.load_fashion_sample()
    column = arguments.label_column
    return load_images(arguments.images, arguments, boxes=boxes, label_column=column, labelled=True)


def skipping_unreadable(job: Callable[[Data], Result], data: Data) -> tuple[Result, Data]:
    """``job(data)`` without any unreadable images, and the data that it was done on.

    The images are checked only once the job has failed on one, so sound data is decoded no more
    often than the job needs.
    """
    try:
        return job(data), data
    except sv.images.UnreadableImageError:
        if not (data := readable_part(data)).skipped:
            raise
    return job(data), data


def readable_part(data: Data) -> Data:
    """The data set without its unreadable images. It warns of any, and has ``notes`` on them."""
    readable = sv.datasets.drop_unreadable(data, n_jobs=-1, verbose=True)
    if skipped := list(map(printable, readable.skipped)):
        count = f"Skipped {len(skipped):,} of {len(data.images):,} images as unreadable."
        print(f"semvis: warning: {count}", *skipped, sep="\n  ", file=sys.stderr)
        readable.notes = [f"{count} The first: {skipped[0]}"]
    return readable
