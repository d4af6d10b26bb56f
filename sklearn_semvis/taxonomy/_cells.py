"""The values of a table's cells, restored from what pandas and spreadsheets do to them."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from ._lexicon import normalize

_NUMBER = re.compile(r"-?\d{1,30}([.,]\d+)?([eE]\+\d\d)?")
_CODE = re.compile(r"0\d|\d+,\d{3}$")  # 1,000 may be a thousand.
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d{1,5}E\+[1-9]\d")
_PANDAS_NA = ("nan", "<NA>")
_NULL = ("NULL", r"\N", "#N/A")
# Among words these could be names: NA is also North America.
_NULL_AMONG_NUMBERS = ("null", "na", "n/a", "nan", "none", "<na>", "-")


def plain(value: Any) -> Any:
    """A Python value, or None for a missing one. One blank cell makes pandas read 1 as 1.0."""
    if type(value) is int:
        return value
    if value is None or (not value.strip() if isinstance(value, str) else str(value) in _PANDAS_NA):
        return None
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def restored(cells: Iterable[Any]) -> list[Any]:
    """`plain` values of cells that hold one kind of id or name, with the text "1.0" as "1"."""
    values = list(map(_value, cells))
    texts = {value for value in values if isinstance(value, str)}
    numbers = {text: Decimal(text.replace(",", ".")) for text in filter(_NUMBER.fullmatch, texts)}
    words = texts - numbers.keys()
    respelt: dict[str, str | None] = {}
    if numbers and all(word.casefold() in _NULL_AMONG_NUMBERS for word in words):
        respelt = dict.fromkeys(words)
    whole = {text: number for text, number in numbers.items() if number == int(number)}
    for text, number in whole.items():
        # Beside 1.1, the text 1.0 is a section's number, unless 1 is there too. 007 is a code.
        if not _CODE.match(text) and (len(whole) == len(numbers) or str(int(number)) in texts):
            respelt[text] = str(int(number))
    return [respelt.get(value, value) if isinstance(value, str) else value for value in values]


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        if not _ROUNDED_BY_A_SPREADSHEET.fullmatch(cell):
            return str(cell) if cell.strip() and cell not in _NULL else None
    elif not (isinstance(cell, float | np.floating) and np.spacing(np.abs(cell)) > 1):
        return plain(cell)
    raise ValueError(
        f"The id {cell} has lost digits, because it was read as a floating-point number. Read and "
        "save its column as text: in pandas, with dtype=str."
    )


def restored_together(*columns: Sequence[Any]) -> list[list[Any]]:
    """`restored` columns that refer to one set of ids."""
    values = iter(restored(cell for column in columns for cell in column))
    return [[next(values) for _ in column] for column in columns]


def spelling_key(name: str) -> str:
    """In a typed file, "Animal" and "animal." are one concept. A single letter keeps its case."""
    return normalize(name).rstrip(".") if len(name) > 1 else name


def one_spelling(*columns: list[Any]) -> list[list[Any]]:
    """Spell each name as it first appears."""
    first: dict[str, str] = {}
    names = dict.fromkeys(filter(None, chain(*columns)))
    spelt = {name: first.setdefault(spelling_key(name), name) for name in names}
    return [list(map(spelt.get, column)) for column in columns]
