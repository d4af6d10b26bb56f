"""The two CSV files that users write: class names with their synsets, and a child-parent table."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from ._lexicon import normalize

_DELIMITERS = ",;\t|"
# The headings of each file's two columns. Where a file has several, the earliest here is read.
_SYNSET_HEADINGS = (
    ("label", "class", "class name", "category", "name", "folder"),
    ("synset", "wnid", "concept", "synset id", "wordnet id", "wordnet", "id"),
)
_EDGE_HEADINGS = (
    (
        "child",
        "children",
        "hyponym",
        "subclass",
        "subcategory",
        "node",
        "label",
        "class",
        "concept",
    ),
    ("parent", "hypernym", "superclass", "supercategory"),
)
# A spreadsheet takes such a cell for a formula, a number, a date or a truth value.
_NOT_PLAIN_TEXT = re.compile(r"(?!(0|[1-9]\d{0,8})$)[\W\d]|(true|false)$", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_split(self) -> bool:
        return sum(map(bool, self.cells)) > 1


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
    first_rows: dict[str, _Row] = {}
    for row in _read_columns(path, _SYNSET_HEADINGS)[0]:
        label, synset = row.cells
        if synset:
            earlier = first_rows.setdefault(label, row)
            if earlier.cells[1].casefold() != synset.casefold():
                raise ValueError(
                    f"{path}: {label!r} is {earlier.cells[1]!r} on line {earlier.line} and "
                    f"{synset!r} on line {row.line}. Keep one of the two."
                )
    return {label: row.cells[1] for label, row in first_rows.items()}


def read_edges(path: str | os.PathLike[str]) -> list[tuple[str, str]]:
    """The (child, parent) pairs of a CSV file."""
    rows, has_header = _read_columns(path, _EDGE_HEADINGS)
    # "Animal" and "animal" are one concept, not a second root. Single letters keep their case.
    spellings: dict[str, str] = {}

    def spelling(name: str) -> str:
        key = normalize(name).rstrip(".") if len(name) > 1 else name
        return spellings.setdefault(key, name)

    children = [spelling(row.cells[0]) for row in rows]
    parents = [row.cells[1] and spelling(row.cells[1]) for row in rows]
    edges = list(zip(children, parents, strict=True))

    mentions = Counter(concept for edge in edges for concept in edge if concept)
    isolated = [all(mentions[concept] <= 1 for concept in edge) for edge in edges]
    for row, is_isolated in zip(rows, isolated, strict=True):
        if is_isolated and not row.cells[1]:
            raise ValueError(
                f"{path}, line {row.line}: {row.cells[0]!r} has neither a parent nor children. "
                "Give it a parent, or remove the line."
            )
    if not has_header and len(rows) > 1 and isolated[0] and not any(isolated[1:]):
        raise ValueError(
            f"{path}, line {rows[0].line}: {rows[0].cells} is linked to nothing else, so it may be "
            "a header. Start the file with the header child,parent."
        )
    if not has_header and len(set(parents) - set(children)) > len(set(children) - set(parents)):
        raise ValueError(
            f"{path} has more roots than leaves, so its first column may hold the parents. Start "
            "the file with the header child,parent or parent,child."
        )
    return edges


def format_synsets(rows: Iterable[tuple[str, str]]) -> str:
    """The text of a file for `read_synsets`, escaped so that a spreadsheet reads only text."""

    def cell(text: str) -> str:
        text = "'" + text if _NOT_PLAIN_TEXT.match(text) else text
        # Any delimiter needs quotes, because the one that a spreadsheet uses depends on its locale.
        needs_quotes = any(character in text for character in _DELIMITERS + '"\r\n')
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text

    return "label,synset\n" + "".join(f"{cell(label)},{cell(synset)}\n" for label, synset in rows)


def _read_columns(
    path: str | os.PathLike[str], headings: tuple[tuple[str, ...], tuple[str, ...]]
) -> tuple[list[_Row], bool]:
    """The rows of the two columns, and whether a header named them."""
    try:
        text = unicodedata.normalize("NFC", Path(path).read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    expected = f"{headings[0][0]},{headings[1][0]}"

    def delimiter_score(delimiter: str) -> tuple[bool, int]:
        """Prefer a delimiter that reveals a header, and then the one that splits the most rows."""
        rows = _split(path, text, delimiter, strict=False)
        return _find_header(rows, headings) is not None, sum(row.is_split for row in rows)

    table = _split(path, text, max(_DELIMITERS, key=delimiter_score), strict=True)
    if header := _find_header(table, headings):
        start, first, seconds = header
        names = list(map(normalize, table[start].cells))
        rows = [row for row in table[start + 1 :] if list(map(normalize, row.cells)) != names]
        width = len(names)
    else:
        rows = list(dropwhile(lambda row: not row.is_split, table))
        first = min((next(i for i, cell in enumerate(r.cells) if cell) for r in rows), default=0)
        seconds, width = [first + 1], first + 2
        opening = next(iter(rows or table), None)
        if opening and {side[0] for side in headings} & set(map(normalize, opening.cells)):
            raise ValueError(
                f"{path}, line {opening.line}: {opening.cells} looks like a header, but does not "
                f"name both columns. Start the file with the header {expected}."
            )
    if not rows:
        raise ValueError(f"{path} has no rows of {expected}. Write one for each class.")

    pairs = []
    for line, cells in rows:
        if any(cells[width:]):
            raise ValueError(
                f"{path}, line {line}: too many cells in {cells}. Name the columns in a header "
                f"({expected}), and put quotes round a name that holds the delimiter."
            )
        cells = cells + [""] * (width - len(cells))
        pair = [cells[first], next(filter(None, (cells[second] for second in seconds)), "")]
        if pair[0]:
            pairs.append(_Row(line, pair))
        elif pair[1]:
            raise ValueError(f"{path}, line {line}: {pair[1]!r} has no {headings[0][0]}. Add it.")
    return pairs, header is not None


def _split(path: str | os.PathLike[str], text: str, delimiter: str, *, strict: bool) -> list[_Row]:
    """The rows that are not blank."""
    lines = io.StringIO(re.sub(r'(?<=") +$', "", text, flags=re.MULTILINE))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows, line = [], 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(_Row(line, list(map(_unescaped, cells))))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: a quote is misplaced or open ({error}).") from error
    return rows


def _unescaped(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _NOT_PLAIN_TEXT.match(cell[1:]) else cell


def _find_header(
    rows: list[_Row], headings: tuple[tuple[str, ...], tuple[str, ...]]
) -> tuple[int, int, list[int]] | None:
    """The header's row, the index of the first wanted column, and candidates for the second."""
    for position, row in enumerate(rows[:20]):
        names = [normalize(cell).strip("#:* ") for cell in row.cells]
        firsts, seconds = (
            [
                names.index(heading + ending)
                for heading in side
                for ending in ("", "s", " name", " id")
                if heading + ending in names
            ]
            for side in headings
        )
        if firsts and seconds:
            return position, firsts[0], seconds
    return None
