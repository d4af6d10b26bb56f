"""Which columns of a table hold the images, their classes, their splits and their boxes."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath

import numpy as np

from .._utils import Table, spelling_key
from ..images import EncodedImage, as_image, find_splits, is_image_name
from ._bunch import clip_boxes

SAMPLE_ROWS = 50
# Headings are compared without case or punctuation. Of several for labels, the first here is read.
_IMAGE_HEADING = re.compile(
    r"(image|img|photo|picture|file)+(path|name)?s?|(relative|rel|full)?paths?"
)
_LABEL_HEADINGS = [
    word + ending
    for word in ("label", "class", "category", "target")
    for ending in ("name", "", "s", "id")
]
_SPLIT_HEADINGS = ("split", "splits", "subset", "partition")
# A table's only other column holds its classes, unless it has one of these names.
_NO_CLASS = re.compile(
    r"|unnamed\d*|index|idx|row|no|(image|img|file)?id|k?fold|(is)?(train|test|val(id)?)"
    r"|text|captions?|prompt|description|objects|width|height|b?box|ur[li]"
)
# The headings of a box, without a prefix such as bbox_. Those with a width give no far corner.
_BOXES = [
    "xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom", "x y w h",
    "x y width height", "left top width height", "xmin ymin width height",
]  # fmt: skip
# 1,200 is ambiguous, so it does not match.
_COORDINATE = re.compile(r"-?\d{1,9}(\.\d*|,(?!\d{3}$)\d+)?([eE](-\d+|\+0?[0-5]))?")


def names_images(headings: Iterable[str]) -> bool:
    return any(_IMAGE_HEADING.fullmatch(_folded(heading)) for heading in headings)


def image_column(table: Table) -> int:
    """The position of the images, from each column's name and first values."""
    samples = [list(map(as_image, cells[:SAMPLE_ROWS])) for cells in table.columns]
    paths = [[cell for cell in cells if isinstance(cell, str) and cell] for cells in samples]

    def rank(position: int) -> tuple[bool, bool, bool]:
        holds_files = any(isinstance(cell, EncodedImage) for cell in samples[position])
        is_named = names_images([table.header[position]]) and (holds_files or bool(paths[position]))
        return holds_files or any(map(is_image_name, paths[position])), is_named, holds_files

    ranks = list(map(rank, range(len(samples))))
    if not any(map(any, ranks)):
        raise ValueError(
            f"{table.source} has no column of images among {_listing(table)}. Name one 'path'."
        )
    best = [position for position, each in enumerate(ranks) if each == max(ranks)]
    # A file's name may stand beside its path.
    names = {tuple(PureWindowsPath(path).name for path in paths[position]) for position in best}
    if len(best) > 1 and max(ranks)[0] and (len(names) > 1 or max(ranks)[2]):
        raise ValueError(
            f"{table.source} has two columns of images, {table.header[best[0]]!r} and "
            f"{table.header[best[1]]!r}. Name the one to read 'path', and the other 'other'."
        )
    return max(best, key=lambda position: any("/" in p or "\\" in p for p in paths[position]))


def label_column(table: Table, image: int, name: str | None, required: bool | None) -> int | None:
    """The position of the classes, if any. With ``required=False``, they are not looked for."""
    if required is False:
        return None
    headings = list(map(_folded, table.header))
    wanted = _LABEL_HEADINGS if name is None else [_folded(name)]
    found = [headings.index(heading) for heading in wanted if heading in headings]
    if name is None and not found:
        found = [p for p in range(len(headings)) if p != image and _may_hold_classes(table, p)]
        if not found and not required:
            return None
        found = found if len(found) == 1 else []
    if not found:
        raise ValueError(
            f"{table.source} has no column {name or 'label'!r} among {_listing(table)}. Name the "
            "column of classes with label_column, or --label-column in a command."
        )
    if headings.count(headings[found[0]]) > 1:
        raise ValueError(f"{table.source} has two columns {table.header[found[0]]!r}. Rename one.")
    return found[0]


