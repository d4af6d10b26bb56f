"""``semvis group``: groups of like images, each with a name."""

import argparse
import json
import sys

import sklearn_semvis as sv

from .._utils import counted
from ._console import format_table
from ._images import load_images, skipping_unreadable
from ._options import Parser, running_options
from ._outputs import announce, check_outputs, write_sheet

_N_SHOWN = 30


def add_parser(semvis: Parser) -> None:
    parser = semvis.add_command("group", run, "sort images that have no labels into groups")
    add = parser.add_argument
    add("images", metavar="IMAGES", help="a folder or a table of images")
    add("-n", type=int, metavar="N", help="the number of groups (default: chosen from the images)")
    parser.add_method_option("the distance")
    add("--csv", metavar="FILE", help="also write a table of every image, for semvis export")
    add("--json", action="store_true", help="print every group and its images as JSON")
    add("--report", metavar="FILE", help="also write an HTML page of each group's typical images")
    parser.add_image_options()


def run(arguments: argparse.Namespace) -> None:
    """Groups are named by ImageNet's concepts, if that network has been downloaded."""
    check_outputs(arguments.csv, arguments.report, [arguments.images])
    data = load_images(arguments.images, arguments, labelled=False)
    options = running_options(arguments, verbose=True)
    model = sv.recipes.make_method(arguments.method, **options)
    clustering = sv.ImageClustering(arguments.n, model=model, **options)
    _, data = skipping_unreadable(lambda data: clustering.fit(data.images), data)

    groups = [group for group in clustering.describe(data.images) if len(group.members)]
    strays = clustering.strays_.nonzero()[0].tolist()
    if arguments.csv:  # Files come first, since a reader such as `head` may close the output.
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
