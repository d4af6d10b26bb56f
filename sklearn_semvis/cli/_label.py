"""``semvis label``: from names or a few labels to a table with a label for every image."""

import argparse
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sklearn_semvis as sv

from .._utils import are_unlabelled, check_number, check_output_path, counted, spelling_key
from ._console import format_table
from ._images import Data, skipping_unreadable
from ._options import Parser, raster_options, running_options
from ._outputs import announce, check_outputs, write_sheet

_YOU, _NAMES, _EXAMPLES = "you", "names", "examples"
_COLUMNS = "label", "probability", "labelled_by", "ask", "guess"
_UNUSED = "unused_classes"  # The names that no image got, which a later run must still know.
_FOR_EXPORT = "action", "group", "split"  # These carry over from a table of the images.
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,5})\.(0|\d{0,8}[1-9])")  # As a spreadsheet saves one.


@dataclass
class _Row:
    """An image's row of the table. ``others`` holds its cells of any further columns."""

    image: Any
    label: str = ""
    labelled_by: str = ""
    probability: float | None = None
    ask: int | None = None
    is_listed: bool = True  # An example from elsewhere is learned from, and not written.
    others: dict[str, Any] = field(default_factory=dict)

    @property
    def guess(self) -> str:
        """A second copy of a model's label, which shows whether the first has been corrected."""
        return "" if self.labelled_by == _YOU else self.label

    @property
    def is_edited(self) -> bool:
        return self.labelled_by == _YOU or any(cell != "" for cell in self.others.values())

    @property
    def is_dropped(self) -> bool:
        return any(f"{k}={cell}".casefold() == "action=drop" for k, cell in self.others.items())


def add_parser(semvis: Parser) -> None:
    about = "label every image, from the classes' names or a few labels"
    parser = semvis.add_command("label", run, about)
    add = parser.add_argument
    add("images", metavar="IMAGES", help="a folder or a table of images")
    add("--classes", metavar="A,B,C", help="the classes' names, in English")
    add("--labels", metavar="TABLE", help="some labelled images: a table, or class folders")
    add("--csv", metavar="FILE", required=True, help="the table to write, or to bring up to date")
    add("--ask", type=int, default=0, metavar="N", help="list the N images to label next")
    add("--report", metavar="FILE", help="also write an HTML page of each class's images")
    parser.add_method_option("for --labels and --ask")
    add("--text-model", metavar="NAME", help="the SigLIP that reads names (default: SigLIP base)")
    parser.add_image_options()


def run(arguments: argparse.Namespace) -> None:
    """Correct a label in the table, or confirm it by writing 'you' under labelled_by, and run the
    command again. Your own labels are kept, and learned from. To leave an image out, write 'drop'
    in a column named action.
    """
    import numpy as np
    from sklearn.utils import Bunch

    check_number(arguments.ask, "--ask", 0)
    check_output_path(arguments.csv, "table", (".csv",))  # It is required, so "" is refused too.
    check_outputs(None, arguments.report)
    before = _content(arguments.csv)
    rows, names = _read_rows(arguments)
    if not (names or arguments.ask or len({row.label for row in rows} - {""}) > 1):
        raise ValueError(
            "Give --classes, or --labels of two or more classes, or --ask N to choose the first "
            "images to label."
        )
    images = sv.images.as_rasters([row.image for row in rows], **raster_options(arguments))
    data = Bunch(images=sv.images.image_array(images), columns={"rows": np.array(rows)})
    shown = skipping_unreadable(lambda d: _fill_in(d, names, arguments), data)[0]

    # A skipped file would stop an export, so it keeps its row only if the user wrote in that.
    read = {id(row) for _, row in shown}
    rows = [row for row in rows if id(row) in read or (row.is_listed and row.is_edited)]
    rows.sort(key=lambda row: (row.ask or np.inf, row.probability or 0))
    columns = {name: [getattr(row, name) for row in rows] for name in _COLUMNS}
    for name in dict.fromkeys(name for row in rows for name in row.others):
        columns[name] = [row.others.get(name) for row in rows]
    guessed = set(columns["guess"])
    if unused := [name for name in names if name not in guessed and "," not in name]:
        columns[_UNUSED] = [",".join(unused)] + [None] * (len(rows) - 1)
    is_unchanged = _content(arguments.csv) == before  # The user may have saved it meanwhile.
    write_sheet(arguments.csv, [row.image for row in rows], columns, keeps_edits=is_unchanged)
    if arguments.report:
        found = {name: [getattr(row, name) for _, row in shown] for name in _COLUMNS}
        sv.report.write_label_report([image for image, _ in shown], found, arguments.report)
    announce(arguments.csv, arguments.report)
    _print_summary(rows)


def _fill_in(data: Data, names: list[str], arguments: argparse.Namespace) -> list[tuple]:
    """Guess, and choose what to ask. It gives each listed image beside its row."""
    X, rows = data.images, data.columns["rows"]
    y: list[Any] = [row.label if row.labelled_by == _YOU else None for row in rows]
    options = running_options(arguments)
    model = sv.recipes.make_method(arguments.method, verbose=True, **options)
    classifier: Any = None
    if names:
        names = list(dict.fromkeys([*names, *filter(None, y)]))
        classifier = sv.ZeroShotClassifier(names, arguments.text_model, verbose=True, **options)
        classifier.fit(X, labelled=y)
    elif None in y and len(set(y)) > 2:
        classifier = sv.FewShotClassifier(model, unlabelled=None, **options).fit(X, y)
    if classifier is not None:
        for row, chances in zip(rows, classifier.predict_proba(X), strict=True):
            if row.labelled_by != _YOU:
                row.label = str(classifier.classes_[chances.argmax()])
                row.probability = round(float(chances.max()), 3)
                row.labelled_by = _NAMES if names else _EXAMPLES
    if arguments.ask:
        kept = [i for i, row in enumerate(rows) if not row.is_dropped]
        labelled = [y[i] for i in kept]
        asked = sv.select_images(X[kept], arguments.ask, labelled=labelled, model=model, **options)
        for number, row in enumerate(rows[kept][asked], 1):
            row.ask = number
    return [(image, row) for image, row in zip(X, rows, strict=True) if row.is_listed]