def _may_hold_classes(table: Table, position: int) -> bool:
    cells = list(map(str, table.columns[position]))
    return not (
        _NO_CLASS.fullmatch(_folded(table.header[position]))
        or position in (split_column(table), *box_columns(table)[1])
        or _holds_splits(cells, least=1)
        or any(map(is_image_name, cells[:SAMPLE_ROWS]))
        or (len(set(cells)) == len(cells) > 3 and all(map(str.isdecimal, cells)))  # Row numbers.
    )


def split_column(table: Table) -> int | None:
    """The position of the splits: by its heading, or else by names such as train and test."""
    headings = list(map(_folded, table.header))
    named = (headings.index(heading) for heading in _SPLIT_HEADINGS if heading in headings)
    others = (p for p, name in enumerate(headings) if name not in _LABEL_HEADINGS)
    return next(named, next((p for p in others if _holds_splits(table.columns[p])), None))


def _holds_splits(cells: Sequence[object], least: int = 2) -> bool:
    names = {cell.casefold() for cell in cells if isinstance(cell, str) and cell}
    return least <= len(names) < 9 and bool(find_splits({name: {""} for name in names}))


def names_in(table: Table, position: int | None, *, are_classes: bool) -> np.ndarray:
    """A column of classes or splits as text, with "" for none, and one spelling for each name."""
    if position is None:
        return np.full(len(table.numbers), "")
    heading, cells = table.header[position], table.columns[position]
    if {list, dict, np.ndarray} & set(map(type, cells)):
        raise ValueError(
            f"{table.source}: the column {heading!r} has several values in a row, and an image "
            "takes one class. Name another column with label_column or --label-column."
        )
    counts = Counter(texts := list(map(_text, cells)))
    usual: dict[str, str] = {}
    in_order = sorted(counts, key=lambda text: (not text.isprintable(), "." in text, -counts[text]))
    spelt = {text: usual.setdefault(spelling_key(text), text) for text in in_order}
    if respelt := [f"{text!r} as {name!r}" for text, name in spelt.items() if text != name]:
        message = f"{table.source}: the column {heading!r} is read with {', '.join(respelt[:5])}."
        warnings.warn(message, stacklevel=3)
    # scikit-learn's mark of a missing label, unless it is on a scale such as -1, 0 and 1.
    others = usual.keys() - {"", "-1"}
    if are_classes and "-1" in usual and others - {"0", "1"} and "-2" not in others:
        message = f"{table.source}: -1 in the column {heading!r} is read as an empty cell."
        warnings.warn(message, stacklevel=3)
        spelt = {text: name * (name != usual["-1"]) for text, name in spelt.items()}
    return np.array([spelt[text] for text in texts])


def _text(cell: object) -> str:
    if isinstance(cell, (float, np.floating)):  # Beside a missing value, 1 becomes 1.0.
        cell = None if cell != cell else int(cell) if cell.is_integer() else cell
    return "" if cell is None else unicodedata.normalize("NFC", str(cell).strip())


def box_columns(table: Table) -> tuple[str, list[int]]:
    headings = [re.sub("^b?box", "", _folded(heading)) for heading in table.header]
    names = next((names for names in _BOXES if set(names.split()) <= set(headings)), "")
    return names, list(map(headings.index, names.split()))


def boxes_in(table: Table, images: Sequence[str]) -> np.ndarray | None:
    """Each row's left, top, right and bottom, or NaN. None without boxes in pixels."""
    names, positions = box_columns(table)
    if not positions:
        return None
    boxes = np.empty((len(table.numbers), 4))
    for row, cells in enumerate(zip(*(table.columns[p] for p in positions), strict=True)):
        texts = list(map(_text, cells))
        if any(texts) and not all(map(_COORDINATE.fullmatch, texts)):
            raise ValueError(f"{table.place(row)}: {texts} is no box of {names}, in plain numbers.")
        boxes[row] = [float(text.replace(",", ".") or "nan") for text in texts]
    if " w" in names:
        boxes[:, 2:] += boxes[:, :2]
    are_fractions = np.nan_to_num(boxes).max() < 2
    return None if are_fractions else clip_boxes(boxes, (np.inf, np.inf), images)


def _listing(table: Table) -> str:
    return ", ".join(map(repr, filter(None, table.header)))


def _folded(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()
