"""A CSV or Parquet table of images and their labels."""

import json
import os
import re
import unicodedata
import warnings
from pathlib import Path
from typing import Any

from sklearn.utils import Bunch

from .._utils import CsvRow, import_extra, read_csv_rows
from ..images import EncodedImage, as_image, is_image_name
from ._bunch import labelled_images

_PARQUET_SUFFIXES = (".parquet", ".pq")
_CSV_SUFFIXES = (".csv", ".tsv", ".txt")
# Headings are compared without case or punctuation. Of several for labels, the first here is read.
_IMAGE_HEADING = re.compile(
    r"(image|img|photo|picture|file)+(path|name)?s?|(relative|rel|full)?paths?"
)
_LABEL_HEADINGS = [
    word + ending
    for word in ("label", "class", "category", "target")
    for ending in ("name", "", "s", "id")
]
_SAMPLE_ROWS = 50

Columns = list[tuple[str, list[Any]]]


def is_table(path: str | os.PathLike[str]) -> bool:
    """Whether a path is named as a CSV or Parquet file, and is no folder."""
    return Path(path).suffix.lower() in _CSV_SUFFIXES + _PARQUET_SUFFIXES and not os.path.isdir(
        path
    )


def load_image_table(
    path: str | os.PathLike[str], *, label_column: str | None = None, labelled: bool = True
) -> Bunch:
    """Read a CSV or Parquet table that has a row for each image.

    The images are in a column such as ``path``, ``file`` or ``image``. Relative paths start from
    the table's folder, or else from the first of these that holds the files: the folder named like
    the table, ``images`` beside the table, and the working directory. A Parquet column may hold
    the files' bytes, or Hugging Face's records. Rows with no label are left out, with a warning.

    Parameters
    ----------
    path : str or path-like
        A UTF-8 ``.csv`` or ``.tsv`` file, or a ``.parquet`` file (extra: ``parquet``).
    label_column : str, optional
        The column of classes. By default ``label``, ``class``, ``category`` or ``target``, or the
        only other column.
    labelled : bool, default=True
        With False, no labels are needed or read, and the ``target`` of every image is "".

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
    return read_image_table(path, label_column, labelled=labelled, keep_unlabelled=not labelled)


def read_image_table(
    path: str | os.PathLike[str], label_column: str | None, *, labelled: bool, keep_unlabelled: bool
) -> Bunch:
    """As `load_image_table`, but rows with no label may be kept, with the target ""."""
    table = Path(path).expanduser().absolute()
    if not table.is_file():
        raise FileNotFoundError(f"There is no table {table}.")
    read = _read_parquet if table.suffix.lower() in _PARQUET_SUFFIXES else _read_csv
    images, labels, places = [], [], []
    for place, image, label in read(table, label_column, labelled):
        if not (label := _label_text(label)) and not (keep_unlabelled and image):
            if image:
                places.append(place)
        elif not (image := as_image(image)):
            raise ValueError(f"{table}, {place}: {label!r} has no image. Add it, or drop the row.")
        else:
            if isinstance(image, EncodedImage):
                image = EncodedImage(image.content, f"{table}, {place} {image.name}".strip())
            images.append(image)
            labels.append(label)
    if not images:
        raise ValueError(
            f"{table} has no row with an image{' and a label' * (not keep_unlabelled)}."
        )
    if places:
        warnings.warn(
            f"{len(places):,} image(s) in {table} have no label and are left out, such as that on "
            f"{places[0]}.",
            stacklevel=2,
        )
    return labelled_images(_located(images, table), labels)


def _read_csv(table: Path, label_column: str | None, labelled: bool) -> list[tuple[str, Any, Any]]:
    rows = read_csv_rows(table, lambda rows: _first_row(rows, labelled) is not None)
    if (start := _first_row(rows, labelled)) is None:
        raise ValueError(f"{table} is not a table of images. Start it with the header path,label.")
    names, rows = rows[start].cells, rows[start:]
    if any(map(is_image_name, names)):  # There is no header.
        names = [f"column {number}" if cell else "" for number, cell in enumerate(names, 1)]
    else:  # Joined files repeat their header.
        rows = [row for row in rows if row.cells != names]
    width = max(position for position, name in enumerate(names) if name) + 1
    for row in rows:
        if any(row.cells[width:]):
            raise ValueError(
                f"{table}, line {row.line}: too many cells in {row.cells}. Name every column in "
                "the header, and put quotes round text that holds the delimiter."
            )
        row.cells.extend([""] * (width - len(row.cells)))
    sample = [(names[i], [row.cells[i] for row in rows[:_SAMPLE_ROWS]]) for i in range(width)]
    image = _image_column(table, sample)
    if not labelled:
        return [(f"line {row.line}", row.cells[image], None) for row in rows]
    label = _label_column(table, sample, image, label_column)
    return [(f"line {row.line}", row.cells[image], row.cells[label]) for row in rows]


def _first_row(rows: list[CsvRow], labelled: bool) -> int | None:
    """The position of the header, or of the first image if there is none. Titles may precede it."""
    above = None
    for position, row in enumerate(rows[:_SAMPLE_ROWS]):
        if any(map(is_image_name, row.cells)):
            is_whole = row.is_split or not labelled
            return above if above is not None else position if is_whole else None
        if row.is_split:
            if any(_IMAGE_HEADING.fullmatch(_folded(cell)) for cell in row.cells):
                return position
            above = position
    return None


def _read_parquet(
    table: Path, label_column: str | None, labelled: bool
) -> list[tuple[str, Any, Any]]:
    parquet = import_extra("pyarrow.parquet", extra="parquet", needed_for="A Parquet table")
    try:
        with parquet.ParquetFile(table) as file:
            content = file.read()
    except (ValueError, OSError) as error:
        raise ValueError(f"{table} is damaged, or is not a Parquet file ({error}).") from error
    content = content.select([n for n in content.column_names if not n.startswith("__index_")])
    sample = [(name, content[name][:_SAMPLE_ROWS].to_pylist()) for name in content.column_names]
    images = content[image := _image_column(table, sample)].to_pylist()
    if not labelled:
        return [(f"row {n}", each, None) for n, each in enumerate(images)]
    labels = content[label := _label_column(table, sample, image, label_column)].to_pylist()
    # Hugging Face stores each class as a number, or -1 for none, and lists their names apart.
    about = json.loads((content.schema.metadata or {}).get(b"huggingface", "{}"))
    feature = about.get("info", {}).get("features", {}).get(content.column_names[label], {})
    if "names" in feature:
        labels = list(map(dict(enumerate(feature["names"])).get, labels))
    if any(isinstance(value, list | dict) for value in labels):
        raise ValueError(
            f"{table}: the column {content.column_names[label]!r} has several values in a row, "
            "and an image takes one class. Name another column with label_column or --label-column."
        )
    return [(f"row {n}", *pair) for n, pair in enumerate(zip(images, labels, strict=True))]


def _image_column(table: Path, sample: Columns) -> int:
    """The position of the images, from each column's name and first values."""

    def rank(position: int) -> tuple[bool, bool, bool, bool]:
        values = [as_image(value) for value in sample[position][1]]
        paths = [value for value in values if isinstance(value, str) and value]
        is_named = bool(_IMAGE_HEADING.fullmatch(_folded(sample[position][0])))
        holds_files = any(isinstance(value, EncodedImage) for value in values)
        return (
            holds_files or any(map(is_image_name, paths)),
            is_named and (holds_files or bool(paths)),
            holds_files,
            any("/" in path or "\\" in path for path in paths),
        )

    image = max(range(len(sample)), key=rank, default=None)
    if image is None or not any(rank(image)[:2]):
        raise ValueError(
            f"{table} has no column of images among {_listing(sample)}. Name one 'path'."
        )
    return image


