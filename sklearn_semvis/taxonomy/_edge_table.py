"""A hierarchy from a table with a row for each concept and its parent."""

from collections.abc import Hashable
from functools import cache
from typing import Any

from ._build import Parts, from_edges
from ._cells import restored, restored_together
from ._headings import Field
from ._table import Table, one_spelling


def from_edge_table(table: Table, child: Field, parent: Field, *own: Field) -> Parts:
    """The ids are the column that the parents refer to. A row's other ids and names also work."""
    names = list(dict.fromkeys(c for field in (*own, child) for c in field.names))
    candidates = list(dict.fromkeys(c for field in (child, *own) for c in field.columns))
    ids = [column for column in candidates if column not in names]

    @cache
    def read(key: int, reference: int) -> list[list[Any]]:
        columns = restored_together(table.columns[key], table.columns[reference])
        return one_spelling(*columns) if table.from_file else columns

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
    own_words = table.words(Field("", names, ids))
    rows = zip(table.places, children, parents, own_words, strict=True)
    edges = []
    for place, below, above, below_words in rows:
        if below is None and above is not None:
            raise ValueError(f"{place}: {above!r} has no child. Add it.")
        if below is not None:
            edges.append((place, below, above))
            words.setdefault(below, []).extend(below_words)
    for above, above_words in zip(parents, table.words(parent), strict=True):
        words.setdefault(above, above_words)
    if table.from_file:
        _refuse_lone_concepts(edges)
    return from_edges([edge[1:] for edge in edges], words)


def _by_id(table: Table, parents: list[Any], names: list[Any], ids: list[Any]) -> list[Any]:
    """Replace the parents' names by their ids, since two concepts may share a name."""
    named: dict[Any, dict[Any, None]] = {}
    for name, identifier in zip(names, ids, strict=True):
        named.setdefault(name, {})[identifier] = None
    for place, parent in zip(table.places, parents, strict=True):
        if parent is not None and len(named.get(parent, ())) > 1:
            raise ValueError(
                f"{place}: the parent {parent!r} may be any of the ids {list(named[parent])}. "
                "Give parents by their ids."
            )
    return [parent and next(iter(named.get(parent, [parent]))) for parent in parents]


def _refuse_lone_concepts(edges: list[tuple[str, Any, Any]]) -> None:
    """Such a row is more often a total or a footnote than a concept."""
    linked = {concept for _, *edge in edges if edge[1] is not None for concept in edge}
    for place, child, _ in edges:
        if child not in linked:
            raise ValueError(
                f"{place}: {child!r} has neither a parent nor children. Give it a parent, or "
                "remove the line."
            )
