"""``semvis export``: class folders from a table that the user may have edited."""

import argparse

import sklearn_semvis as sv

from .._utils import counted, printable
from ._options import Parser


def add_parser(semvis: Parser) -> None:
    about = "write class folders from the table of audit, group or label"
    parser = semvis.add_command("export", run, about)
    add = parser.add_argument
    add("table", metavar="TABLE", help="with the columns image and label, and maybe action, group")
    add("folder", metavar="FOLDER", help="a new or empty folder")
    add(
        "--split",
        type=shares,
        metavar="SHARES",
        help="of each class for train and test, such as 0.8,0.2, or for train, val and test. "
        "A group stays in one split (default: the table's splits, if it has any)",
    )
    add("--link", action="store_true", help="make symbolic links, and no copies")
    add("--seed", type=int, default=0, metavar="N", help="of the split (default: 0)")
    parser.add_jobs_option()


def shares(text: str) -> list[float]:
    return [float(share) for share in text.split(",")]


def run(arguments: argparse.Namespace) -> None:
    """Copy a table's images into a folder for each label, without the rows whose action is drop.

    No source is changed, and nothing is overwritten.
    """
    files = sv.export_table(
        arguments.table,
        arguments.folder,
        split=arguments.split,
        link=arguments.link,
        random_state=arguments.seed,
        n_jobs=arguments.jobs,
        verbose=True,
    )
    for split, written in files.items():
        where = f"{arguments.folder}/{split}" if split else arguments.folder
        print(f"Wrote {counted(len(written), 'image')} to {printable(where)}")
