"""Tables of concepts: which columns make up a hierarchy, or say which concept each class is."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from itertools import dropwhile, pairwise, permutations
from typing import Any

from .._utils import CsvRow, Table, read_csv
from ._build import Parts, from_edges
from ._fields import (
    CHILD,
    LEAF,
    PARENT,
    Field,
    child_and_parent,
    level_fields,
    numbered_levels,
    one_spelling,
    read_fields,
    restored,
    restored_together,
    spelling_key,
)
from ._lexicon import normalize
from ._paths import from_level_table

_MAX_TITLE_ROWS = 20
ADVICE = "child,parent for a row per edge, or level 1,level 2,... from the top level down"
_REMARK = re.compile("note|comment|remark|description|file|image|url|count")

# Each row's value of a field, by the field's stem.
Values = dict[str, list[str | None]]

# The headings of a synsets file's two columns. Where a file has several, the earliest here is read.
_SYNSET_HEADINGS = (
    ("label", "class", "class name", "category", "name", "folder"),
    ("synset", "wnid", "concept", "synset id", "wordnet id", "wordnet", "id"),
)


def _read_typed_table(
    path: str | os.PathLike[str],
    is_header: Callable[[CsvRow, list[CsvRow]], bool],
    usual_header: str,
) -> Table:
    """A CSV file of concepts. One with no header has two columns, and an empty ``header``."""

    def find_header(rows: list[CsvRow]) -> CsvRow | None:
        """A title may also hold the words of a header, but is seldom as wide."""
        headers = [row for row in rows[:_MAX_TITLE_ROWS] if is_header(row, rows)]
        return max(headers, key=lambda row: row.n_filled, default=None)

    table = read_csv(path, find_header, usual_header)
    columns = [[unicodedata.normalize("NFC", cell) for cell in cells] for cells in table.columns]
    if not table.header:
        columns = list(dropwhile(lambda cells: not any(cells), columns))
        opening = [cells[0].casefold() for cells in columns]
        if len(columns) > 2 or set(opening) & set(usual_header.split()[0].split(",")):
            raise ValueError(
                f"{table.place(0)}: {opening} does not name both columns, and is no pair of names. "
                f"Start the file with the header {usual_header}."
            )
    return table._replace(columns=columns)


def read_hierarchy(path: str | os.PathLike[str]) -> Parts:
    table = _read_typed_table(path, _is_hierarchy_header, ADVICE)
    if table.header:
        return _from_table(table)
    children, parents = one_spelling(*restored_together(*table.columns))
    mentions = Counter(children + parents)
    edges = zip(children, parents, strict=True)
    isolated = [all(mentions[concept] == 1 for concept in edge if concept) for edge in edges]
    if len(isolated) > 1 and isolated[0] and not any(isolated[1:]):
        raise ValueError(
            f"{table.place(0)}: {[children[0], parents[0]]} is linked to nothing else, so it may "
            f"be a header. Start the file with the header {ADVICE}."
        )
    if len(set(parents) - {None, *children}) > len(set(children) - set(parents)):
        raise ValueError(
            f"{path} has more roots than leaves, so its first column may hold the parents. Start "
            "the file with the header child,parent or parent,child."
        )
    return _from_edge_table(table, Field("child", [0]), Field("parent", [1]))


def _is_hierarchy_header(row: CsvRow, rows: list[CsvRow]) -> bool:
    fields = read_fields(row.cells)
    edge = child_and_parent(fields)
    if not edge and not level_fields(fields):
        return False
    if edge and (edge[0].stem in CHILD or edge[0].ids) and edge[1].stem in PARENT:
        return True
    # Concepts may be called "n1", "family" or "species" too, but those recur in other rows.
    others = (other.folded for other in rows if other.folded != row.folded)
    n_recurring = len(set(row.folded) & {name for names in others for name in names if name})
    return 2 * n_recurring < row.n_filled


def from_frame(frame: Any, *, as_levels: bool) -> Parts:
    """Read a data frame, whose columns are found as those of a CSV file.

    Two columns are the child and then the parent, unless their headings say otherwise. With
    ``as_levels`` every column is a level, from left to right, except that ids go with their names.
    """
    columns = [list(frame.iloc[:, i].array) for i in range(frame.shape[1])]
    table = Table("The data frame", list(map(str, frame.columns)), columns, list(frame.index))
    fields = read_fields(table.header)
    if as_levels:
        return from_level_table(table, [f for f in fields if f.stem or f.names], fields)
    if len(table.header) != 2 or child_and_parent(fields) or any(f.is_path for f in fields):
        return _from_table(table)
    child = int(len(level_fields(fields)) == 2 and fields[0].rank < fields[1].rank)
    return _from_edge_table(table, Field("child", [child]), Field("parent", [1 - child]))


def _from_table(table: Table) -> Parts:
    fields = read_fields(table.header)
    edge, levels = child_and_parent(fields), level_fields(fields)
    own = [field for field in fields if not field.stem]
    if edge and edge[1].stem.startswith(("parent", "hypernym")):
        return _from_edge_table(table, *edge, *own)
    if not (levels := levels or list(edge or ())):
        raise ValueError(f"{table.source} has the columns {table.header}. Name them {ADVICE}.")
    values: Values = {
        field.stem: [spelling_key(row[0]) if row else None for row in field.words(table)]
        for field in fields
    }
    if numbered_levels(fields):
        if _n_repeats(values, levels) > 1 and not _n_repeats(values, levels[::-1]):
            raise ValueError(
                f"{table.source}: {table.header[levels[0].columns[0]]!r} seems to be the lowest "
                "level. Number the levels from the top down."
            )
        return from_level_table(table, levels, fields)
    levels = [level for level in levels if not _is_attribute(values, level, fields, edge)]
    # A further column is ignored, unless it groups the rows as one more level would.
    for field in fields:
        if field not in levels + own and _may_be_level(values, field, levels):
            raise ValueError(
                f"{table.source}: the column {table.header[field.columns[0]]!r} may be a level of "
                f"the hierarchy. Name the columns to read {ADVICE}."
            )
    if not any(level.is_path for level in levels):
        levels = _top_down(values, _without_synonyms(values, levels))
    may_be_edges = len(levels) == 2 and not (edge or levels[0].is_path)
    if may_be_edges and _lists_inner_concepts(values, *levels):
        edge = levels[1], levels[0]
    if len(levels) <= 2 and edge:
        return _from_edge_table(table, *edge, *own)
    return from_level_table(table, levels, fields)


def _rows(values: Values, fields: Sequence[Field]) -> set[tuple[str | None, ...]]:
    return set(zip(*(values[field.stem] for field in fields), strict=True))


def _n_repeats(values: Values, levels: Sequence[Field]) -> int:
    """How often a name recurs under another parent, if the levels are in this order."""
    rows = _rows(values, levels)
    nodes = {row[: i + 1] for row in rows for i, value in enumerate(row) if value is not None}
    return len(nodes) - len({(len(node), node[-1]) for node in nodes})


def _top_down(values: Values, levels: list[Field]) -> list[Field]:
    """From left to right, unless the headings or the values clearly show another order."""
    by_rank = sorted(levels, key=lambda level: level.rank)
    if all(upper.rank < lower.rank for upper, lower in pairwise(by_rank)):
        return by_rank
    has_gaps = [None in values[level.stem] for level in levels]
    # The short rows of a ragged table stop before the lowest level.
    if levels[0].rank > levels[-1].rank or (
        has_gaps[0] > has_gaps[-1] and not _n_repeats(values, levels[::-1])
    ):
        levels = levels[::-1]
    by_size = sorted(levels, key=lambda level: len(set(values[level.stem])))
    best = min(levels[::-1], by_size, key=lambda order: _n_repeats(values, order))
    return best if 2 * _n_repeats(values, best) + 1 < _n_repeats(values, levels) else levels


def _without_synonyms(values: Values, levels: list[Field]) -> list[Field]:
    """Drop a ``name`` or ``label`` that only calls each row's last level something else."""
    ranks = [level for level in levels if level.stem not in LEAF]
    if len(ranks) < 2 or not any(level.stem in CHILD for level in ranks):
        return levels
    n_lineages = len(_rows(values, ranks))
    return [f for f in levels if f in ranks or len(_rows(values, [*ranks, f])) > n_lineages]


