"""Declaring a command, and the options that several commands share."""

import argparse
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import sklearn_semvis as sv

LABELLED_HELP = "class folders, a CSV or Parquet table of images and labels, or a known data set"


class Parser(argparse.ArgumentParser):
    """The parser of ``semvis``, or of one of its commands."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")

    def add_command(
        self, name: str, run: Callable[[argparse.Namespace], None] | None, about: str
    ) -> "Parser":
        """Add a command, whose help opens with the docstring of ``run``. With None, add a group."""
        description = (run and run.__doc__) or about.capitalize() + "."
        parser = self._commands.add_parser(name, help=about, description=description)
        parser.set_defaults(run=run)
        return parser

    def add_label_option(self) -> None:
        about = "the classes: a table's column (default: label), or a folder's"
        self.add_argument("--label-column", metavar="NAME", help=f'{about} "level 1", "level 2"...')

    def add_labelled_images(self) -> None:
        """Add IMAGES and its classes, for `load_labelled`."""
        about = f"{LABELLED_HELP} (default: a sample)"
        self.add_argument("images", nargs="?", metavar="IMAGES", help=about)
        self.add_label_option()

    def add_method_option(self, purpose: str, default: str | None = "deep-learned") -> None:
        """Add ``--method``, which chooses among the methods that need no pool."""
        names = sv.recipes.methods_needing("network", "nothing", "vocabulary")
        about = f"{purpose}: {', '.join(names)} (default: the first)"
        self.add_argument("--method", metavar="NAME", choices=names, default=default, help=about)

    def add_background_options(self) -> None:
        about = "labelled images to look up in: class folders, a table, or a pool"
        self.add_argument("--background", metavar="FOLDER_OR_POOL", type=Path, help=about)
        about = "the WordNet concept of each background label, for imagenet-jc"
        self.add_argument("--synsets", metavar="CSV", type=Path, help=about)

    def add_image_options(self) -> None:
        """Add how images are read, and where they are described. `main` connects to the cluster."""
        add = self.add_argument_group("images from instruments").add_argument
        about = "of 16-bit, signed or float images, such as 0 4095 for 12 bits"
        add("--value-range", nargs=2, type=float, metavar=("BLACK", "WHITE"), help=about)
        about = "of multiband TIFF files, counting from 1; one band is read as grey"
        add("--bands", type=band_numbers, metavar="R,G,B", help=about)

        add = self.add_jobs_option().add_argument
        add("--device", metavar="NAME", help="of a network, such as cuda or cpu (default: any GPU)")
        about = "run on the Dask cluster at this address, whose workers see the same files"
        add("--scheduler", metavar="ADDRESS", help=about)

    def add_jobs_option(self) -> argparse._ArgumentGroup:
        group, about = self.add_argument_group("where to run"), "threads (default: every core)"
        group.add_argument("--jobs", type=job_count, default=-1, metavar="N", help=about)
        return group

    @cached_property
    def _commands(self) -> "argparse._SubParsersAction[Parser]":
        return self.add_subparsers(title="commands", metavar="COMMAND", required=True)


def band_numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def job_count(text: str) -> int:
    """As scikit-learn's ``n_jobs``, in which -1 is every core and 0 has no meaning."""
    if not (count := int(text)):
        raise ValueError(text)
    return count


def raster_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """What the user gave of the keywords for `images.as_rasters` and `recipes.as_pool`."""
    options = {"value_range": arguments.value_range, "bands": arguments.bands}
    return {name: value for name, value in options.items() if value is not None}


def running_options(arguments: argparse.Namespace, **more: object) -> dict[str, Any]:
    return {"device": arguments.device, "n_jobs": arguments.jobs, **more}


def read_mapping(arguments: argparse.Namespace) -> dict[Any, Any] | None:
    """The WordNet concept of each label, if a file of them was named."""
    return None if arguments.synsets is None else sv.taxonomy.read_synsets(arguments.synsets)
