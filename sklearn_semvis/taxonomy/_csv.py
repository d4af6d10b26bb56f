"""The two CSV files that users write: class names with their synsets, and a hierarchy."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile

from .._utils import CsvRow, format_csv, read_csv_rows, unescaped_cell
from ._build import Parts
from ._cells import restored_together
from ._edge_table import from_edge_table
from ._headings import CHILD, PARENT, Field, child_and_parent, level_fields, read_fields
from ._layout import ADVICE, from_table
from ._lexicon import normalize
from ._table import Table, one_spelling

_MAX_TITLE_ROWS = 20
# The headings of a synsets file's two columns. Where a file has several, the earliest here is read.
_SYNSET_HEADINGS = (
    ("label", "class", "class name", "category", "name", "folder"),
    ("synset", "wnid", "concept", "synset id", "wordnet id", "wordnet", "id"),
)


def read_synsets(path: str | os.PathLike[str]) -> dict[str, str]:
    """Read a CSV file that says which concept each class is.

    The columns are ``label`` and ``synset`` (or ``wnid``); others are ignored. A class whose
    synset is blank is left to be looked up by its name. The file is UTF-8, and may be as a
    spreadsheet saves it: with semicolons or tabs, a byte-order mark, blank rows and a title.

    Parameters
    ----------
    path : path-like

    Returns
    -------
    dict
        The ``mapping`` for :class:`Taxonomy`'s methods, which match its keys in any letter case.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "synsets.csv"
    >>> _ = path.write_text("Label;Synset\\ntiger;tiger.n.02\\n")
    >>> read_synsets(path)
    {'tiger': 'tiger.n.02'}
    """
    table = _read_table(path, _is_synsets_header, ("label", "synset"), "label,synset")
    labels, synsets = _synset_columns(table.header) if table.header else ([0], [1])
    found: dict[str, tuple[str, str]] = {}
    columns = [table.columns[column] for column in (labels[0], *synsets)]
    for place, label, *given in zip(table.places, *columns, strict=True):
        if not (synset := next(filter(None, given), None)):
            continue
        if not label:
            raise ValueError(f"{place}: {synset!r} has no label. Add it.")
        line = place.rpartition(", ")[2]
        earlier, earlier_line = found.setdefault(label, (synset, line))
        if earlier.casefold() != synset.casefold():
            raise ValueError(
                f"{path}: {label!r} is {earlier!r} on {earlier_line} and {synset!r} on {line}. "
                "Keep one of the two."
            )
    return {label: synset for label, (synset, _) in found.items()}


def read_hierarchy(path: str | os.PathLike[str]) -> Parts:
    table = _read_table(path, _is_hierarchy_header, ("child", "parent"), ADVICE)
    if table.header:
        return from_table(table)
    children, parents = one_spelling(*restored_together(*table.columns))
    mentions = Counter(children + parents)
    edges = zip(children, parents, strict=True)
    isolated = [all(mentions[concept] == 1 for concept in edge if concept) for edge in edges]
    if len(isolated) > 1 and isolated[0] and not any(isolated[1:]):
        raise ValueError(
            f"{table.places[0]}: {[children[0], parents[0]]} is linked to nothing else, so it may "
            f"be a header. Start the file with the header {ADVICE}."
        )
    if len(set(parents) - {None, *children}) > len(set(children) - set(parents)):
        raise ValueError(
            f"{path} has more roots than leaves, so its first column may hold the parents. Start "
            "the file with the header child,parent or parent,child."
        )
    return from_edge_table(table, Field("child", [0]), Field("parent", [1]))


def format_synsets(rows: Iterable[Sequence[str]]) -> str:
    """The text of a file for `read_synsets`, escaped so that a spreadsheet reads only text."""
    header = "label", "synset", "parent", "definition", "check"
    return format_csv([header, *rows])


def _read_table(
    path: str | os.PathLike[str],
    is_header: Callable[[CsvRow, list[CsvRow]], bool],
    usual_headings: tuple[str, str],
    expected: str,
) -> Table:
    """The rows below the header. A file without one has two columns, and an empty ``header``."""

    def find_header(rows: list[CsvRow]) -> CsvRow | None:
        """A title may also hold the words of a header, but is seldom as wide."""
        headers = [row for row in rows[:_MAX_TITLE_ROWS] if is_header(row, rows)]
        return max(headers, key=_n_filled, default=None)

    def fits_its_header(rows: list[CsvRow]) -> bool:
        """Under a header of one column, the delimiter is one that splits no row."""
        header = find_header(rows)
        return header is not None and (header.is_split or not any(row.is_split for row in rows))

    table = [
        CsvRow(line, list(map(_unescaped, cells)))
        for line, cells in read_csv_rows(path, fits_its_header)
        if not cells[0].startswith("```")  # The fence of a Markdown code block.
    ]
    if header := find_header(table):
        names = _folded(header)
        rows = [row for row in table if row.line > header.line and _folded(row) != names]
        columns = range(len(header.cells))
    else:
        rows = list(dropwhile(lambda row: not row.is_split, table))
        first = min((next(i for i, cell in enumerate(r.cells) if cell) for r in rows), default=0)
        columns = range(first, first + 2)
        opening = next(iter(rows or table), None)
        if opening and set(usual_headings) & set(_folded(opening)):
            raise ValueError(
                f"{path}, line {opening.line}: {opening.cells} looks like a header, but does not "
                f"name both columns. Start the file with the header {expected}."
            )
    if not rows:
        raise ValueError(f"{path} has no rows of {expected}. Write one for each class.")
    for line, cells in rows:
        if any(cells[columns.stop :]):
            raise ValueError(
                f"{path}, line {line}: too many cells in {cells}. Name the columns in a header "
                f"({expected}), and put quotes round a name that holds the delimiter."
            )
    return Table(
        str(path),
        header.cells if header else [],
        [[row.cells[i] if i < len(row.cells) else "" for row in rows] for i in columns],
        [f"{path}, line {row.line}" for row in rows],
        from_file=True,
    )


def _unescaped(cell: str) -> str:
    return unescaped_cell(unicodedata.normalize("NFC", cell))


def _n_filled(row: CsvRow) -> int:
    return sum(map(bool, row.cells))


def _folded(row: CsvRow) -> list[str]:
    return [cell.casefold() for cell in row.cells]


def _synset_columns(header: Iterable[str]) -> tuple[list[int], list[int]]:
    """The columns that may hold the labels, and those that may hold the synsets."""
    names = [normalize(cell).strip("#:* ") for cell in header]
    labels, synsets = (
        [
            names.index(heading + ending)
            for heading in side
            for ending in ("", "s", " name", " id")
            if heading + ending in names
        ]
        for side in _SYNSET_HEADINGS
    )
    return labels, synsets


def _is_synsets_header(row: CsvRow, rows: list[CsvRow]) -> bool:
    return all(_synset_columns(row.cells))


def _is_hierarchy_header(row: CsvRow, rows: list[CsvRow]) -> bool:
    fields = read_fields(row.cells)
    edge = child_and_parent(fields)
    if not edge and not level_fields(fields):
        return False
    if edge and (edge[0].stem in CHILD or edge[0].ids) and edge[1].stem in PARENT:
        return True
    # Concepts may be called "n1", "family" or "species" too, but those recur in other rows.
    others = (_folded(other) for other in rows if _folded(other) != _folded(row))
    n_recurring = len(set(_folded(row)) & {name for names in others for name in names if name})
    return 2 * n_recurring < _n_filled(row)