def _is_attribute(
    values: Values, field: Field, fields: list[Field], edge: tuple[Field, Field] | None
) -> bool:
    """Whether a heading such as ``order`` or ``type`` names a property of a row, and no level."""
    if field.stem in ("order", "level") and not _words(values[field.stem]):
        return True
    if not edge or field.stem in CHILD + PARENT + LEAF:
        return False
    first, last = sorted(map(fields.index, edge))
    is_between = first < fields.index(field) < last
    return not is_between and all(_n_repeats(values, o) for o in permutations([field, *edge]))


def _words(column: list[str | None]) -> set[str]:
    return {value for value in column if value and re.search(r"[^\W\d]", value)}


def _may_be_level(values: Values, field: Field, levels: list[Field]) -> bool:
    """Whether a column of words is strictly coarser or strictly finer than each of the levels."""
    if len(_words(values[field.stem])) < 2 or _REMARK.search(field.stem):
        return False

    def is_nested(level: Field) -> bool:
        pairs = [pair for pair in _rows(values, [field, level]) if None not in pair]
        return sum(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True)) == 1

    return all(map(is_nested, levels))


def _lists_inner_concepts(values: Values, upper: Field, lower: Field) -> bool:
    """Whether parents have rows of their own, as in ``name,category``: pug,dog and dog,animal."""
    edges = [(parent, child) for parent, child in _rows(values, [upper, lower]) if parent != child]
    listed = {parent for parent, _ in edges} & {child for _, child in edges}
    return lower.stem in LEAF and any(name and not name.isdecimal() for name in listed)


