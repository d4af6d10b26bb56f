"""The options that several commands share."""

import argparse
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_running_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--jobs`` and ``--device``, and ``--scheduler``, whose cluster `main` connects to."""
    add_jobs_option(group := parser.add_argument_group("where to run"))
    add = group.add_argument
    add("--device", metavar="NAME", help="of a network, such as cuda or cpu (default: any GPU)")
    about = "run on the Dask cluster at this address, whose workers see the same files"
    add("--scheduler", metavar="ADDRESS", help=about)


def add_jobs_option(parser: "argparse._ActionsContainer") -> None:
    about = "threads (default: every core)"
    parser.add_argument("--jobs", type=job_count, default=-1, metavar="N", help=about)


def job_count(text: str) -> int:
    """As scikit-learn's ``n_jobs``, in which -1 is every core and 0 has no meaning."""
    if not (count := int(text)):
        raise ValueError(text)
    return count
