"""Which columns of a table make up the hierarchy, and in which order."""

import re
from collections.abc import Sequence
from itertools import pairwise, permutations
from typing import Any

from ._build import Parts
from ._edge_table import from_edge_table
from ._headings import (
    CHILD,
    LEAF,
    PARENT,
    Field,
    child_and_parent,
    level_fields,
    numbered_levels,
    read_fields,
)
from ._level_table import from_level_table
from ._table import Table, spelling_key

ADVICE = "child,parent for a row per edge, or level 1,level 2,... from the top level down"
_REMARK = re.compile("note|comment|remark|description|file|image|url|count")

# Each row's value of a field, by the field's stem.
Values = dict[str, list[str | None]]


def from_frame(frame: Any) -> Parts:
    """Two columns are the child and then the parent, unless their headings say otherwise."""
    table = Table.of_frame(frame)
    fields = read_fields(table.header)
    if len(table.header) != 2 or child_and_parent(fields) or any(f.is_path for f in fields):
        return from_table(table)
    child = int(len(level_fields(fields)) == 2 and fields[0].rank < fields[1].rank)
    return from_edge_table(table, Field("child", [child]), Field("parent", [1 - child]))


def from_level_frame(frame: Any) -> Parts:
    """Every column is a level, from left to right, except that ids go with their names."""
    table = Table.of_frame(frame)
    fields = read_fields(table.header)
    return from_level_table(table, [f for f in fields if f.stem or f.names], fields)


def from_table(table: Table) -> Parts:
    fields = read_fields(table.header)
    edge, levels = child_and_parent(fields), level_fields(fields)
    own = [field for field in fields if not field.stem]
    if edge and edge[1].stem.startswith(("parent", "hypernym")):
        return from_edge_table(table, *edge, *own)
    if not (levels := levels or list(edge or ())):
        raise ValueError(f"{table.source} has the columns {table.header}. Name them {ADVICE}.")
    values: Values = {
        field.stem: [spelling_key(row[0]) if row else None for row in table.words(field)]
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
    if (
        len(levels) == 2
        and not (edge or levels[0].is_path)
        and _lists_inner_concepts(values, *levels)
    ):
        edge = levels[1], levels[0]
    if len(levels) <= 2 and edge:
        return from_edge_table(table, *edge, *own)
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