def _read_rows(arguments: argparse.Namespace) -> tuple[list[_Row], list[str]]:
    """A row for each image, with the user's own label if any, and the names to classify by."""
    data = sv.datasets.load_dataset(arguments.images, boxes=False, labelled=False)
    data.columns = {k: v for k, v in (data.columns or {}).items() if k.casefold() in _FOR_EXPORT}
    rows = {
        _key(image): _Row(image, others=_others(data, i)) for i, image in enumerate(data.images)
    }
    names = [name.strip() for name in (arguments.classes or "").split(",") if name.strip()]
    earlier_names, csv = set(), arguments.csv
    paths = [arguments.labels] * bool(arguments.labels)
    is_both = bool(paths) and _key(paths[0]) == _key(csv)
    if _content(csv) and not is_both:
        paths.append(csv)
    for path in paths:
        is_output = _key(path) == _key(csv)
        for found in _read_table(path, is_output, is_labels=is_both or not is_output):
            row = rows.get(key := _key(found.image))
            earlier_names |= set(filter(None, str(found.others.pop(_UNUSED, "")).split(",")))
            if found.labelled_by == _NAMES:
                earlier_names.add(found.label)
            if row is None and (found.is_edited if is_output else found.labelled_by == _YOU):
                row = rows[key] = _Row(found.image, is_listed=False)
            if row is not None:
                row.is_listed |= is_output
                _merge(row, found, paths)
    names = names or sorted(earlier_names)
    spelling = {spelling_key(name): name for name in names}
    names = list(spelling.values())
    for row in (row for row in rows.values() if row.label):
        row.label = spelling.setdefault(spelling_key(row.label), row.label)
    return list(rows.values()), names


def _read_table(path: str, is_output: bool, is_labels: bool) -> list[_Row]:
    """Those of a table or of class folders. A label is the user's, unless it is still a guess."""
    data = sv.datasets.load_splits(path)
    columns = {name.casefold(): cells for name, cells in (data.columns or {}).items()}
    is_ours = bool(columns.keys() & {"probability", "labelled_by"})
    if is_ours and "guess" not in columns:
        raise ValueError(
            f"{path} has lost the column guess, which tells your labels from the model's. Put it "
            "back. If all the labels are yours, delete probability and labelled_by too."
        )
    if not (is_ours or is_labels):
        raise FileExistsError(
            f"{path} is not from this command. Choose another name, or also give it as --labels."
        )
    labels, rows = data.target.copy(), []
    if not is_ours:
        labels[are_unlabelled(labels)] = ""
    if is_output and any(str(c).strip() for c in columns.get("label", data.target)[labels == ""]):
        raise FileExistsError(  # It may be a class, which would be lost.
            f"The label -1 in {path} means no label, and would be replaced. Clear those cells, "
            "or rename the class."
        )
    for i, (image, label) in enumerate(zip(data.images, labels.tolist(), strict=True)):
        guess, by = (str(columns[c][i]) if c in columns else "" for c in ("guess", "labelled_by"))
        is_guess = spelling_key(label) == spelling_key(guess) and by in ("", _NAMES, _EXAMPLES)
        by = "" if not label else by if is_guess else _YOU
        rows.append(_Row(image, label, by, others=_others(data, i)))
    return rows


def _others(data: Data, row: int) -> dict[str, Any]:
    """A row's cells in the columns that are not ours. A decimal is written back as a number."""
    names = (name for name in data.columns or {} if name.casefold() not in ("image", *_COLUMNS))
    cells = {name: data.columns[name][row] for name in names}
    return cells | {name: float(c) for name, c in cells.items() if _DECIMAL.fullmatch(str(c))}


def _content(path: str) -> bytes:
    file = Path(path).expanduser()
    return file.read_bytes() if file.is_file() else b""


def _merge(row: _Row, found: _Row, paths: list[str]) -> None:
    row.others |= found.others
    if found.labelled_by != _YOU:
        return
    if row.label and spelling_key(row.label) != spelling_key(found.label):
        raise ValueError(
            f"You labelled {sv.images.image_name(row.image, 0)} both {row.label!r} and "
            f"{found.label!r}, in {' and '.join(paths)}. Make them agree."
        )
    row.label, row.labelled_by, row.probability = found.label, _YOU, 1


def _key(image: Any) -> str:
    """The same for an image, however a table spells its path."""
    if isinstance(image, str):
        return os.path.realpath(os.path.expanduser(image))
    return sv.images.image_reference(image)


def _print_summary(rows: list[_Row]) -> None:
    counts = Counter(row.label for row in rows if row.label)
    own = Counter(row.label for row in rows if row.labelled_by == _YOU)
    unsure = Counter(row.label for row in rows if row.label and (row.probability or 0) < 0.9)
    if lines := [(name, counts[name], own[name], unsure[name]) for name in sorted(counts)]:
        print(format_table(("Class", "Images", "Yours", "Under 90%"), lines), end="\n\n")
    if asked := [(sv.images.image_name(row.image, 0), row.label) for row in rows if row.ask]:
        print(format_table(("Label next", "Guess"), asked), end="\n\n")
    print(
        f"You labelled {own.total():,} of {counted(len(rows), 'image')}. Correct a label, or "
        "confirm it with 'you' under labelled_by, and run this again."
    )
