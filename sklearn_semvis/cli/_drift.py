"""``semvis drift``: whether new images are like the reference, and which are not."""

import argparse
import json

import sklearn_semvis as sv

from ._console import format_table
from ._images import load_images, skipping_unreadable
from ._options import Parser, running_options
from ._outputs import announce, check_outputs

_N_SHOWN = 10


def add_parser(semvis: Parser) -> None:
    about = "say whether new images are like some reference images, and which are not"
    parser = semvis.add_command("drift", run, about)
    add = parser.add_argument
    add("reference", metavar="REFERENCE", help="a folder or a table of images")
    add("new", metavar="NEW", help="another")
    about = "the share of false alarms (default: 0.05)"
    add("--false-alarm-rate", type=float, default=0.05, metavar="P", help=about)
    parser.add_method_option("gives the features")
    add("--json", action="store_true", help="print the result, and every new image, as JSON")
    add("--report", metavar="FILE", help="also write an HTML page of the least familiar images")
    parser.add_image_options()


def run(arguments: argparse.Namespace) -> None:
    """The reference should be a random sample of its source. No labels are needed."""
    check_outputs(None, arguments.report)
    reference = load_images(arguments.reference, arguments, boxes=False, labelled=False)
    new = load_images(arguments.new, arguments, boxes=False, labelled=False)
    options = running_options(arguments)
    model = sv.recipes.make_method(arguments.method, verbose=True, **options)
    detector = sv.DriftDetector(model, false_alarm_rate=arguments.false_alarm_rate, **options)
    old = skipping_unreadable(lambda data: detector.fit(data.images), reference)[1].images
    result, new = skipping_unreadable(lambda data: detector.test(data.images), new)
    if arguments.report:  # It comes first, since a reader such as `head` may close the output.
        sv.report.write_drift_report(result, old, new.images, arguments.report)
        announce(arguments.report)

    records = [
        {
            "image": sv.images.image_name(new.images[row], row),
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
