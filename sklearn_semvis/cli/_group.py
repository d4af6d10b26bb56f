"""``semvis group``: groups of like images, each with a name."""

from __future__ import annotations

import argparse
import json
import sys
from typing import TYPE_CHECKING

import sklearn_semvis as sv

from .._utils import counted
from ._background import add_method_option
from ._images import add_raster_options, raster_options, skipping_unreadable
from ._options import Commands, add_running_options
from ._outputs import announce, check_outputs
from ._sheet import write_sheet
from ._table import format_table

if TYPE_CHECKING:
    from sklearn.utils import Bunch

_N_SHOWN = 30


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "group",
        help="sort images that have no labels into groups",
        description="Groups are named by ImageNet's concepts, if that network has been downloaded.",
    )
    add = parser.add_argument
    add("images", metavar="IMAGES", help="a folder or a table of images")
    add("-n", type=int, metavar="N", help="the number of groups (default: chosen from the images)")
    add_method_option(parser, "the distance")
    add("--csv", metavar="FILE", help="also write a table of every image, for semvis export")
    add("--json", action="store_true", help="print every group and its images as JSON")
    add("--report", metavar="FILE", help="also write an HTML page of each group's typical images")
    add_raster_options(parser)
    add_running_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    check_outputs(arguments.csv, arguments.report, [arguments.images])
    data = sv.datasets.load_dataset(arguments.images, labelled=False)
    data.images = sv.images.as_rasters(data.images, **raster_options(arguments))
    options = {"device": arguments.device, "n_jobs": arguments.jobs, "verbose": True}
    model = sv.recipes.make_method(arguments.method, **options)
    clustering = sv.ImageClustering(arguments.n, model=model, **options)
    fitted = skipping_unreadable(lambda data: (clustering.fit(data.images), data), data)
    (clustering, data), _ = fitted
    _report(clustering, data, arguments)


def _report(clustering: sv.ImageClustering, data: Bunch, arguments: argparse.Namespace) -> None:
    """Files come first, since a reader such as ``head`` may close the output."""
    groups = [group for group in clustering.describe(data.images) if len(group.members)]
    strays = clustering.strays_.nonzero()[0].tolist()
    if arguments.csv:
        owners = {row: group for group in groups for row in group.members.tolist()}
        cells = [owners.get(row) for row in range(len(data.images))]
        columns: dict[str, list[str | float | None]] = {
            "label": [group.name if group else None for group in cells],
            "coarse": [group.coarse if group else None for group in cells],
            "typicality": clustering.typicality_.round(3).tolist(),
        }
        columns["guess"] = columns["label"]  # So that semvis label can tell what the user changed.
        write_sheet(arguments.csv, data.images, columns, [*owners, *strays])
    if arguments.report:
        sv.report.write_group_report(groups, data.images, arguments.report)
    announce(arguments.csv, arguments.report)

    names = [sv.images.image_name(image, row) for row, image in enumerate(data.images)]
    if arguments.json:
        records = [
            {"name": g.name, "coarse": g.coarse, "images": [names[row] for row in g.members]}
            for g in groups
        ]
        print(json.dumps({"groups": records, "strays": [names[row] for row in strays]}, indent=1))
        return
    print(f"{counted(len(groups), 'group')} of {counted(len(names), 'image')}.", end=" ")
    print(f"In no group: {len(strays):,}.\n")
    rows = [(g.name, len(g.members), g.coarse, names[g.members[0]]) for g in groups]
    print(format_table(("Group", "Images", "Part of", "Most typical"), rows[:_N_SHOWN]))
    if len(rows) > _N_SHOWN:
        print(f"... and {len(rows) - _N_SHOWN:,} more, which --csv, --json and --report list.")
    if not (classifier := sv.ImageNetClassifier()).is_downloaded():
        print(f"For groups with names, first run: hf download {classifier.model}", file=sys.stderr)
