"""The rows of a CSV file, as people and spreadsheets save one."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 2**16  # The delimiter is chosen on this much of the file.
# A spreadsheet takes such a cell for a formula, a number, a date or a truth value.
# It leaves an absolute path alone.
_NOT_PLAIN_TEXT = re.compile(r"(?!(0|[1-9]\d{0,8})$|[/\\])[\W\d]|(true|false)$", re.IGNORECASE)


class CsvRow(NamedTuple):
    """A row's first line in the file, and its cells without the spaces round them."""

    line: int
    cells: list[str]

    @property
    def is_split(self) -> bool:
        return sum(map(bool, self.cells)) > 1


def read_csv_rows(
    path: str | os.PathLike[str], recognised: Callable[[list[CsvRow]], bool]
) -> list[CsvRow]:
    """The rows of a UTF-8 file that are not blank.

    The delimiter is one under which the first rows are ``recognised``, for example by their header.
    Failing that, it is the one that splits the most rows.
    """
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error

    def score(delimiter: str) -> tuple[bool, int]:
        rows = _split(path, text[:_SAMPLE_CHARACTERS], delimiter, strict=False)
        return recognised(rows), sum(row.is_split for row in rows)

    return _split(path, text, max(DELIMITERS, key=score), strict=True)


def format_csv(rows: Iterable[Sequence[str | float]]) -> str:
    """The text of a CSV file, escaped so that a spreadsheet reads each string only as text."""

    def cell(value: str | float) -> str:
        if not isinstance(value, str):
            return str(value)
        text = "'" + value if _NOT_PLAIN_TEXT.match(value) else value
        # Any delimiter needs quotes, because the one that a spreadsheet uses depends on its locale.
        needs_quotes = any(character in text for character in DELIMITERS + '"\r\n')
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text

    return "".join(",".join(map(cell, row)) + "\n" for row in rows)


def unescaped_cell(cell: str) -> str:
    """A cell without the apostrophe that `format_csv` may have put before it."""
    return cell[1:] if cell.startswith("'") and _NOT_PLAIN_TEXT.match(cell[1:]) else cell


def _split(
    path: str | os.PathLike[str], text: str, delimiter: str, *, strict: bool
) -> list[CsvRow]:
    lines = io.StringIO(re.sub(r'" +$', '"', text, flags=re.MULTILINE))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows, line = [], 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append(CsvRow(line, stripped))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: a quote is misplaced or open ({error}).") from error
    return rows
