"""Reading CSV files as people and spreadsheets save them, and writing ones that read back."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from ._atomic import write_output

Rows = Iterable[Iterable[str | float | None]]

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 2**16  # The delimiter is chosen on this much of the file.
# How the months begin in the western European languages.
_MONTH = "[jg][ae]n|ene|f[eé][bv]|m[aäe][riyg]|mr[zt]|a[pbv]r|ju[nil]|giu|lug|a[uog][guûo]|se[pt]"
_MONTH += "|o[ckt]t|out|nov|d[eéi][cz]"
# A spreadsheet takes such a cell for a formula, a number, a truth value or a date, as it does
# SEPT2. It leaves an absolute path alone.
_NOT_PLAIN_TEXT = re.compile(
    rf"(?!(0|[1-9]\d{{0,8}})$|[/\\])[\W\d]|(true|false)$|({_MONTH})\w{{0,6}}\W*\d[\d\W]*$",
    re.IGNORECASE,
)
# Editing would lose a control character, a file name's byte that is not UTF-8, or a last space.
# Such text is written as a JSON string, and so is text that would look like one.
_FRAGILE = re.compile(r'^"|[\x00-\x1f\ud800-\udfff]|\s$')
_JSON_STRING = re.compile(r'"([^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"')


class CsvRow(NamedTuple):
    """A row's first line in the file, and its cells without the spaces round them."""

    line: int
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def folded(self) -> list[str]:
        return [cell.casefold() for cell in self.cells]


class Table(NamedTuple):
    """Cells by column. Messages call each row by the ``unit`` and its entry in ``numbers``."""

    source: str
    header: Sequence[str]
    columns: Sequence[Sequence[Any]]
    numbers: Sequence[object]
    unit: str = "row"

    @property
    def is_typed(self) -> bool:
        """Whether this is a CSV file, whose cells a person may have typed."""
        return self.unit == "line"

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[row]}".removeprefix(", ")


def read_csv(
    path: str | os.PathLike[str],
    find_header: Callable[[list[CsvRow]], CsvRow | None],
    usual_header: str,
) -> Table:
    """The rows below a UTF-8 file's header, without blank rows and repeats of the header.

    The delimiter is one under which a header is found. Failing that, it is the one that splits the
    most rows, the table starts at the first of those, and its ``header`` is empty.
    """
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error

    def score(delimiter: str) -> tuple[bool, int]:
        """Under a header of one column, the delimiter is one that splits no row."""
        rows = _split(path, text[:_SAMPLE_CHARACTERS], delimiter, strict=False)
        header, n_split = find_header(rows), sum(row.n_filled > 1 for row in rows)
        return header is not None and (len(header.cells) > 1 or not n_split), n_split

    rows = _split(path, text, max(_DELIMITERS, key=score), strict=True)
    if header := find_header(rows):
        names = header.folded
        rows = [row for row in rows if row.line > header.line and row.folded != names]
    else:
        rows = list(dropwhile(lambda row: row.n_filled < 2, rows))
    if not rows:
        raise ValueError(f"{path} has no rows of {usual_header}.")
    first = (header or rows[0]).cells
    width = max(position for position, cell in enumerate(first) if cell) + 1
    for line, cells in rows:
        if any(cells[width:]):
            raise ValueError(
                f"{path}, line {line}: too many cells in {cells}. Name every column in a header "
                f"({usual_header}), and put quotes round text that holds the delimiter."
            )
    columns = zip_longest(first, *(row.cells for row in rows), fillvalue="")
    below = [column[1:] for column in columns][:width]
    return Table(str(path), first[:width] if header else [], below, [r.line for r in rows], "line")


def _split(
    path: str | os.PathLike[str], text: str, delimiter: str, *, strict: bool
) -> list[CsvRow]:
    lines = io.StringIO(re.sub(r'" +$', '"', text, flags=re.MULTILINE))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells) and not cells[0].startswith("```"):  # A Markdown code block's fence.
                rows.append(CsvRow(line, [_unescaped(c) if c[:1] == "'" else c for c in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: a quote is misplaced or open ({error}).") from error
    return rows


def format_csv(rows: Rows) -> str:
    """The text of a CSV file in which a spreadsheet reads each string as text, and keeps it."""
    return "".join(",".join(map(_escaped, row)) + "\n" for row in rows)


def write_csv(path: str | os.PathLike[str], rows: Rows | str) -> None:
    """Write rows, or `format_csv`'s text. Beyond ASCII, Excel needs a byte-order mark."""
    text = rows if isinstance(rows, str) else format_csv(rows)
    write_output(path, text if text.isascii() else "\ufeff" + text)


def _escaped(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = json.dumps(value) if _FRAGILE.search(value) else value
    text = "'" + text if _NOT_PLAIN_TEXT.match(text) else text
    # Any delimiter needs quotes, because the one that a spreadsheet uses depends on its locale.
    needs_quotes = any(character in text for character in _DELIMITERS + '"')
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def _unescaped(cell: str) -> str:
    """A cell that starts with an apostrophe, which `_escaped` may have put there."""
    if not _NOT_PLAIN_TEXT.match(text := cell[1:]):
        return cell
    return json.loads(text) if _JSON_STRING.fullmatch(text) else text
