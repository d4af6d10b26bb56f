"""A hierarchy from a table with a row for each concept and its parent."""

from collections.abc import Hashable
from functools import cache
from typing import Any

from .._utils import Table
from ._build import Parts, from_edges
from ._cells import one_spelling, restored, restored_together
from ._headings import Field


def from_edge_table(table: Table, child: Field, parent: Field, *own: Field) -> Parts:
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
