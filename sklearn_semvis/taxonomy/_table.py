"""The cells of a CSV file or a data frame, by column."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from ._cells import restored
from ._headings import Field
from ._lexicon import normalize


class Table(NamedTuple):
    """``places`` name the rows in errors. ``from_file`` says that a person typed the cells."""

    source: str
    header: Sequence[Any]
    columns: Sequence[Sequence[Any]]
    places: Sequence[str]
    from_file: bool

    @classmethod
    def of_frame(cls, frame: Any) -> "Table":
        columns = [list(frame.iloc[:, i].array) for i in range(frame.shape[1])]
        places = [f"Row {label!r}" for label in frame.index]
        return cls("The data frame", list(frame.columns), columns, places, from_file=False)

    def words(self, field: Field) -> list[list[str]]:
        """For each row, the field's names and then its ids, as text."""
        columns = [restored(self.columns[column]) for column in field.columns]
        return [
            [str(c).strip() for c in row if c is not None] for row in zip(*columns, strict=True)
        ]


def spelling_key(name: str) -> str:
    """In a typed file, "Animal" and "animal." are one concept. A single letter keeps its case."""
    return normalize(name).rstrip(".") if len(name) > 1 else name


def one_spelling(*columns: list[Any]) -> list[list[Any]]:
    """Spell each name as it first appears."""
    first: dict[str, str] = {}
    names = dict.fromkeys(filter(None, chain(*columns)))
    spelt = {name: first.setdefault(spelling_key(name), name) for name in names}
    return [list(map(spelt.get, column)) for column in columns]