def _from_edge_table(table: Table, child: Field, parent: Field, *own: Field) -> Parts:
    """The ids are the column that the parents refer to. A row's other ids and names also work."""
    names = list(dict.fromkeys(c for field in (*own, child) for c in field.names))
    candidates = list(dict.fromkeys(c for field in (child, *own) for c in field.columns))
    ids = [column for column in candidates if column not in names]

    @cache
    def read(key: int, reference: int) -> list[list[Any]]:
        columns = restored_together(table.columns[key], table.columns[reference])
        return one_spelling(*columns) if table.is_typed else columns

    def fit(pair: tuple[int, int]) -> tuple[bool, bool, bool, int]:
        """Parents that have rows of their own show what they refer to. Ids beat names."""
        children, parents = read(*pair)
        edges = [edge for edge in zip(children, parents, strict=True) if edge[1] is not None]
        n_found = len(set(children) & {parent for _, parent in edges})
        is_alike = (pair[0] in ids) == (pair[1] in parent.ids)
        return bool(edges), n_found > 0, is_alike and pair[0] in ids, n_found + is_alike

    key, reference = max(((k, r) for k in candidates for r in parent.columns), key=fit)
    children, parents = read(key, reference)
    if ids and key in names and not child.stem:
        parents = _by_id(table, parents, children, restored(table.columns[ids[0]]))
        key, children = ids[0], restored(table.columns[ids[0]])

    words: dict[Hashable, list[str]] = {}
    own_words = Field("", names, ids).words(table)
    edges = list(zip(children, parents, strict=True))
    linked = {concept for edge in edges if edge[1] is not None for concept in edge}
    for row, (below, above) in enumerate(edges):
        if below is None and above is not None:
            raise ValueError(f"{table.place(row)}: {above!r} has no child. Add it.")
        # In a typed file, such a row is more often a total or a footnote than a concept.
        if table.is_typed and below is not None and below not in linked:
            raise ValueError(
                f"{table.place(row)}: {below!r} has neither a parent nor children. Give it a "
                "parent, or remove the line."
            )
        words.setdefault(below, []).extend(own_words[row])
    for above, above_words in zip(parents, parent.words(table), strict=True):
        words.setdefault(above, above_words)
    return from_edges([edge for edge in edges if edge[0] is not None], words)


def _by_id(table: Table, parents: list[Any], names: list[Any], ids: list[Any]) -> list[Any]:
    """Replace the parents' names by their ids, since two concepts may share a name."""
    named: dict[Any, dict[Any, None]] = {}
    for name, identifier in zip(names, ids, strict=True):
        named.setdefault(name, {})[identifier] = None
    for row, parent in enumerate(parents):
        if parent is not None and len(named.get(parent, ())) > 1:
            raise ValueError(
                f"{table.place(row)}: the parent {parent!r} may be any of the ids "
                f"{list(named[parent])}. Give parents by their ids."
            )
    return [parent and next(iter(named.get(parent, [parent]))) for parent in parents]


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
    table = _read_typed_table(path, lambda row, _: all(_synset_columns(row.cells)), "label,synset")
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