def _label_column(table: Path, sample: Columns, image: int, label_column: str | None) -> int:
    names, listing = [_folded(name) for name, _ in sample], _listing(sample)
    wanted = _LABEL_HEADINGS if label_column is None else [_folded(label_column)]
    found = [names.index(name) for name in wanted if name in names]
    if label_column is None and not found:
        found = [position for position, name in enumerate(names) if name and position != image]
        found = found if len(found) == 1 else []
    if not found:
        raise ValueError(
            f"{table} has no column {label_column or 'label'!r} among {listing}. Name the column "
            "of classes with label_column, or --label-column in a command."
        )
    if names.count(names[found[0]]) > 1:
        raise ValueError(f"{table} has two columns named {sample[found[0]][0]!r}. Rename one.")
    return found[0]


def _listing(sample: Columns) -> str:
    return ", ".join(repr(name) for name, _ in sample if name)


def _folded(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _label_text(label: Any) -> str:
    if isinstance(label, float):  # pandas turns whole numbers into floats beside a missing value.
        label = None if label != label else int(label) if label.is_integer() else label
    return "" if label is None else unicodedata.normalize("NFC", str(label).strip())


def _absolute(path: str, folder: Path) -> str:
    """The path as it is spelled here: Windows writes backslashes, and macOS decomposes accents."""
    spellings = [path]
    if "\\" in path or not path.isascii():
        slashed = path.replace("\\", "/")
        spellings += [unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")]
    first, *others = (os.path.join(folder, os.path.expanduser(each)) for each in spellings)
    return next(filter(os.path.exists, [first, *others]), first) if others else first


def _located(images: list[Any], table: Path) -> list[Any]:
    """The images with absolute paths. One folder serves all, so that no two are mixed."""
    paths = [image for image in images if isinstance(image, str)]
    if not paths:
        return images

    sample = paths[:: -(-len(paths) // _SAMPLE_ROWS)]
    folders = [table.parent, table.with_suffix(""), table.parent / "images", Path.cwd()]
    counts = [sum(os.path.isfile(_absolute(path, folder)) for path in sample) for folder in folders]
    if not any(counts):
        raise FileNotFoundError(
            f"The files that {table} lists are missing, such as {paths[0]!r}. Give their whole "
            f"names, as absolute paths or relative to {table.parent}."
        )
    folder = folders[counts.index(max(counts))]
    return [_absolute(image, folder) if isinstance(image, str) else image for image in images]
