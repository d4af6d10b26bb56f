"""A table of images and their labels: its file formats, and the files that it lists."""

import json
import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from .._utils import CsvRow, Table, import_extra, read_csv
from ..images import EncodedImage, as_image, is_image_name
from . import _columns
from ._bunch import as_crops, labelled_images, select
from ._columns import SAMPLE_ROWS
from ._walk import JSON_SUFFIXES, PARQUET_SUFFIXES


def load_image_table(
    path: str | os.PathLike[str],
    *,
    label_column: str | None = None,
    labelled: bool | None = True,
    folders: Sequence[Path] = (),
) -> Bunch:
    """Read a CSV, JSON Lines or Parquet table that has a row for each image, or for each box.

    The images are in a column such as ``path``, ``file`` or ``image``. Relative paths start from
    the table's folder, or else from the first of these that holds the files: the folder named like
    the table, ``images`` beside the table, and the working directory. A Parquet column may hold
    the files' bytes, or Hugging Face's records. Rows with no label are left out, with a warning.

    Boxes are in columns such as ``xmin,ymin,xmax,ymax`` or ``x,y,width,height``, in pixels. If
    any file has several, the images are :class:`~sklearn_semvis.images.Crop` objects.
    Labels and splits that differ only in case, in spacing, or as 1 and 1.0 do, get one spelling.
    The label -1 is no label, except beside only 0 and 1, or beside -2.

    Parameters
    ----------
    path : str or path-like
        A UTF-8 ``.csv``, ``.tsv`` or ``.jsonl`` file, or a ``.parquet`` file (extra: ``parquet``).
    label_column : str, optional
        The column of classes. By default ``label``, ``class``, ``category`` or ``target``, or the
        only other column, unless that holds splits, row numbers or captions.
    labelled : bool or None, default=True
        With False, no labels are needed or read, and the ``target`` of every image is "".
        With None, labels are read where there are some, and the other images are kept too.
    folders : sequence of Path, optional
        More folders that relative paths may start from. With them, the files need not exist.

    Returns
    -------
    Bunch
        As from :func:`load_dataset`, in the table's order.

    Examples
    --------
    >>> folder = getfixture("tmp_path")
    >>> (folder / "1.jpg").touch()
    >>> _ = (folder / "pets.csv").write_text("File;Class\\n1.jpg;cat\\n")
    >>> load_image_table(folder / "pets.csv").target.tolist()
    ['cat']
    """
    table = _read(file := Path(path).expanduser().absolute())
    image, split = _columns.image_column(table), _columns.split_column(table)
    label = _columns.label_column(table, image, label_column, labelled)
    images = list(map(as_image, table.columns[image]))
    labels = _columns.names_in(table, label, are_classes=True)
    for row, (each, name) in enumerate(zip(images, labels.tolist(), strict=True)):
        if name and not each:
            raise ValueError(f"{table.place(row)}: {name!r} has no image. Add it, or drop the row.")
        if isinstance(each, EncodedImage):
            images[row] = EncodedImage(each.content, f"{table.place(row)} {each.name}".strip())
    has_image = np.array(list(map(bool, images)))
    if not (kept := has_image & (labels != "") if labelled else has_image).any():
        raise ValueError(f"{file} has no row with an image and a label.")
    if len(lost := np.flatnonzero(has_image & ~kept)):
        message = f"{len(lost):,} image(s) have no label and are left out, such as that in"
        warnings.warn(f"{message} {table.place(lost[0])}.", stacklevel=2)
    others = {}
    for position, name in enumerate(table.header):
        if name and position != image:  # A repeated heading is numbered, as pandas does.
            n_earlier = table.header[:position].count(name)
            others[f"{name}.{n_earlier}" if n_earlier else name] = table.columns[position]
    splits = _columns.names_in(table, None if split == label else split, are_classes=False)
    data = labelled_images(
        _located(images, file, folders),
        labels,
        splits=splits if any(splits) else None,
        columns={name: np.fromiter(cells, object) for name, cells in others.items()},
    )
    return select(_with_boxes(data, table, labelled is False), kept)


def _read(file: Path) -> Table:
    if not file.is_file():
        raise FileNotFoundError(f"There is no table {file}.")
    if file.suffix.lower() in PARQUET_SUFFIXES:
        table = _read_parquet(file)
    elif file.suffix.lower() in JSON_SUFFIXES:
        table = _read_json_lines(file)
    elif not (table := read_csv(file, _find_header, "path,label")).header:
        raise ValueError(f"{file} is not a table of images. Start it with the header path,label.")
    if not table.numbers:
        raise ValueError(f"{file} has no rows of path,label.")
    return table


