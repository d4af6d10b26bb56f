"""One published state of an index: its manifest, its catalogue of images, and its sets of rows."""

import os
import sqlite3
import weakref
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import numpy as np

from ..._utils import file_checksum, printable, sample_rows
from ...pairwise import METRICS
from ...store import Format, Store, StoredFile, StoredShard
from . import _format1

_SOURCE = {"folder": str, "is_list": bool, "raster": dict}
_MODEL = {"name": str, "metric": METRICS, "dtype": ("float32", "int16"), "state": StoredFile}
_SET = {"model": _MODEL, "n_fitted_rows": int, "shards": Store}
IMAGES = "images"  # The name of the set of rows that every index has.
FORMAT = Format(
    kind="index",
    manifest="index.json",
    journal="unfinished-update",
    makers="`semvis index` or ImageIndex.build",
    fields=[
        _SOURCE | _SET | _format1.FIELDS,
        _SOURCE | {"catalogue": StoredFile, "sets": {IMAGES: _SET, ...: _SET}},
    ],
)
_N_LOOKED_FOR = 64
NO_FILE = "\0"  # Starts the name of an image that was given in memory, or as a part of a file.
BLOCK = 1024
_TABLE = """entries (
    position INTEGER PRIMARY KEY, name BLOB, box TEXT, columns TEXT,
    stamp INTEGER, key INTEGER, fault TEXT
)"""
_FINISH = f"""
    PRAGMA finished.journal_mode = OFF;
    CREATE TABLE finished.{_TABLE};
    INSERT INTO finished.entries SELECT
        row_number() OVER (ORDER BY key = 0, path(name), position) - 1,
        name, box, columns, stamp, key, fault
    FROM main.entries;
    CREATE INDEX finished.by_key ON entries (key);
    CREATE INDEX finished.by_stamp ON entries (stamp);
    DROP TABLE main.entries
"""


class Entry(NamedTuple):
    """A row of the catalogue. ``key`` is 0 for what is no readable image, and None until known."""

    position: int | None
    name: str
    box: str | None = None
    columns: str | None = None
    stamp: int = 0
    key: int | None = None
    fault: str | None = None

    @property
    def is_file(self) -> bool:
        return not self.name.startswith(NO_FILE)

    def path(self, folder: str | Path) -> str:
        """The absolute path, or the name of an image that is no file."""
        return _path(folder, self.name)


def _path(folder: str | Path, name: str) -> str:
    return name[1:] if name[0] == NO_FILE else os.path.join(folder, name.replace("/", os.sep))


def _uri(path: Path | None, options: str) -> str:
    return f"file:{quote(os.fsencode(path or ''), safe='')}?{options}"


class Catalogue:
    """The table in the file ``path``, or else a temporary draft. Its size costs no memory.

    In a finished one the images come first, in the order of their paths. No reader shares a file
    with a writer, so locks, which a network drive may lack, are off.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path, uri = path, _uri(path, "mode=ro&immutable=1" if path else "")
        with self._explaining():  # Threads may share a connection, but not its cached statements.
            self._database = sqlite3.connect(
                uri, uri=True, check_same_thread=False, cached_statements=0
            )
            self.close = weakref.finalize(self, self._database.close)
        self._run("PRAGMA trusted_schema = OFF" if path else f"CREATE TABLE {_TABLE}")

    def put(self, entries: Iterable[Entry]) -> None:
        """Add entries, or replace those at the same positions."""
        rows = (
            (e[0], os.fsencode(e.name), *e[2:6], e.fault and printable(e.fault)) for e in entries
        )
        with self._explaining():
            self._database.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def select(self, condition: str = "1") -> Iterator[Entry]:
        found = self._run(f"SELECT * FROM entries WHERE {condition} ORDER BY position")
        return (Entry(position, os.fsdecode(name), *rest) for position, name, *rest in found)

    def among(self, column: str, values: Collection[int]) -> Iterator[Entry]:
        """The entries that have one of these integers in a column."""
        remaining = iter(values)
        while block := ",".join(map(str, islice(remaining, BLOCK))):
            yield from self.select(f"{column} IN ({block})")

    def finish(self, folder: Path, path: Path | None = None) -> None:
        """Sort and index a draft, and move it to a new file if one is named."""

        def order(name: bytes) -> bytes:
            return _path(start, os.fsdecode(name)).encode(errors="surrogatepass")

        start = str(folder)
        with self._explaining():
            self._database.commit()
            self._database.create_function("path", 1, order)
            self._database.execute("ATTACH ? AS finished", [_uri(path, "nolock=1")])
            self._database.executescript(_FINISH)

    @cached_property
    def n_images(self) -> int:
        return self._run("SELECT count(*) FROM entries WHERE key != 0").fetchone()[0]

    def images(self) -> Iterator[Entry]:
        return self.select("key != 0")

    def integers(self, column: str = "key", condition: str = "key != 0") -> np.ndarray:
        """A column of the entries that meet a condition: by default, each image's content key."""
        query = f"SELECT ifnull({column}, 0) FROM entries WHERE {condition} ORDER BY position"
        return np.fromiter(chain.from_iterable(self._run(query)), np.int64)

    def keys_by_stamp(self, stamps: Collection[int]) -> dict[int, int]:
        """Where inode numbers repeat, files can share a stamp. Such a stamp is left out."""
        query = f"SELECT stamp, key FROM entries WHERE stamp IN ({','.join(map(str, stamps))})"
        return dict(self._run(f"{query} GROUP BY stamp HAVING min(key) = max(key)"))

    def skipped(self) -> list[Entry]:
        return list(self.select("key = 0 AND fault IS NOT NULL"))

    def _run(self, statement: str) -> sqlite3.Cursor:
        with self._explaining():
            return self._database.execute(statement)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            place = self._path or "the folder for temporary files"
            raise OSError(f"Cannot use the list of images in {place}: {error}.") from error


