"""What a hierarchy's table holds: its cells' values, and its columns by their headings.

The values are restored from what pandas and spreadsheets do to them.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from .._utils import Table
from ._lexicon import normalize, split_camel_case

_NUMBER = re.compile(r"-?\d{1,30}([.,]\d+)?([eE]\+\d\d)?")
_CODE = re.compile(r"0\d|\d+,\d{3}$")  # 1,000 may be a thousand.
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d{1,5}E\+[1-9]\d")
_PANDAS_NA = ("nan", "<NA>")
_NULL = ("NULL", r"\N", "#N/A")
# Among words these could be names: NA is also North America.
_NULL_AMONG_NUMBERS = ("null", "na", "n/a", "nan", "none", "<na>", "-")

# Where a table has several headings from one of these two lists, the earliest here is read.
CHILD = ("child", "hyponym", "subclass", "subcategory", "node", "label", "class", "concept")
PARENT = ("parent", "hypernym", "superclass", "supercategory")
# The last level, whatever stands before it. The empty stem is that of a bare "id" or "name".
LEAF = ("label", "product", "item", "leaf", "")
_LEVEL = re.compile(
    r"(super|sub|infra|main|top|parent|mid|middle|coarse|fine)*"
    r"(class|category|level|group|type|kind|label|domain|kingdom|phylum|division|order|family|tribe"
    r"|genus|species|breed|variety|department|section|segment|aisle|shelf|make|model|root|bottom)?"
)
_RANKS = {"root|top|kingdom": -2, "super|main|coarse": -1, "species|fine": 2, "breed|bottom": 4}
_PATH = re.compile(r"(full|category|class|label|taxonomy)?(path|breadcrumb)")
_NUMBERED = re.compile(r"(?P<word>[^\W\d]+)(?P<number>\d{1,3})")
_ID_ENDING = re.compile(r"(?:^| )(?:id|code|key|sku|number|no)\b|(?<=parent)id$|(?<=child)id$")
_NAME_ENDING = re.compile(r"(?:^| )(?:name|title)\b|(?<=parent)name$")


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


@dataclass
class Field:
    """The columns about one concept of each row, such as ``parent_id`` and ``parent_name``."""

    stem: str
    names: list[int] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)

    @property
    def columns(self) -> list[int]:
        return self.names + self.ids

    @property
    def is_level(self) -> bool:
        return self.stem in LEAF or bool(_LEVEL.fullmatch(self.stem))

    @property
    def rank(self) -> int:
        """Lower for a level that its heading shows to be nearer the root, and 0 if it does not."""
        known = (rank for words, rank in _RANKS.items() if re.match(words, self.stem))
        return 9 if self.stem in LEAF else next(known, 0) + self.stem.count("sub")

    @property
    def is_path(self) -> bool:
        return bool(_PATH.fullmatch(self.stem))

    def words(self, table: Table) -> list[list[str]]:
        """For each row, the field's names and then its ids, as text."""
        rows = zip(*(restored(table.columns[column]) for column in self.columns), strict=True)
        return [[str(cell).strip() for cell in row if cell is not None] for row in rows]


def read_fields(header: Sequence[str]) -> list[Field]:
    """Group the columns that have a heading, from left to right."""
    fields: dict[str, Field] = {}
    for column, heading in enumerate(header):
        text = normalize(split_camel_case(heading)).strip("#:*. ")
        if not text or text.startswith("unnamed"):  # pandas's name for a column without one.
            continue
        text, is_id = _ID_ENDING.subn("", text)
        stem = _singular(_NAME_ENDING.sub("", text).replace(" ", ""))
        found = fields.setdefault(stem, Field(stem))
        (found.ids if is_id else found.names).append(column)
    return list(fields.values())


def _singular(word: str) -> str:
    for plural, singular in ("children", "child"), ("ies", "y"), ("sses", "ss"), ("s", ""):
        stem = word.removesuffix(plural) + singular
        known = stem in CHILD + PARENT + LEAF or _LEVEL.fullmatch(stem)
        if word.endswith(plural) and stem and known:
            return stem
    return word


def numbered_levels(fields: Sequence[Field]) -> list[Field]:
    """The longest series such as ``level 1``, ``level 2``, in the order of its numbers."""
    series: dict[str, dict[int, Field]] = {}
    for found in fields:
        if match := _NUMBERED.fullmatch(found.stem):
            series.setdefault(match["word"], {})[int(match["number"])] = found
    longest = max(series.values(), key=len, default={})
    return [longest[number] for number in sorted(longest)] if len(longest) > 1 else []


def level_fields(fields: list[Field]) -> list[Field]:
    """The fields that their headings show to be levels, or paths."""
    if numbered := numbered_levels(fields):
        return numbered + [f for f in fields if f.stem in ("class", *LEAF) and f.names][:1]
    levels = [f for f in fields if f.is_level and (f.stem or f.names)]
    paths = [f for f in fields if f.is_path]
    if paths and sum(f.stem not in LEAF for f in levels) < 2:
        return [paths[0], *levels][:2]
    return levels if len(levels) > 1 else []


def child_and_parent(fields: Sequence[Field]) -> tuple[Field, Field] | None:
    """The two fields of a table that has a row for each edge."""
    by_stem = {found.stem: found for found in fields}
    parents = [by_stem[stem] for stem in PARENT if stem in by_stem]
    parents += [found for found in fields if found.stem.startswith("parent")]
    if not parents:
        return None
    stems = (*CHILD, parents[0].stem.removeprefix("parent"), "category", *LEAF)
    # The field of a bare "id" or "name" comes last.
    children = [by_stem[stem] for stem in (*filter(None, stems), "") if stem in by_stem]
    return (children[0], parents[0]) if children else None
