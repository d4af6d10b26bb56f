"""``semvis audit``: what is wrong with a labelled image set."""

import argparse
import json
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

import sklearn_semvis as sv

from .._utils import counted, printable
from ._options import LABELLED_HELP, Parser, raster_options, running_options
from ._outputs import announce, check_outputs, crop_box, write_sheet

if TYPE_CHECKING:
    from ..tasks import Audit

_ENTRIES_SHOWN = 10
# The findings that are groups and those that are images, with the table's word for each.
_GROUPS = {
    "leaks": "leak",
    "conflicts": "conflict",
    "copies": "copy",
    "near_duplicates": "near_duplicate",
}
_IMAGES = {
    kind: kind.removesuffix("s") for kind in ("blank", "dark", "blown_out", "blurred", "outliers")
}


def add_parser(semvis: Parser) -> None:
    about = "find wrong labels, copies, leaks between splits, and classes to merge"
    parser = semvis.add_command("audit", run, about)
    add = parser.add_argument
    add(
        "images",
        metavar="IMAGES",
        help=f"{LABELLED_HELP}; splits, such as train/ and test/; or one folder, for its copies",
    )
    parser.add_label_option()
    parser.add_method_option("judges the labels", default=None)
    add("--json", action="store_true", help="print every finding and image as JSON")
    add("--csv", metavar="FILE", help="also write a table of proposals, for semvis export")
    add("--report", metavar="FILE", help="also write an HTML page of thumbnails")
    parser.add_image_options()


def run(arguments: argparse.Namespace) -> None:
    """Find what is wrong with a labelled image set. No image is changed."""
    check_outputs(arguments.csv, arguments.report, [arguments.images])
    data = sv.datasets.load_splits(arguments.images, label_column=arguments.label_column)
    images = sv.images.as_rasters(data.images, **raster_options(arguments))
    options = running_options(arguments)
    result = sv.audit(
        images,
        data.target,
        model=arguments.method and sv.recipes.make_method(arguments.method, **options),
        splits=data.splits,
        unlabelled="",
        verbose=True,
        **options,
    )
    names = [sv.images.image_name(image, row) for row, image in enumerate(images)]
    # The files come first, since a reader such as `head` may close the output early.
    if arguments.report:
        sv.report.write_audit_report(result, images, arguments.report)
    if arguments.csv:
        write_sheet(arguments.csv, images, *_as_table(result, names))
    boxes = {row: list(box) for row, box in enumerate(map(crop_box, images)) if box}
    if arguments.json:
        print(json.dumps(_as_json(result, names, boxes), indent=1))
    else:
        print(
            _as_text(result, [f"{n} {boxes[i]}" if i in boxes else n for i, n in enumerate(names)])
        )
    announce(arguments.csv, arguments.report)


def _as_text(result: "Audit", names: list[str]) -> str:
    sections = sv.report.audit_sections(result, _ENTRIES_SHOWN)
    lines = [f"{counted(len(names), 'image')} audited.{'' if sections else ' Nothing was found.'}"]
    for section in sections:
        lines += ["", f"{section.title}: {section.n_found:,}"]
        for headline, tiles in section.entries:
            shown = [tile for tile in tiles if tile.is_subject] or tiles
            lines += [f"  {headline}", *(f"    {names[tile.row]}" for tile in shown)]
        if n_more := section.n_found - len(section.entries):
            lines.append(f"  And {n_more:,} more, which --json lists.")
    return "\n".join(map(printable, lines + [""] * bool(result.notes) + result.notes))


def _records(result: "Audit", names: list[str]) -> list[dict[str, Any]]:
    """What is known of each image."""
    records: list[dict[str, Any]] = [
        {
            "image": name,
            "label": str(result.labels[row]) or None,
            "split": None if result.splits is None else str(result.splits[row]),
            "findings": [],
            "label_doubt": float(f"{result.label_doubt[row]:.6g}"),
            "likely_label": str(result.likely_label[row]) if result.judged[row] else None,
            "copy_group": None,
            "copy_of": None,
        }
        for row, name in enumerate(names)
    ]
    flagged = {word: getattr(result, kind) for kind, word in _IMAGES.items()}
    flagged |= {word: chain(*getattr(result, kind)) for kind, word in _GROUPS.items()}
    flagged |= {"wrong_label": result.wrong_labels, "unreadable": result.unreadable}
    for finding, rows in flagged.items():
        for row in rows:
            records[row]["findings"].append(finding)
    for number, group in enumerate(result.copies, 1):
        for row in group:
            records[row]["copy_group"] = number
            records[row]["copy_of"] = None if row == group[0] else names[group[0]]
    return records


def _as_table(result: "Audit", names: list[str]) -> tuple[dict[str, list[Any]], list[int]]:
    """The columns, and the order of the rows: those with findings, and then the most doubtful."""
    records = _records(result, names)
    known = {column: [record[column] for record in records] for column in records[0]}
    del known["image"]
    columns = {
        "action": ["keep" if is_kept else "drop" for is_kept in result.proposed_keep()],
        "label": list(map(str, result.proposed_labels().tolist())),
        "group": (result.groups + 1).tolist(),
        "findings": list(map(" ".join, known.pop("findings"))),
        "given_label": known.pop("label"),
        **known,
    }
    order = sorted(
        range(len(names)), key=lambda row: (not columns["findings"][row], -result.label_doubt[row])
    )
    return columns, order


def _as_json(result: "Audit", names: list[str], boxes: dict[int, list[int]]) -> dict[str, Any]:
    def paths(rows: Iterable[int]) -> list[str]:
        return [names[row] for row in rows if row >= 0]

    records = _records(result, names)
    for row, box in boxes.items():
        records[row]["box"] = box
    return {
        "counts": result.counts(),
        **{kind: list(map(paths, getattr(result, kind))) for kind in _GROUPS},
        **{kind: paths(getattr(result, kind)) for kind in _IMAGES},
        "wrong_labels": [
            records[row] | {"neighbors": paths(result.neighbors[row])}
            for row in result.wrong_labels
        ],
        "unreadable": [{"image": names[r], "reason": why} for r, why in result.unreadable.items()],
        "classes_to_merge": [
            {"labels": merge.labels, "overlap": round(merge.overlap, 4)}
            for merge in result.classes_to_merge
        ],
        "classes_to_split": [
            {"label": label, "overlap": round(overlap, 4), "parts": list(map(paths, parts))}
            for label, parts, overlap in result.classes_to_split
        ],
        "notes": result.notes,
        "images": records,
    }