class State:
    """It never changes. An update writes new files, and then removes those of earlier states.

    Attributes
    ----------
    sets, stores : dict
        For each set of rows, its part of the manifest and its store. The catalogue gives each
        image's content key, by which any store finds its row.
    """

    def __init__(self, root: Path) -> None:
        self.root, self._checksum = root, _manifest_checksum(root)
        self.manifest = manifest = FORMAT.read(root)
        self.is_format_1 = manifest["format_version"] == 1
        self.sets: dict[str, Any] = {IMAGES: manifest} if self.is_format_1 else manifest["sets"]
        kind = _format1.LabelledShard if self.is_format_1 else StoredShard
        entries = (
            _format1.catalogue_files(manifest) if self.is_format_1 else [manifest["catalogue"]]
        )
        self.catalogue_files = [StoredFile.of(root, entry) for entry in entries]
        self.files, self.stores = list(self.catalogue_files), {}
        for name, each in self.sets.items():
            shards = (kind.of(root, entry, each["model"]["dtype"]) for entry in each["shards"])
            self.stores[name] = store = Store(shards, each["model"]["metric"], root)
            self.files += [*store.files, StoredFile.of(root, each["model"]["state"])]
        StoredFile.verify_all(self.files)
        if self.is_format_1:
            old = _format1.entries(self.catalogue_files, self.stores[IMAGES].keys)
            self.catalogue = Catalogue()
            self.catalogue.put(Entry(None, *fields) for fields in old)
            self.catalogue.finish(Path(manifest["folder"]))
        else:
            self.catalogue = Catalogue(self.catalogue_files[0].path)

    @classmethod
    def latest(cls, root: Path) -> Self:
        """The state now, though an update may remove its files while they are being opened."""
        while True:
            checksum = _manifest_checksum(root)
            try:
                return cls(root)
            except OSError:
                if _manifest_checksum(root) == checksum:
                    raise

    def is_latest(self) -> bool:
        return _manifest_checksum(self.root) == self._checksum

    @cached_property
    def folder(self) -> Path:
        """Where the images are now: in the same place relative to the index, or where they were."""
        recorded, relative = Path(self.manifest["folder"]), self.manifest.get("folder_from_index")
        moved = Path(os.path.normpath(self.root / relative)) if relative else recorded
        if moved == recorded.resolve():
            return recorded
        # An index that has moved alone may find a stranger's folder beside it, of the same name.
        positions = sample_rows(self.catalogue.n_images, _N_LOOKED_FOR).tolist()
        files = [entry for entry in self.catalogue.among("position", positions) if entry.is_file]
        n_moved, n_stayed = (
            sum(os.path.lexists(entry.path(folder)) for entry in files)
            for folder in (moved, recorded)
        )
        return moved if n_moved and 2 * n_moved >= n_stayed else recorded

    @cached_property
    def rows_of_images(self) -> dict[str, np.ndarray]:
        """For each set, the row of each image or -1. A mask over the images selects from it."""
        keys = self.catalogue.integers()
        return {name: store.find(keys) for name, store in self.stores.items()}

    def positions_of(self, path: str) -> list[int]:
        """The positions of the images with this path, which the crops of a file share."""
        found = self._positions.get(path) or self._positions.get(os.path.abspath(path))
        if found is None:
            raise ValueError(f"{path!r} is not in the index in {self.root}: see index.paths.")
        return found

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, entry in enumerate(self.catalogue.images()):
            positions.setdefault(entry.path(self.folder), []).append(position)
        return positions


def _manifest_checksum(root: Path) -> str | None:
    """Its status would not do: without inode numbers, two manifests of one tick can share that."""
    try:
        return file_checksum(root / FORMAT.manifest)
    except OSError:
        return None