def _find_header(rows: list[CsvRow]) -> CsvRow | None:
    """Titles may precede the header. Where there is none, the columns are numbered."""
    above = None
    for row in rows[:SAMPLE_ROWS]:
        if any(map(is_image_name, row.cells)):
            names = [f"column {number}" * bool(cell) for number, cell in enumerate(row.cells, 1)]
            is_header = above and (above.n_filled > 1 or _columns.names_images(above.cells))
            return above if is_header else CsvRow(row.line - 1, names)
        if row.n_filled > 1 and _columns.names_images(row.cells):
            return row
        above = above if above and above.n_filled > 1 and row.n_filled < 2 else row
    return next((row for row in rows[:1] if _columns.names_images(row.cells)), None)


def _read_json_lines(file: Path) -> Table:
    records = {}
    for number, line in enumerate(file.read_bytes().splitlines(), 1):
        try:
            if line.strip():
                records[number] = {**json.loads(line)}
        except (ValueError, TypeError) as error:
            raise ValueError(f"{file}, line {number} is not a JSON object ({error}).") from error
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    columns = [[record.get(key) for record in records.values()] for key in header]
    return Table(str(file), header, columns, list(records), "record")


def _read_parquet(file: Path) -> Table:
    parquet = import_extra("pyarrow.parquet", extra="parquet", needed_for="A Parquet table")
    try:
        with parquet.ParquetFile(file) as opened:
            content = opened.read()
    except (ValueError, OSError) as error:
        raise ValueError(f"{file} is damaged, or is not a Parquet file ({error}).") from error
    names = [name for name in content.column_names if not name.startswith("__index_")]
    columns = {name: content[name].to_pylist() for name in names}
    # Hugging Face stores each class as a number, or -1 for none, and lists their names apart.
    about = json.loads((content.schema.metadata or {}).get(b"huggingface", "{}"))
    for name, feature in about.get("info", {}).get("features", {}).items():
        if "names" in feature and name in columns:
            columns[name] = list(map(dict(enumerate(feature["names"])).get, columns[name]))
    return Table(str(file), list(columns), list(columns.values()), range(len(content)))


def _with_boxes(data: Bunch, table: Table, is_listing: bool) -> Bunch:
    """Add the table's boxes. Where a file has several rows, each box becomes an image."""
    file, n_rows = Counter(filter(None, data.images)).most_common(1)[0]
    boxes = None
    # In a mere list of files, such headings may mean anything, like a place and a size.
    with suppress(ValueError) if is_listing and n_rows == 1 else nullcontext():
        boxes = _columns.boxes_in(table, data.images)
    if n_rows == 1:
        data.boxes = boxes
    elif boxes is not None:
        data.images[:] = as_crops(data.images, boxes)
        for position in _columns.box_columns(table)[1]:
            del data.columns[table.header[position]]
    elif not is_listing:
        warnings.warn(
            f"{table.source} lists {file} {n_rows} times, and each row counts as an image. If the "
            "rows are boxes, give them in pixels, as xmin, ymin, xmax and ymax.",
            stacklevel=3,
        )
    return data


def _absolute(path: str, folder: Path) -> str:
    """The path as it is spelled here: Windows writes backslashes, and macOS decomposes accents."""
    spellings = [path]
    if "\\" in path or not path.isascii():
        slashed = path.replace("\\", "/").replace("\N{NO-BREAK SPACE}", " ")
        spellings += [unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")]
    first, *others = (os.path.join(folder, os.path.expanduser(each)) for each in spellings)
    return next(filter(os.path.exists, [first, *others]), first) if others else first


def _located(images: Sequence[object], table: Path, more: Sequence[Path]) -> Sequence[object]:
    """The images with absolute paths. One folder serves all, so that no two are mixed."""
    paths = [image for image in images if isinstance(image, str) and image]
    if not paths:
        return images

    sample = paths[:: -(-len(paths) // SAMPLE_ROWS)]
    folders = [table.parent, table.with_suffix(""), table.parent / "images", Path.cwd(), *more]
    counts = [sum(os.path.isfile(_absolute(path, folder)) for path in sample) for folder in folders]
    if not any(counts) and not more:
        raise FileNotFoundError(
            f"The files that {table} lists are missing, such as {paths[0]!r}. Give their whole "
            f"names, as absolute paths or relative to {table.parent}."
        )
    folder = folders[counts.index(max(counts))]
    return [_absolute(each, folder) if each and isinstance(each, str) else each for each in images]
