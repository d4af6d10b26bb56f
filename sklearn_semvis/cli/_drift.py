"""``semvis drift``: whether new images are like the reference, and which are not."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

import sklearn_semvis as sv

from ._background import add_method_option
from ._images import add_raster_options, raster_options, skipping_unreadable
from ._options import Commands, add_running_options
from ._outputs import announce, check_outputs
from ._table import format_table

if TYPE_CHECKING:
    from sklearn.utils import Bunch

_N_SHOWN = 10


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "drift",
        help="say whether new images are like some reference images, and which are not",
        description="The reference should be a random sample of its source. No labels are needed.",
    )
    add = parser.add_argument
    add("reference", metavar="REFERENCE", help="a folder or a table of images")
    add("new", metavar="NEW", help="another")
    about = "the share of false alarms (default: 0.05)"
    add("--false-alarm-rate", type=float, default=0.05, metavar="P", help=about)
    add_method_option(parser, "gives the features")
    add("--json", action="store_true", help="print the result, and every new image, as JSON")
    add("--report", metavar="FILE", help="also write an HTML page of the least familiar images")
    add_raster_options(parser)
    add_running_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    check_outputs(None, arguments.report)
    reference, new = (_load(path, arguments) for path in (arguments.reference, arguments.new))
    options = {"device": arguments.device, "n_jobs": arguments.jobs}
    model = sv.recipes.make_method(arguments.method, verbose=True, **options)
    detector = sv.DriftDetector(model, false_alarm_rate=arguments.false_alarm_rate, **options)
    (_, old), _ = skipping_unreadable(lambda d: (detector.fit(d.images), d.images), reference)
    (result, images), _ = skipping_unreadable(lambda d: (detector.test(d.images), d.images), new)
    if arguments.report:  # It comes first, since a reader such as `head` may close the output.
        sv.report.write_drift_report(result, old, images, arguments.report)
        announce(arguments.report)

    records = [
        {
            "image": sv.images.image_name(images[row], row),
            "flagged": bool(result.flagged[row]),
            "novelty": round(float(result.novelty[row]), 2),
            "nearest": sv.images.image_name(old[result.nearest[row]], result.nearest[row]),
        }
        for row in result.least_familiar.tolist()
    ]
    if arguments.json:
        found = {"p_value": result.p_value, "changes": result.changes, "images": records}
        print(json.dumps(found, indent=1))
        return
    print(*result.findings, sep="\n")
    if rows := [(r["image"], r["novelty"], r["nearest"]) for r in records if r["flagged"]]:
        print("\n" + format_table(("Least familiar", "Novelty", "Nearest"), rows[:_N_SHOWN]))


def _load(path: str, arguments: argparse.Namespace) -> Bunch:
    data = sv.datasets.load_dataset(path, boxes=False, labelled=False)
    data.images = sv.images.as_rasters(data.images, **raster_options(arguments))
    return data
