"""The CSV file that says which concept each class is."""

import os
from collections.abc import Iterable

from ._layout import read_typed_table
from ._lexicon import normalize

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
    table = read_typed_table(path, lambda row, _: all(_synset_columns(row.cells)), "label,synset")
    labels, synsets = _synset_columns(table.header) if table.header else ([0], [1])
    found: dict[str, tuple[str, object]] = {}
    for row, label in enumerate(table.columns[labels[0]]):
        if not (synset := next(filter(None, (table.columns[c][row] for c in synsets)), None)):
            continue
        if not label:
            raise ValueError(f"{table.place(row)}: {synset!r} has no label. Add it.")
        earlier, earlier_line = found.setdefault(label, (synset, table.numbers[row]))
        if earlier.casefold() != synset.casefold():
            raise ValueError(
                f"{path}: {label!r} is {earlier!r} on line {earlier_line} and {synset!r} on line "
                f"{table.numbers[row]}. Keep one of the two."
            )
    return {label: synset for label, (synset, _) in found.items()}


def _synset_columns(header: Iterable[str]) -> list[list[int]]:
    """The columns that may hold the labels, and those that may hold the synsets."""
    names = [normalize(cell).strip("#:* ") for cell in header]
    endings = "", "s", " name", " id"
    sides = ([heading + end for heading in side for end in endings] for side in _SYNSET_HEADINGS)
    return [[names.index(heading) for heading in side if heading in names] for side in sides]
