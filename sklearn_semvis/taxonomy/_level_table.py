"""A hierarchy from a table with a column for each level, or with a column of paths."""

from . import _paths
from ._build import Parts
from ._headings import LEAF, Field
from ._table import Table, spelling_key


def from_level_table(table: Table, levels: list[Field], fields: list[Field]) -> Parts:
    """A tree. A bare ``id`` column names each row's last level."""
    columns: list[_paths.Levels] = []
    for level in levels:
        words = table.words(level)
        texts = [row[0] for row in words if row]
        is_path = level.is_path or (level is levels[0] and any(" > " in text for text in texts))
        columns += _split_paths(words, _paths.find_separator(texts)) if is_path else [words]
    paths = _paths.rows_of(columns, table.places)
    for field in fields:
        if field not in levels and (not field.stem or field.stem in LEAF):
            for path, others in zip(paths, table.words(field), strict=False):
                path[-1:] = [level + others for level in path[-1:]]
    if table.from_file:
        paths = _tidied(paths)
    return _paths.from_levels(paths)


def _split_paths(words: _paths.Levels, sep: str) -> list[_paths.Levels]:
    rows = [_paths.split(row[0], sep) if row else [] for row in words]
    _paths.check_length(depth := max(map(len, rows), default=0))
    return [[row[level : level + 1] for row in rows] for level in range(depth)]


def _tidied(paths: list[_paths.Levels]) -> list[_paths.Levels]:
    """One spelling for each node, and no level that only pads a short path by repeating a name."""
    spellings: dict[tuple[str, ...], str] = {}
    tidied = []
    for path in paths:
        kept: _paths.Levels = []
        key: tuple[str, ...] = ()
        for name, *others in path:
            if key[-1:] == (spelling_key(name),) and not name.isdecimal():
                kept[-1] += others
            else:
                key = (*key, spelling_key(name))
                kept.append([spellings.setdefault(key, name), *others])
        tidied.append(kept)
    return tidied
