"""The files that a command may write: a page of thumbnails, and a table for a user to edit."""

import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

import sklearn_semvis as sv

from .._utils import check_output_path, format_csv, printable, write_csv

_BOX = ("xmin", "ymin", "xmax", "ymax")


def check_outputs(table: str | None, page: str | None, inputs: Iterable[str] = ()) -> None:
    """Fail before the work if either could not be written, or would replace one of ``inputs``."""
    if table:
        check_output_path(table, "table", (".csv",), inputs)
    if page:
        sv.report.check_report_path(page, plots=False)


def announce(*paths: str | None) -> None:
    """Name the files that were written."""
    for path in filter(None, paths):
        print(f"Wrote {printable(path)}", file=sys.stderr)


def write_sheet(
    path: str,
    images: Sequence["sv.images.ImageLike"],
    columns: Mapping[str, Sequence[str | float | None]],
    order: Iterable[int] | None = None,
    *,
    keeps_edits: bool = False,
) -> None:
    """Write each image's name, its cell of each column, and its box if any image is a crop.

    An older table that differs may hold a user's work. It is saved under a numbered name, unless
    the new one ``keeps_edits``.
    """
    names = [sv.images.image_name(image, row) for row, image in enumerate(images)]
    table = {"image": names, **columns}
    if any(boxes := list(map(crop_box, images))):
        table |= {side: [box and box[i] for box in boxes] for i, side in enumerate(_BOX)}
    rows = list(zip(*table.values(), strict=True))
    text = format_csv([list(table), *(rows if order is None else (rows[row] for row in order))])
    file = Path(path).expanduser()
    if (
        not keeps_edits
        and file.is_file()
        and file.read_text("utf-8-sig", "replace") not in ("", text)
    ):
        numbered = (file.with_stem(f"{file.stem}-old{number}") for number in count(1))
        spare = shutil.copy2(file, next(name for name in numbered if not name.exists()))
        print(f"Saved the older table as {printable(spare)}", file=sys.stderr)
    write_csv(path, text)


def crop_box(image: "sv.images.ImageLike") -> tuple[int, int, int, int] | None:
    inner = image.image if isinstance(image, sv.images.Raster) else image
    return inner.box if isinstance(inner, sv.images.Crop) else None
