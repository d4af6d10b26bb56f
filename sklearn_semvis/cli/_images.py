"""What the commands that read images share: their options, their loader, and skipping."""

import argparse
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import sklearn_semvis as sv

from .._utils import printable

if TYPE_CHECKING:
    from sklearn.utils import Bunch

Result = TypeVar("Result")

LABELLED_HELP = "class folders, a CSV or Parquet table of images and labels, or a known data set"


def add_label_option(parser: argparse.ArgumentParser) -> None:
    about = (
        'the classes: a table\'s column (default: label), or a folder\'s "level 1", "level 2"...'
    )
    parser.add_argument("--label-column", metavar="NAME", help=about)


def add_labelled_images(parser: argparse.ArgumentParser) -> None:
    """IMAGES and its options, for `load_labelled`."""
    about = f"{LABELLED_HELP} (default: a sample)"
    parser.add_argument("images", nargs="?", metavar="IMAGES", help=about)
    add_label_option(parser)
    add_raster_options(parser)


def add_raster_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("images from instruments")
    group.add_argument(
        "--value-range",
        nargs=2,
        type=float,
        metavar=("BLACK", "WHITE"),
        help="of 16-bit, signed or float images, such as 0 4095 for 12 bits",
    )
    group.add_argument(
        "--bands",
        type=band_numbers,
        metavar="R,G,B",
        help="of multiband TIFF files, counting from 1; one band is read as grey",
    )


def band_numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def raster_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """What the user gave of the keywords for `images.as_rasters` and `recipes.as_pool`."""
    options = {"value_range": arguments.value_range, "bands": arguments.bands}
    return {name: value for name, value in options.items() if value is not None}


def load_labelled(arguments: argparse.Namespace, *, boxes: bool = False) -> "Bunch":
    """The data set that IMAGES names, or the embedded sample if it names none."""
    if arguments.images is None:
        return sv.datasets.load_fashion_sample()
    data = sv.datasets.load_dataset(
        arguments.images, boxes=boxes, label_column=arguments.label_column, labelled=True
    )
    data.images = sv.images.as_rasters(data.images, **raster_options(arguments))
    return data


def skipping_unreadable(
    job: Callable[["Bunch"], Result], data: "Bunch"
) -> tuple[Result, list[str]]:
    """``job(data)`` without any unreadable images, and a note on those if there are some.

    The images are checked only once the job has failed on one, so sound data is decoded no more
    often than the job needs.
    """
    try:
        return job(data), []
    except sv.images.UnreadableImageError:
        readable, notes = readable_part(data)
        if not notes:
            raise
    return job(readable), notes


def readable_part(data: "Bunch") -> tuple["Bunch", list[str]]:
    """The data set without its unreadable images, which it warns of, and a note on any."""
    readable = sv.datasets.drop_unreadable(data, n_jobs=-1, verbose=True)
    if not readable.skipped:
        return readable, []
    count = f"Skipped {len(readable.skipped):,} of {len(data.images):,} images as unreadable."
    print(f"semvis: warning: {count}", file=sys.stderr)
    for reason in readable.skipped:
        print(f"  {printable(reason)}", file=sys.stderr)
    return readable, [printable(f"{count} The first: {readable.skipped[0]}")]
