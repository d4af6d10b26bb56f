"""A tree from paths: text with a separator, or rows with a cell for each level."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import zip_longest
from pathlib import PurePath

from .._utils import Table
from ._build import Parts, assemble
from ._fields import LEAF, Field, spelling_key

# Every ending of a path is a name, so the text to keep grows with the cube of a path's length.
MAX_LEVELS = 100
_SEPARATORS = (">", "/", "\\", "|", "::", "→", "»", "›")
# Names hold these too often for them to be taken as separators unasked.
_DOUBTFUL_SEPARATORS = (".", ",", ";", ":", "\t", " - ")

# A path, with the words for each of its levels. A level's first word goes into the node's id.
Levels = list[list[str]]


def from_paths(paths: Iterable[object], sep: str | None) -> Parts:
    rows = [_as_row(path) for path in ([paths] if isinstance(paths, str | PurePath) else paths)]
    texts = {i: row[0] for i, row in enumerate(rows) if len(row) == 1 and isinstance(row[0], str)}
    sep = _find_separator(texts.values()) if sep is None else sep
    rows = [_split(texts[i], sep) if i in texts else row for i, row in enumerate(rows)]
    _check_length(max(map(len, rows), default=0))
    table = Table("", [], list(zip_longest(*rows)), range(1, len(rows) + 1), "Path")
    levels = [Field("", [column]).words(table) for column in range(len(table.columns))]
    return _from_levels(_rows_of(levels, table), sep)


def from_level_table(table: Table, levels: list[Field], fields: list[Field]) -> Parts:
    """A tree. A bare ``id`` column names each row's last level."""
    columns: list[Levels] = []
    for level in levels:
        words = level.words(table)
        texts = [row[0] for row in words if row]
        is_path = level.is_path or (level is levels[0] and any(" > " in text for text in texts))
        columns += _split_paths(words, _find_separator(texts)) if is_path else [words]
    paths = _rows_of(columns, table)
    for field in fields:
        if field not in levels and field.stem in LEAF:
            for path, others in zip(paths, field.words(table), strict=False):
                path[-1:] = [level + others for level in path[-1:]]
    return _from_levels(_tidied(paths) if table.is_typed else paths)


def _as_row(path: object) -> Sequence[object]:
    if isinstance(path, PurePath):
        return path.relative_to(path.anchor).parts
    if not isinstance(path, Iterable):
        raise ValueError(f"A path is text such as 'Home > Kitchen', but one is {path!r}.")
    return [path] if isinstance(path, str) else list(path)


def _split_paths(words: Levels, sep: str) -> list[Levels]:
    rows = [_split(row[0], sep) if row else [] for row in words]
    _check_length(depth := max(map(len, rows), default=0))
    return [[row[level : level + 1] for row in rows] for level in range(depth)]


def _split(path: str, sep: str) -> list[str]:
    return [piece.strip() for piece in path.split(sep) if piece.strip()]


def _find_separator(paths: Iterable[str]) -> str:
    """The separator that the paths use. Where that is in doubt, the user must name it."""
    paths = list(dict.fromkeys(paths))

    def tops(sep: str) -> Counter[str]:
        return Counter(piece for path in paths for piece in _split(path, sep)[:1])

    def n_joined(sep: str) -> int:
        """How many paths begin with the same level as an earlier one."""
        return len(paths) - len(tops(sep))

    def is_in_most(sep: str) -> bool:
        return 2 * sum(sep in path for path in paths) > len(paths)

    used = [sep for sep in _SEPARATORS if any(sep in path for path in paths)]
    likely = [">"] if ">" in used else [sep for sep in used if n_joined(sep) or is_in_most(sep)]
    likely.sort(key=n_joined, reverse=True)
    if likely:
        sep, known = likely[0], tops(likely[0])
        whole = [path for path in paths if sep not in path]
        rivals = [other for other in likely[1:] if n_joined(other) == n_joined(sep)] + [
            other
            for other in used
            if any(other in path and path.split(other)[0].strip() in known for path in whole)
        ]
    else:
        sep, rivals = ">", [s for s in _DOUBTFUL_SEPARATORS if is_in_most(s) and n_joined(s)]
    if rivals:
        raise ValueError(
            f"The levels of these paths may be separated by {sep!r} or by {rivals[0]!r}. Use one "
            "separator throughout, and name it: Taxonomy.from_paths(paths, sep=...)."
        )
    return sep


def _check_length(n_levels: int) -> None:
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"A path's depth is {n_levels:,} levels, over the limit of {MAX_LEVELS}. Give a deeper "
            "hierarchy as (child, parent) pairs."
        )


def _rows_of(columns: Sequence[Levels], table: Table) -> list[Levels]:
    """Each row's path, from the words in each level's column. A row may skip a level."""
    rows = list(zip(*filter(any, columns), strict=True))
    for number, row in enumerate(rows):
        if any(row) and not row[0]:
            raise ValueError(
                f"{table.place(number)} has no first level above {next(filter(None, row))[0]!r}. "
                "Write out every level in each row, also where it is the same as in the row above."
            )
    return [list(filter(None, row)) for row in rows]


def _tidied(paths: list[Levels]) -> list[Levels]:
    """One spelling for each node, and no level that only pads a short path by repeating a name."""
    spellings: dict[tuple[str, ...], str] = {}
    tidied = []
    for path in paths:
        kept: Levels = []
        key: tuple[str, ...] = ()
        for name, *others in path:
            if key[-1:] == (spelling_key(name),) and not name.isdecimal():
                kept[-1] += others
            else:
                key = (*key, spelling_key(name))
                kept.append([spellings.setdefault(key, name), *others])
        tidied.append(kept)
    return tidied


def _from_levels(paths: Iterable[Levels], sep: str = ">") -> Parts:
    """A node's id is its whole path. Every ending of that names it, as do its level's words."""
    own_words: dict[tuple[str, ...], dict[str, None]] = {}
    for path in paths:
        _check_length(len(path))
        node: tuple[str, ...] = ()
        for level in path:
            node = (*node, level[0])
            own_words.setdefault(node, {}).update(dict.fromkeys(level))
    inner = {node[:-1] for node in own_words}
    # Each level may be numbered from 0. A number that a leaf has too then means the leaf, since
    # classes are leaves, and a top level's id becomes "> 0".
    leaves = (words for node, words in own_words.items() if node not in inner)
    taken = {word for words in leaves for word in words if word.isdecimal()}
    separator = " > " if sep == ">" else sep

    def identify(node: tuple[str, ...]) -> str:
        is_taken = len(node) == 1 and node in inner and node[0] in taken
        return separator.join(("", *node) if is_taken else node).strip()

    words: dict[Hashable, list[str]] = {}
    for node, own in own_words.items():
        names = [word for word in own if node not in inner or word not in taken]
        endings = [node[start:] for start in reversed(range(len(node) - 1))]
        names += [s.join(ending) for ending in endings for s in (f" {sep} ", sep.strip())]
        words[identify(node)] = list(dict.fromkeys(names)) or [identify(node)]
    return assemble(words, [(identify(n), identify(n[:-1])) for n in own_words if len(n) > 1])
